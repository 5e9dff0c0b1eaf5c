#include "station.h"

struct command { const char *name; void (*run)(void); const struct command *next; };

static unsigned count;
static const char *door = "unlocked";

static void lock(void) { door = "locked"; }
static void unlock(void) { door = "unlocked"; }
static void state(void) { print(door); print_number(count); }

/* A ring, so that the data has a cycle. */
static const struct command first;
static const struct command third = {"state", state, &first};
static const struct command second = {"unlock", unlock, &third};
static const struct command first = {"lock", lock, &second};

__attribute__((noinline)) static int same(const char *left, const char *right) {
    while (*left && *left == *right) left++, right++;
    return *left == *right;
}

int run_command(const char *line) {
    const struct command *command = &first;
    do {
        if (same(line, command->name)) return command->run(), ++count;
    } while ((command = command->next) != &first);
    return 0;
}

void report(unsigned style) {
    static const char *const winds[] = {"calm", "breeze", "gale", "storm"};
    switch (style) {
    case 0: print("taken "); print_number(taken); break;
    case 1: print(winds[history[0].wind & 3]); break;
    case 2: print_number(history[5].celsius); print(" C"); break;
    case 3: print_number(history[7].humidity); print(" %"); break;
    case 4: sample(); /* fall through */
    case 5: print_number(checksum(&style, &style + 1)); break;
    case 6: state(); print("\n"); break;
    case 7: count = 0; break;
    case 8: taken = 0; print("cleared"); break;
    }
}
