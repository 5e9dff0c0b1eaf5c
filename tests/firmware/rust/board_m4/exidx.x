/* Read before link.x, this claims the unwind tables that link.x would discard. */
SECTIONS
{
  .ARM.extab : ALIGN(4) { *(.ARM.extab .ARM.extab.*) } > FLASH
  .ARM.exidx : ALIGN(4) { *(.ARM.exidx .ARM.exidx.*) } > FLASH
}
INSERT AFTER .rodata;

/* Nothing unwinds, so the personality routines only have to exist. */
PROVIDE(__aeabi_unwind_cpp_pr0 = 0);
PROVIDE(__aeabi_unwind_cpp_pr1 = 0);
