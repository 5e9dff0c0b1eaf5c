MEMORY
{
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 128K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 32K
}

ENTRY(Reset_Handler)

/* Absolute symbols: values, which own no bytes. The last looks like an address in .text. */
heap_size = 0x400;
stack_size = 0x800;
stack_top = ORIGIN(RAM) + LENGTH(RAM);
boot_marker = ABSOLUTE(0x08000100);

SECTIONS
{
  .isr_vector : { KEEP(*(.isr_vector)) } > FLASH
  .text : { *(SORT_BY_ALIGNMENT(.text*)) . = ALIGN(4); } > FLASH
  .rodata : { *(.rodata .rodata.*) . = ALIGN(4); } > FLASH
  .ARM.extab : { *(.ARM.extab .ARM.extab.*) } > FLASH
  .ARM.exidx : {
    __exidx_start = .;
    *(.ARM.exidx .ARM.exidx.*)
    __exidx_end = .;
  } > FLASH
  .init_array : {
    init_array_start = .;
    KEEP(*(SORT(.init_array.*) .init_array))
    init_array_end = .;
  } > FLASH

  .data : ALIGN(4) {
    data_start = .;
    *(.data .data.*)
    . = ALIGN(4);
    data_end = .;
  } > RAM AT> FLASH
  data_load = LOADADDR(.data);

  .bss (NOLOAD) : ALIGN(4) {
    bss_start = .;
    *(.bss .bss.* COMMON)
    . = ALIGN(4);
    bss_end = .;
  } > RAM

  ._user_heap_stack (NOLOAD) : ALIGN(8) { . += heap_size + stack_size; } > RAM
}
