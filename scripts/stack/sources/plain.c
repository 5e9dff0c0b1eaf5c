/* Functions that pass no pointer, for C and C++. programs.py explains the notation. */

//// direct
FUNCTION { OWN; return A(x) + B(x) + C(x) + 1; }

//// tail
FUNCTION { OWN; x ^= A(x); x ^= B(x); return C(x); }

//// early_return
FUNCTION { if (__builtin_expect(x == 12345, 1)) return 0; OWN; return A(x) + B(x) + C(x) + 1; }

//// switch
FUNCTION {
    OWN;
    for (unsigned i = 0, at = PORT % 6; i < 6; i++) switch ((at + i) % 6) {
        case 0: x += A(x); break;
        case 1: x ^= PORT; break;
        case 2: x += B(x + 2); break;
        case 3: PORT = x; break;
        case 4: x -= C(x + 4); break;
        case 5: x *= PORT; break;
    }
    return x;
}

//// sum: leaf
FUNCTION { OWN; return x * 3 + 1; }

//// variadic: leaf
FN unsigned SELF_sum(int count, ...) {
    va_list words; unsigned total = 0;
    va_start(words, count);
    while (count--) total += va_arg(words, unsigned);
    va_end(words);
    return total;
}
FUNCTION { OWN; return SELF_sum(7, x, PORT, x, PORT, x, PORT, x); }

//// wide: leaf
struct SELF_wide { unsigned words[9]; };
FN unsigned SELF_fold(struct SELF_wide wide, unsigned at) { return wide.words[at % 9]; }
FUNCTION {
    OWN;
    struct SELF_wide wide;
    for (int i = 0; i < 9; i++) wide.words[i] = PORT;
    return SELF_fold(wide, x);
}

//// divide: leaf
FUNCTION {
    OWN;
    return ((unsigned long long)PORT << 32 | x) / ((unsigned long long)PORT << 8 | 1);
}

//// doubles: leaf
FUNCTION { OWN; double a = PORT, b = PORT | 1; return (unsigned)(a / b * 3.5 + x % 7); }

//// floats: leaf
FUNCTION { OWN; float a = PORT % 999, b = x % 99 + 1; return (unsigned)(a / b + a * b); }

//// aligned: leaf
FUNCTION { OWN; char block[64] __attribute__((aligned(32))); PORT = (word)block; return x; }
