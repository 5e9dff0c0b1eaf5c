#include "lamp.h"

extern unsigned bss_start[], bss_end[];

static unsigned current, frames, pause = 2000;
static const char *const errors[] = {"no such command", "no such effect", "value out of range"};

/* A function pointer in .data. */
void (*report)(const char *name, unsigned value) = put_field;

static KEEP void fail(unsigned error)
{
    put_text("error: ");
    put_text(errors[error]);
    serial_put('\n');
}

static void do_effect(void)
{
    const char *name = get_word();
    for (unsigned i = 0; i < effect_count; i++)
        if (same_text(name, effects[i].name)) {
            put_format("now showing %e\n", current = i);
            return;
        }
    fail(1);
}

static void do_dim(void)
{
    unsigned level = get_number();
    if (level > 255)
        fail(2);
    else
        report("brightness", brightness = level);
}

static void do_status(void)
{
    report("frames", frames);
    report("pause", pause);
    put_format("effect %e at level %g, time %d\n", current);
}

static void do_dump(void)
{
    for (unsigned pixel = 0; pixel < PIXELS; pixel++)
        put_format("pixel %a is %f\n", pixel);
}

static void do_key(void)
{
    switch (serial_get()) {
    case '0': brightness = 0; put_text("lamp off\n"); break;
    case '1': brightness = 255; put_format("lamp %b\n", 1); break;
    case '2': report("slower", pause <<= 1); break;
    case '3': put_field("faster", pause >>= 1); break;
    case '4': do_status(); break;
    case '5': strip_show(); break;
    case '6': clock_wait(get_number()); break;
    case '7': put_hex(clock_now()); break;
    case '8': render(0, frames = 0); break;
    default: fail(2);
    }
}

static void do_help(void);

static const struct {
    const char *name, *help;
    void (*run)(void);
} commands[] = {
    {"effect", "choose an effect by name", do_effect},
    {"dim", "set the brightness, from 0 to 255", do_dim},
    {"status", "show the counters", do_status},
    {"dump", "show the colour of every pixel", do_dump},
    {"key", "act on one key press", do_key},
    {"help", "list the commands", do_help},
};

static void do_help(void)
{
    for (unsigned i = 0; i < COUNT(commands); i++) {
        put_text(commands[i].name);
        put_text(": ");
        put_text(commands[i].help);
        serial_put('\n');
    }
}

static KEEP void dispatch(const char *name)
{
    for (unsigned i = 0; i < COUNT(commands); i++)
        if (same_text(name, commands[i].name)) {
            commands[i].run();
            return;
        }
    fail(0);
}

void start(void)
{
    for (volatile unsigned *word = bss_start; word < bss_end;)
        *word++ = 0;
    put_text("lamp controller ready\n");
    for (;;) {
        dispatch(get_word());
        render(current, frames++);
        clock_wait(pause);
    }
}
