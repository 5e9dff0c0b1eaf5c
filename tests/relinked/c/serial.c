#include "station.h"

#define UART (*(volatile unsigned *)0x40004404)

static unsigned count;
static char digits[12];

void print(const char *text) {
    for (; *text; count++) UART = *text++;
    if (count > 4000) UART = count = 0;
}

void print_number(unsigned number) {
    char *at = digits + sizeof digits - 1;
    do *--at = "0123456789abcdef"[number & 15];
    while (number >>= 4);
    print(at);
}

unsigned checksum(const void *start, const void *end) {
    static const unsigned short nibbles[] = {
        0x0000, 0x1021, 0x2042, 0x3063, 0x4084, 0x50a5, 0x60c6, 0x70e7,
        0x8108, 0x9129, 0xa14a, 0xb16b, 0xc18c, 0xd1ad, 0xe1ce, 0xf1ef,
    };
    unsigned sum = 0xffff;
    for (const unsigned char *at = start; at != end; at++)
        sum = sum << 4 ^ nibbles[(sum >> 12 ^ *at) & 15];
    return sum;
}
