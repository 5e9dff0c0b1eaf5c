/* Hardware access, from instruction RAM. */
#include "lamp.h"

#define SERIAL ((volatile unsigned *)0x60000000)
#define PINS ((volatile unsigned *)0x60000300)
#define TIMER ((volatile unsigned *)0x60000600)

static unsigned overruns;

IRAM unsigned serial_get(void)
{
    while (!(SERIAL[7] & 0xff))
        clock_wait(10);
    return SERIAL[0] & 0xff;
}

IRAM void serial_put(unsigned byte)
{
    while (SERIAL[7] & 0x800000)
        clock_wait(1);
    SERIAL[0] = byte;
}

IRAM unsigned clock_now(void)
{
    return TIMER[1];
}

IRAM void clock_wait(unsigned ticks)
{
    unsigned begin = clock_now();
    while (clock_now() - begin < ticks) {
    }
}

static IRAM void send_bit(unsigned bit)
{
    PINS[1] = 4;
    clock_wait(bit ? 7 : 3);
    PINS[2] = 4;
}

IRAM void strip_show(void)
{
    unsigned begin = clock_now();
    for (unsigned pixel = 0; pixel < PIXELS; pixel++)
        for (unsigned mask = 0x800000; mask; mask >>= 1)
            send_bit(frame[pixel] & mask);
    if (clock_now() - begin > 100000)
        put_field("late frames", ++overruns);
}
