/* Assembly without .size: both labels are symbols of size zero. */
    .syntax unified
    .thumb
    .section .text.spin_delay, "ax", %progbits
    .global spin_delay
    .thumb_func
spin_delay:
    adds r0, #1
spin_delay_loop:
    subs r0, #1
    bne spin_delay_loop
    bx lr
