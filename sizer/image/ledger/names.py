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
LEAST_HEAP_AND_STACK = "._user_heap_stack"
# ESP-IDF's and Zephyr's linker scripts have these. esp-hal's have none of them.
C_SDK_SECTIONS = (".iram0.text", ".iram0.vectors", ".dram0.data", ".flash.text")

RAM_REGION = re.compile(r"(?<!prog)(?<!pa)(?<!f)ram|tcm|ccm", re.IGNORECASE)
FLASH_REGION = re.compile(r"flash|rom|qspi|nvm|fram", re.IGNORECASE)
