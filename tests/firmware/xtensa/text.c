#include "lamp.h"

static char word[32];

KEEP void put_text(const char *text)
{
    while (*text)
        serial_put(*text++);
}

KEEP void put_number(unsigned value)
{
    static const unsigned powers[] = {1000000000, 100000000, 10000000, 1000000, 100000,
                                      10000,      1000,      100,      10,      1};
    for (unsigned i = 0; i < COUNT(powers); i++) {
        unsigned digit = '0';
        for (; value >= powers[i]; value -= powers[i])
            digit++;
        serial_put(digit);
    }
}

KEEP void put_hex(unsigned value)
{
    put_text("0x");
    for (int shift = 28; shift >= 0; shift -= 4)
        serial_put("0123456789abcdef"[value >> shift & 15]);
}

KEEP void put_field(const char *name, unsigned value)
{
    put_text(name);
    put_format(" = %a\n", value);
}

KEEP void put_format(const char *format, unsigned value)
{
    for (; *format; format++) {
        if (*format != '%') {
            serial_put(*format);
            continue;
        }
        switch (*++format) {
        case 'a': put_number(value); break;
        case 'b': put_text(value ? "on" : "off"); break;
        case 'c': serial_put(value); break;
        case 'd': put_number(clock_now()); break;
        case 'e': put_text(effects[value].name); break;
        case 'f': put_hex(frame[value]); break;
        case 'g': put_number(brightness); break;
        case 'h': put_hex(value); break;
        default: put_text("(bad format)"); return;
        }
    }
}

KEEP int same_text(const char *left, const char *right)
{
    while (*left && *left == *right)
        left++, right++;
    return *left == *right;
}

KEEP const char *get_word(void)
{
    unsigned length = 0;
    while (length < sizeof word - 1 && (word[length] = serial_get()) > ' ')
        length++;
    word[length] = 0;
    return word;
}

KEEP unsigned get_number(void)
{
    unsigned value = 0;
    for (const char *digit = get_word(); *digit; digit++)
        value = value * 10 + *digit - '0';
    return value;
}
