"""What the names of sections and regions suggest. They are the last evidence that is taken."""

import re

PLACEHOLDER = re.compile(r"[._](?:dummy\d*|gap)$|^\.?dummy", re.IGNORECASE)
STACK = re.compile(r"stack", re.IGNORECASE)
STACK_OR_HEAP = re.compile(r"stack|heap", re.IGNORECASE)
VARIABLES = re.compile(r"bss|[nu][on]_?init", re.IGNORECASE)
# Some chips map PSRAM into the same addresses as flash.
EXTERNAL_RAM = re.compile(r"ext_ram|psram|spiram", re.IGNORECASE)
# The sections that take new code and new variables unless the source names another.
GROWING = re.compile(r"(?:\.(?:[di]ram0|flash))?\.?(?:text|rwtext|rodata|datas?|bss)")
# STM32CubeMX's section only proves that the least heap and stack fit.
MIN_HEAP_AND_STACK = "._user_heap_stack"
# ESP-IDF's and Zephyr's linker scripts have these. esp-hal's have none of them.
C_SDK_SECTIONS = (".iram0.text", ".iram0.vectors", ".dram0.data", ".flash.text")

# The symbols of CMSIS, cortex-m-rt, picolibc, STM32Cube, the Pico SDK, armlink and IAR.
STACK_HEAP_OR_RAM = re.compile(r"stack|heap|ram_", re.IGNORECASE)
STACK_TOP = re.compile(r"_*(?:e?stack|stack\w*top)_*", re.IGNORECASE)
STACK_LIMIT = re.compile(r"_*(?:stack_?(?:limit|bottom)|sstack|c?stack\$\$base)_*", re.IGNORECASE)
STACK_SIZE = re.compile(r"_*(?:min(?:imum)?_)?stack_?size_*", re.IGNORECASE)
HEAP_END = re.compile(r"_*(?:heap[_$]*(?:limit|end|top)|eheap)_*", re.IGNORECASE)
RAM_START = re.compile(r"_*ram_start_*", re.IGNORECASE)
RAM_END = re.compile(r"_*ram_end_*", re.IGNORECASE)

RAM_REGION = re.compile(r"(?<!prog)(?<!pa)(?<!f)ram|tcm|ccm", re.IGNORECASE)
FLASH_REGION = re.compile(r"flash|rom|qspi|nvm|fram", re.IGNORECASE)
