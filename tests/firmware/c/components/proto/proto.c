#include "proto.h"

#include <string.h>

#define SERIAL (*(volatile unsigned *)0x40004404)

/* sensor.c has another static function of this name. */
static __attribute__((noipa)) unsigned clamp(unsigned length)
{
    return length > 200 ? 200 : length;
}

unsigned proto_receive(void)
{
    return SERIAL & 0xff;
}

const char *proto_line(void)
{
    static char line[80];
    unsigned length = 0;
    while (length < sizeof line - 1 && (line[length] = proto_receive()) != '\n')
        length++;
    line[length] = 0;
    return line;
}

void proto_send(const char *bytes, unsigned length)
{
    for (length = clamp(length); length; length--)
        SERIAL = *bytes++;
}

void proto_text(const char *text)
{
    proto_send(text, strlen(text));
}

void proto_number(int value)
{
    static const char digits[] = "0123456789";
    unsigned rest = value < 0 ? -(unsigned)value : (unsigned)value;
    if (value < 0)
        proto_text("-");
    if (rest >= 10)
        proto_number(rest / 10);
    proto_send(&digits[rest % 10], 1);
}

/* Nothing calls this, so the linker drops it and its string. */
void proto_self_test(void)
{
    proto_text("self test passed\n");
}
