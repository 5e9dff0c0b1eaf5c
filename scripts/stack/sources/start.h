/* What every C and C++ program starts with. */
#include <stdarg.h>
#include <stddef.h>
#define FN __attribute__((noinline))
#define PORT (*(volatile unsigned *)0x40000000)
/* With a constant index, clang would keep only that byte. */
#define LOCALS(bytes) volatile char locals[bytes]; locals[PORT & 3] = 1; PORT = locals[0]
/* Counts i through 0, 1 and 2, in an order that the compiler cannot know. */
#define EACH(i) for (unsigned left = 3, i = PORT % 3; left; left--, i = i == 2 ? 0 : i + 1)
typedef unsigned (*action)(unsigned);
typedef __UINTPTR_TYPE__ word;
static unsigned application(unsigned);

#ifdef __cplusplus
inline void *operator new(size_t, void *place) { return place; }
extern "C" {
__attribute__((used)) void __cxa_pure_virtual(void) { for (;;) {} }
#endif
int snprintf(char *, size_t, const char *, ...);
void *memcpy(void *, const void *, size_t);
void *malloc(size_t);
void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
void *bsearch(const void *, const void *, size_t, size_t, int (*)(const void *, const void *));

extern unsigned _top[], _sidata[], _sdata[], _edata[], _sbss[], _ebss[];
extern void (*const __init_array_start[])(void), (*const __init_array_end[])(void);

__attribute__((used)) FN void Reset(void) {
    const unsigned *from = _sidata;
    for (unsigned *to = _sdata; to < _edata;) *to++ = *from++;
    for (unsigned *to = _sbss; to < _ebss;) *to++ = 0;
    for (size_t i = 0; i < (size_t)(__init_array_end - __init_array_start); i++)
        __init_array_start[i]();
    PORT = application(PORT);
    (&PORT)[1] = 0;
    for (;;) {}
}

#ifdef __arm__
void Fault(void) { for (;;) PORT = 0; }
void SysTick(void) { PORT = 1; }
__attribute__((section(".vectors"), used)) void (*const vectors[16])(void) = {
    (void (*)(void))_top, Reset, Fault, Fault, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, SysTick};
#else
asm(".section .init, \"ax\"; .global _start; .type _start, @function\n"
    "_start: .option push; .option norelax; lla gp, __global_pointer$; .option pop\n"
    "lla sp, _top; tail Reset; .size _start, . - _start; .text");
#endif
#ifdef __cplusplus
}
#endif
