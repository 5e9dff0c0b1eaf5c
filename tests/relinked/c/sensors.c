#include "station.h"

#define ADC ((volatile unsigned *)0x40012040)

struct reading history[48];
unsigned taken;
static unsigned count;
static int offset = -40;
static const unsigned char month_days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};

__attribute__((constructor)) static void calibrate(void) { offset += ADC[3] & 7; }

__attribute__((noinline)) static int warmest(void) {
    int best = -1000;
    for (struct reading *at = history; at != history + 48; at++)
        if (at->celsius > best) best = at->celsius;
    return best;
}

void sample(void) {
    struct reading *now = &history[taken++ & 31];
    now->celsius = ADC[0] + offset;
    now->humidity = ADC[1];
    now->wind = month_days[(ADC[2] & 7) + 1];
    if (now->celsius >= warmest() && ++count > 3) print("record heat\n");
}

void timer_irq(void) { sample(); }
