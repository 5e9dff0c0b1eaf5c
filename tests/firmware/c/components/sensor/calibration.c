#include "sensor.h"

#define POINT(i) ((i) * (i) / 3 + 41 * (i))
#define EIGHT(i) \
    POINT(i), POINT(i + 1), POINT(i + 2), POINT(i + 3), POINT(i + 4), POINT(i + 5), POINT(i + 6), \
        POINT(i + 7)
#define THIRTY_TWO(i) EIGHT(i), EIGHT(i + 8), EIGHT(i + 16), EIGHT(i + 24)

static const short calibration_table[] = {
    THIRTY_TWO(0),
#ifdef GROWN
    THIRTY_TWO(32),
    THIRTY_TWO(64),
    THIRTY_TWO(96),
#endif
};

int sensor_calibrate(unsigned raw)
{
    return calibration_table[raw % (sizeof calibration_table / sizeof *calibration_table)];
}

/* Doubles bring in the software float helpers of libgcc. */
int sensor_dew_point(int temperature, int humidity)
{
    double dryness = (100.5 - humidity) / 4.9;
    return dryness < 0.3 ? temperature : temperature * 0.98 - dryness;
}
