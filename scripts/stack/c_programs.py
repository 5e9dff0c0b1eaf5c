"""Make up C programs: layers of functions, each of which calls the next layer in some way.

Every function runs all of its callees, so that one run takes the deepest path.
"""

import random

_PRELUDE = r"""
#include <stdarg.h>
#define FN __attribute__((noinline))
#define PORT (*(volatile unsigned *)0x40000000)
#define LOCALS(bytes) volatile char locals[bytes]; locals[0] = PORT; PORT = locals[0]
typedef unsigned (*action)(unsigned);
struct driver { const char *name; action open, send; };
struct wide { unsigned words[9]; };
int snprintf(char *, __SIZE_TYPE__, const char *, ...);
FN unsigned sum(int count, ...) {
    va_list words; unsigned total = 0; va_start(words, count);
    while (count--) total += va_arg(words, unsigned);
    va_end(words); return total;
}
FN unsigned fold(struct wide wide, unsigned at) { return wide.words[at % 9]; }
"""
_MEMCPY = r"""
__attribute__((used)) void *memcpy(void *to, const void *from, __SIZE_TYPE__ count) {
    while (count--) ((volatile char *)to)[count] = ((const char *)from)[count];
    return to;
}
"""
_START = r"""
extern char _top[];
FN void Reset(void) { PORT = f0_0(PORT); (&PORT)[1] = 0; for (;;) {} }
#ifdef __arm__
__attribute__((section(".vectors"), used)) const void *const vectors[] = {_top, (void *)Reset};
#else
asm(".section .init, \"ax\"; .global _start; .type _start, @function\n"
    "_start: la sp, _top; tail Reset; .size _start, . - _start; .text");
#endif
"""
_LOCALS = (0, 0, 4, 12, 24, 40, 72, 100, 180, 300, 520, 1100, 2100, 4500)
_LEAVES = (
    "return x * 3 + 1;",
    "return sum(7, x, PORT, x, PORT, x, PORT, x);",
    "struct wide wide; for (int i = 0; i < 9; i++) wide.words[i] = PORT; return fold(wide, x);",
    "return ((unsigned long long)PORT << 32 | x) / ((unsigned long long)PORT << 8 | 1);",
    "double a = PORT, b = PORT | 1; return (unsigned)(a / b * 3.5 + x % 7);",
    "float a = PORT % 999, b = x % 99 + 1; return (unsigned)(a / b + a * b);",
    "char aligned[64] __attribute__((aligned(32))); PORT = (unsigned)aligned; return x;",
)
_PRINTS = 'char line[48]; return snprintf(line, 48, "%s %08x %d", "id", x, (int)PORT) + line[0];'


def _direct(name, callees):
    return "", f"return {' + '.join(f'{callee}(x)' for callee in callees)} + 1;"


def _tail(name, callees):
    *others, last = callees
    return "", "".join(f"x ^= {other}(x); " for other in others) + f"return {last}(x);"


def _early_return(name, callees):
    return "", f"if (__builtin_expect(x == 12345, 1)) return 0; {_direct(name, callees)[1]}"


def _switch(name, callees):
    cases = (f"case {n}: x += {callees[n % len(callees)]}(x + {n}); break;" for n in range(7))
    loop = "for (unsigned i = 0, at = PORT % 7; i < 7; i++)"
    return "", f"{loop} switch ((at + i) % 7) {{ {' '.join(cases)} }} return x;"


def _table(name, callees):
    count = len(callees)
    table = f"static const action {name}_table[] = {{{', '.join(callees)}}};"
    loop = f"for (unsigned i = 0, at = PORT % {count}; i < {count}; i++)"
    return table, f"{loop} x += {name}_table[(at + i) % {count}](x); return x;"


def _argument(name, callees):
    helper = f"FN unsigned {name}_with(action act, unsigned x) {{ LOCALS(20); return act(x) + 1; }}"
    return helper, f"return {' + '.join(f'{name}_with({each}, x)' for each in callees)};"


def _driver(name, callees):
    pairs = list(zip(callees, callees[1:] + callees[:1], strict=True))
    drivers = "".join(
        f'const struct driver {name}_{n} = {{"d", {first}, {second}}};\n'
        for n, (first, second) in enumerate(pairs)
    )
    helper = f"FN unsigned {name}_send(const struct driver *d, unsigned x) {{ return d->send(x); }}"
    calls = (f"{name}_send(&{name}_{n}, x)" for n in range(len(pairs)))
    return drivers + helper, f"return {' + '.join(calls)};"


def _hook(name, callees):
    calls = "".join(f"{name}_hook = {callee}; x += {name}_hook(x); " for callee in callees)
    return f"static volatile action {name}_hook;", f"{calls}return x;"


_WAYS = (_direct, _direct, _tail, _early_return, _switch, _table, _argument, _driver)


def c_program(seed: int, prints: bool = False) -> str:
    """With `prints`, it needs a C library for snprintf."""
    choose = random.Random(seed)
    layers = [[f"f{n}_{i}" for i in range(choose.randint(3, 5) if n else 1)] for n in range(5)]
    parts = [_PRELUDE, "" if prints else _MEMCPY]
    for depth, layer in reversed(list(enumerate(layers))):
        for name in layer:
            if depth == len(layers) - 1:
                before, body = "", _PRINTS if prints else choose.choice(_LEAVES)
            else:
                # A hook in RAM can hold any function, so only the last callers get one.
                ways = (*_WAYS, _hook) if depth == len(layers) - 2 else _WAYS
                callees = choose.sample(layers[depth + 1], choose.randint(2, 3))
                before, body = choose.choice(ways)(name, callees)
            size = choose.choice(_LOCALS[:-3] if prints else _LOCALS)
            own = f"LOCALS({size}); " if size else ""
            if "__builtin_expect" in body:
                own, body = "", body.replace("return 0; ", f"return 0; {own}")
            parts += (before, f"FN unsigned {name}(unsigned x) {{ {own}{body} }}")
    return "\n".join([*parts, _START])
