/* A lamp controller with a serial shell. */
#pragma once

#define IRAM __attribute__((section(".iram.text"), noipa))
#define KEEP __attribute__((noipa))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PIXELS 24

struct effect {
    const char *name;
    unsigned (*colour)(unsigned pixel, unsigned time);
};

extern const struct effect effects[];
extern const unsigned effect_count;
extern unsigned brightness, frame[PIXELS];

/* driver.c */
unsigned serial_get(void);
void serial_put(unsigned byte);
unsigned clock_now(void);
void clock_wait(unsigned ticks);
void strip_show(void);

/* text.c */
void put_text(const char *text);
void put_number(unsigned value);
void put_hex(unsigned value);
void put_field(const char *name, unsigned value);
void put_format(const char *format, unsigned value);
int same_text(const char *left, const char *right);
const char *get_word(void);
unsigned get_number(void);

/* effects.c */
void render(unsigned effect, unsigned time);
