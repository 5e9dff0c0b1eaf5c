/* builds.py puts MEMORY before this. */
_top = ORIGIN(RAM) + LENGTH(RAM);
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > FLASH
  .text : ALIGN(4) { KEEP(*(.init)) *(.text .text.*) } > FLASH
  .rodata : ALIGN(4) { *(.rodata .rodata.* .srodata .srodata.*) . = ALIGN(4); } > FLASH
  .records : ALIGN(4) { KEEP(*(SORT(.records.*))) } > FLASH
  .init_array : ALIGN(4) {
    __init_array_start = .;
    KEEP(*(SORT(.init_array.*))) KEEP(*(.init_array))
    __init_array_end = .;
  } > FLASH
  .got : ALIGN(4) { *(.got.plt) *(.got) } > FLASH
  .data : ALIGN(8) {
    _sdata = .;
    *(.ramfunc .ramfunc.*) *(.data .data.*)
    PROVIDE(__global_pointer$ = . + 0x800);
    *(.sdata .sdata.*) . = ALIGN(4);
    _edata = .;
  } > RAM AT > FLASH
  _sidata = LOADADDR(.data);
  .bss (NOLOAD) : ALIGN(8) {
    _sbss = .;
    *(.sbss .sbss.* .bss .bss.* COMMON) . = ALIGN(8);
    _ebss = .;
  } > RAM
  .heap (NOLOAD) : ALIGN(8) { end = .; __heap_start = .; . += 4096; __heap_end = .; } > RAM
  /DISCARD/ : { *(.eh_frame .eh_frame_hdr .ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.*) }
}
