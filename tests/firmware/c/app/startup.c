/* Vector table and reset code, shared by the C and C++ programs. */
#include <stdint.h>

typedef void (*handler)(void);

extern uint32_t data_start[], data_end[], data_load[], bss_start[], bss_end[], stack_top[];
extern handler init_array_start[], init_array_end[];
int main(void);

void Default_Handler(void)
{
    for (;;) {
    }
}

#define WEAK_HANDLER(name) void name(void) __attribute__((weak, alias("Default_Handler")))
WEAK_HANDLER(NMI_Handler);
WEAK_HANDLER(HardFault_Handler);
WEAK_HANDLER(SVC_Handler);
WEAK_HANDLER(PendSV_Handler);
WEAK_HANDLER(SysTick_Handler);
WEAK_HANDLER(UART_IRQHandler);
WEAK_HANDLER(ADC_IRQHandler);

void Reset_Handler(void)
{
    const uint32_t *from = data_load;
    for (uint32_t *to = data_start; to < data_end;)
        *to++ = *from++;
    for (uint32_t *to = bss_start; to < bss_end;)
        *to++ = 0;
    for (handler *init = init_array_start; init < init_array_end; init++)
        (*init)();
    main();
    Default_Handler();
}

__attribute__((section(".isr_vector"), used)) const handler vector_table[] = {
    (handler)stack_top,
    Reset_Handler,
    NMI_Handler,
    HardFault_Handler,
    [11] = SVC_Handler,
    [14] = PendSV_Handler,
    SysTick_Handler,
    UART_IRQHandler,
    ADC_IRQHandler,
};
