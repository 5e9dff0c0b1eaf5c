/* For QEMU's mps2-an385. Each handler raises a more urgent one at its deepest point, so that
   nine are on the stack at once. Three of them are one function, which finds its work in a table.
   With RAM_VECTORS, the table moves to RAM and one handler is installed there. */
#define FN __attribute__((noinline))
#define LOCALS(bytes) volatile char locals[bytes]; locals[sink & 3] = 1; sink += locals[0]
#define REGISTER(address) (*(volatile unsigned *)(address))
#define NVIC_ISER REGISTER(0xE000E100)
#define NVIC_ISPR REGISTER(0xE000E200)
#define NVIC_IPR(n) REGISTER(0xE000E400 + 4 * (n))
#define ICSR REGISTER(0xE000ED04)
#define VTOR REGISTER(0xE000ED08)
#define AIRCR REGISTER(0xE000ED0C)
#define SHPR2 REGISTER(0xE000ED1C)
#define SHPR3 REGISTER(0xE000ED20)
#define NMIPENDSET (1u << 31)
#define PENDSVSET (1u << 28)
#define PENDSTSET (1u << 26)
#define SYSRESETREQ 0x05FA0004
#define RAISE(where, bit) do { where = (bit); asm volatile("dsb; isb" ::: "memory"); sink++; } while (0)

typedef void (*handler)(void);
extern unsigned _top[], _sidata[], _sdata[], _edata[], _sbss[], _ebss[];
static volatile unsigned sink;

FN static void log_fault(void) { LOCALS(44); }
void NMI_Handler(void) { LOCALS(12); log_fault(); sink++; }
void Default_Handler(void) { for (;;) {} }

FN static void urgent_work(void) { LOCALS(200); RAISE(ICSR, NMIPENDSET); }
void Urgent_Handler(void) { LOCALS(8); urgent_work(); sink++; }

struct channel { void (*done)(unsigned); unsigned next_irq; };
static struct channel channels[3];
FN static void short_done(unsigned irq) { LOCALS(24); RAISE(NVIC_ISPR, 1u << irq); }
FN static void long_done(unsigned irq) { LOCALS(120); RAISE(NVIC_ISPR, 1u << irq); }
FN static void listen(unsigned index, void (*done)(unsigned), unsigned next_irq) {
    channels[index].done = done;
    channels[index].next_irq = next_irq;
}
void Channel_Handler(void) {
    unsigned exception;
    asm volatile("mrs %0, ipsr" : "=r"(exception));
    LOCALS(600);
    channels[exception - 17].done(channels[exception - 17].next_irq);
    sink++;
}

FN static void receive(void) { LOCALS(300); RAISE(NVIC_ISPR, 1u << 1); }
FN static void transmit(void) { LOCALS(16); }
static const handler uart_events[] = {transmit, receive};
void Uart_Handler(void) { for (volatile int i = 0; i < 2; i++) uart_events[i](); }

static handler volatile tick_hook;
FN static void on_tick(void) { LOCALS(72); RAISE(NVIC_ISPR, 1u << 0); }
void SysTick_Handler(void) { tick_hook(); }

FN static void system_call(void) { LOCALS(36); RAISE(ICSR, PENDSTSET); }
void SVC_Handler(void) { system_call(); }
void PendSV_Handler(void) { LOCALS(100); asm volatile("svc 0" ::: "memory"); sink++; }

FN static void application(void) { LOCALS(500); RAISE(ICSR, PENDSVSET); }

void Reset(void);
#ifdef RAM_VECTORS
#define URGENT Default_Handler
static handler volatile ram_vectors[32] __attribute__((aligned(256)));
#else
#define URGENT Urgent_Handler
#endif
__attribute__((section(".vectors"), used)) const handler vectors[21] = {
    (handler)_top, Reset, NMI_Handler, Default_Handler, [11] = SVC_Handler, [14] = PendSV_Handler,
    SysTick_Handler, Uart_Handler, Channel_Handler, Channel_Handler, Channel_Handler, URGENT};

__attribute__((used)) void Reset(void) {
    const unsigned *from = _sidata;
    for (unsigned *to = _sdata; to < _edata;) *to++ = *from++;
    for (unsigned *to = _sbss; to < _ebss;) *to++ = 0;
    asm volatile("" ::: "memory");
#ifdef RAM_VECTORS
    for (int i = 0; i < 21; i++) ram_vectors[i] = vectors[i];
    ram_vectors[20] = Urgent_Handler;
    VTOR = (unsigned)ram_vectors;
#endif
    SHPR3 = 0xA0E00000; /* SysTick and PendSV */
    SHPR2 = 0xC0000000; /* SVCall */
    NVIC_IPR(0) = 0x20406080;
    NVIC_IPR(1) = 0;
    NVIC_ISER = 0x1F;
    tick_hook = on_tick;
    listen(0, long_done, 2);
    listen(1, short_done, 3);
    listen(2, long_done, 4);
    application();
    AIRCR = SYSRESETREQ;
    for (;;) {}
}
