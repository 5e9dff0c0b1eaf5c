#include "sensor.h"

#define ADC ((volatile unsigned *)0x40012000)

static const char *const channel_names[SENSOR_CHANNELS] = {
    "temperature", "humidity", "pressure", "wind speed", "wind direction", "rainfall",
};

int sensor_offsets[SENSOR_CHANNELS] = {-40, 0, 300, 2, 180, 1};

/* proto.c has another static function of this name. */
static __attribute__((noipa)) int clamp(int value)
{
    return value < -5000 ? -5000 : value > 12000 ? 12000 : value;
}

#ifdef GROWN
static __attribute__((noipa)) int sensor_smooth(int previous, int value)
{
    int step = value - previous;
    return step > 400 || step < -400 ? value : previous + step / 4;
}
#endif

const char *sensor_name(unsigned channel)
{
    return channel < SENSOR_CHANNELS ? channel_names[channel] : "no such channel";
}

int sensor_read(unsigned channel)
{
    static int latest[SENSOR_CHANNELS];
    int value;
    switch (channel) {
    case 0: value = sensor_calibrate(ADC[0]); break;
    case 1: value = ADC[1] * 100 >> 12; break;
    case 2: value = ADC[2] + ADC[3]; break;
    case 3: value = ADC[4] - latest[3]; break;
    case 4: value = ADC[5] % 360; break;
    case 5: value = latest[5] + (ADC[6] & 1); break;
    default: return 0;
    }
#ifdef GROWN
    value = sensor_smooth(latest[channel], value);
#endif
    latest[channel] = value;
    return clamp(value + sensor_offsets[channel]);
}
