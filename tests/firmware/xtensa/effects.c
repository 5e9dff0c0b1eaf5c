#include "lamp.h"

unsigned brightness = 128, frame[PIXELS];
static unsigned seed = 0x2545f491;

static const unsigned char wave[16] = {0,   10,  37,  79,  128, 176, 218, 245,
                                       255, 245, 218, 176, 128, 79,  37,  10};
static const unsigned embers[] = {0x100000, 0x401000, 0x802000, 0xc04000,
                                  0xff6000, 0xff9010, 0xffc040, 0xffffa0};

static KEEP unsigned noise(void)
{
    return seed = seed * 69069 + 12345;
}

static KEEP unsigned rgb(unsigned red, unsigned green, unsigned blue)
{
    return (red * brightness >> 8) << 16 | (green * brightness >> 8) << 8 | blue * brightness >> 8;
}

static unsigned steady(unsigned pixel, unsigned time)
{
    return rgb(255, 200, 150);
}

static unsigned breathe(unsigned pixel, unsigned time)
{
    return rgb(0, wave[time & 15], wave[time & 15]);
}

static unsigned fire(unsigned pixel, unsigned time)
{
    return embers[(noise() >> 20) + pixel & 7];
}

static unsigned sparkle(unsigned pixel, unsigned time)
{
    return noise() >> 28 ? frame[pixel] >> 1 & 0x7f7f7f : rgb(255, 255, 255);
}

static unsigned rainbow(unsigned pixel, unsigned time)
{
    unsigned level = wave[time & 15];
    switch (pixel + time & 7) {
    case 0: return rgb(255, level, 0);
    case 1: return rgb(level, 255, 0) | 1;
    case 2: return breathe(pixel, level);
    case 3: return fire(level, time);
    case 4: return frame[0] ^ 0x00ff80;
    case 5: return sparkle(pixel, 0);
    case 6: return noise() & 0x3f3f3f;
    default: return 0;
    }
}

const struct effect effects[] = {
    {"steady", steady},   {"breathe", breathe}, {"fire", fire},
    {"sparkle", sparkle}, {"rainbow", rainbow},
};
const unsigned effect_count = COUNT(effects);

void render(unsigned effect, unsigned time)
{
    for (unsigned pixel = 0; pixel < PIXELS; pixel++)
        frame[pixel] = effects[effect].colour(pixel, time);
    strip_show();
}
