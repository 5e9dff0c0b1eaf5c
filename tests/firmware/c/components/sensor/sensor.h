#pragma once

#define SENSOR_CHANNELS 6

const char *sensor_name(unsigned channel);
int sensor_read(unsigned channel);
int sensor_calibrate(unsigned raw);
int sensor_dew_point(int temperature, int humidity);
