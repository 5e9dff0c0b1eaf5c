/* Each static assertion is the compiler's word for a figure that the tests expect. */
#include <stddef.h>
#include <stdint.h>

#ifndef NAME_LENGTH
#define NAME_LENGTH 13
#endif

typedef struct { uint8_t id; uint32_t seen; char name[NAME_LENGTH]; } peer_t;
_Static_assert(sizeof(peer_t) == 24 && offsetof(peer_t, seen) == 4, "");

volatile struct { uint16_t port; peer_t peers[2][3]; uint8_t rx[100]; } net;
_Static_assert(sizeof net == 248, "");

struct { uint8_t kind; union { uint8_t small[40]; uint32_t large[16]; }; } message;
_Static_assert(sizeof message == 68, "");

struct { uint32_t ready : 1, mode : 3, level : 8, : 4, count : 8; uint32_t after; } flags;
_Static_assert(sizeof flags == 8, "");

struct __attribute__((packed)) { uint8_t low : 4; uint32_t wide : 30; uint8_t last; } packed;
_Static_assert(sizeof packed == 6, "");

struct { uint32_t length; uint16_t values[]; } table = {3, {1, 2, 3, 4}};

extern peer_t declared_first;
peer_t declared_first;
uint8_t plain[300];
peer_t discarded;

void *volatile sink;
void _start(void) {
    static peer_t local;
    void *all[] = {(void *)&net, &message, &flags, &packed, &table, &declared_first, plain, &local};
    for (unsigned n = 0; n < sizeof all / sizeof *all; n++) sink = all[n];
}
