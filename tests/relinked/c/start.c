/* Start-up code for every target: it walks .data, .bss and the constructors by their labels. */
extern unsigned data_start[], data_end[], data_load[], bss_start[], bss_end[], stack_top[];
extern void (*ctors_start[])(void), (*ctors_end[])(void);
int main(void);
void *__dso_handle;

void boot(void) {
    unsigned *from = data_load;
    for (volatile unsigned *to = data_start; to < data_end;) *to++ = *from++;
    for (volatile unsigned *to = bss_start; to < bss_end;) *to++ = 0;
    for (void (**ctor)(void) = ctors_start; ctor < ctors_end; ctor++) (*ctor)();
    main();
    for (;;) {}
}

#if defined __riscv
__asm__(".section .vectors, \"ax\"\n.globl reset\n.type reset, @function\nreset:\n"
        ".option push\n.option norelax\nla gp, __global_pointer$\n.option pop\n"
        "la sp, stack_top\nj boot\n.size reset, . - reset\n.text");
#else
void reset(void) { boot(); }
#endif

#if defined __arm__
void unexpected(void) { for (;;) {} }
void timer_irq(void) __attribute__((weak, alias("unexpected")));
void uart_irq(void) __attribute__((weak, alias("unexpected")));
__attribute__((section(".vectors"), used))
void *const vectors[] = {stack_top, reset, unexpected, unexpected, timer_irq, uart_irq};
#endif
