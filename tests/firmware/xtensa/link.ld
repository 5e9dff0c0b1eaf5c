/* Code in instruction RAM and in mapped flash, too far apart for call0, so that calls between
   them stay as l32r and callx0. Load addresses are packed, which keeps the raw image small. */
MEMORY
{
  DRAM (rw) : ORIGIN = 0x3ffe8000, LENGTH = 80K
  IRAM (rx) : ORIGIN = 0x40100000, LENGTH = 32K
  FLASH (rx) : ORIGIN = 0x40210000, LENGTH = 256K
}

ENTRY(start)

SECTIONS
{
  .text : { *(.literal .text .literal.* .text.*) . = ALIGN(4); } > FLASH
  .iram.text : ALIGN(4) { *(.iram.literal .iram.text) . = ALIGN(4); } > IRAM AT> FLASH
  .rodata : ALIGN(4) { *(.rodata .rodata.*) . = ALIGN(4); } > DRAM AT> FLASH
  .data : ALIGN(4) { *(.data .data.*) . = ALIGN(4); } > DRAM AT> FLASH
  .bss (NOLOAD) : ALIGN(4) {
    bss_start = .;
    *(.bss .bss.* COMMON)
    . = ALIGN(4);
    bss_end = .;
  } > DRAM
}
