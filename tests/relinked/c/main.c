#include "station.h"

#define KEY (*(volatile unsigned *)0x40004400)

static char line[80];

#ifdef WITH_LIBC
#include <stdio.h>
#include <stdlib.h>

char *_sbrk(int size) {
    static char heap[2048];
    static unsigned used;
    return heap + (used += size) - size;
}

static int colder(const void *left, const void *right) {
    return ((const struct reading *)left)->celsius - ((const struct reading *)right)->celsius;
}

static void summarize(void) {
    qsort(history, 48, sizeof *history, colder);
    snprintf(line, sizeof line, "%d %f %ld", history[0].celsius, strtod(line, 0), atol(line));
    print(line);
}
#else
static void summarize(void) { print_number(taken); }
#endif

int main(void) {
    for (unsigned length = 0;; length &= 63) {
        sample();
        if ((line[length++] = KEY)) continue;
        if (!run_command(line)) report(KEY);
        summarize();
        length = 0;
    }
}
