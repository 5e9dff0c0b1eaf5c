/* A weather station that answers commands on a serial port. */
#include <string.h>

#include "proto/proto.h"
#include "sensor/sensor.h"

extern const char _binary_banner_txt_start[], _binary_banner_txt_end[];
void spin_delay(unsigned loops);

static volatile unsigned ticks;
unsigned poll_interval = 250;

void SysTick_Handler(void)
{
    ticks++;
}

static void command_read(void)
{
    for (unsigned channel = 0; channel < SENSOR_CHANNELS; channel++) {
        proto_text(sensor_name(channel));
        proto_number(sensor_read(channel));
    }
}

static void command_reset(void)
{
    ticks = 0;
    proto_text("counters cleared\n");
}

static void command_help(void)
{
    proto_send(_binary_banner_txt_start, _binary_banner_txt_end - _binary_banner_txt_start);
}

static void command_scale(void)
{
    poll_interval = proto_receive() * 10;
    proto_number(sensor_dew_point(sensor_read(0), sensor_read(1)));
}

static const struct command {
    const char *name;
    void (*run)(void);
} commands[] = {
    {"read", command_read},
    {"reset", command_reset},
    {"help", command_help},
    {"scale", command_scale},
};

int main(void)
{
    proto_text("station ready\n");
    for (;;) {
        const char *line = proto_line();
        for (unsigned i = 0; i < sizeof commands / sizeof *commands; i++)
            if (strcmp(line, commands[i].name) == 0)
                commands[i].run();
        proto_control(line[0], ticks);
        spin_delay(poll_interval);
    }
}
