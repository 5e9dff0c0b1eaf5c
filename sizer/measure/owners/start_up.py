"""Find what plainly starts the program or takes its interrupts, whichever crate it came from."""

import re
from collections.abc import Sequence

import numpy as np

from sizer.measure.layout.items import ItemTable
from sizer.measure.references.graph import References
from sizer.model.arrays import Flags
from sizer.model.contents import Contents
from sizer.model.graph import Root, RootKind
from sizer.model.snapshot import Kind

_SECTIONS = re.compile(
    r"vector|^\.?(?:trap|boot2|header|rom_start|start_block|end_block|init|fini)$|app_?desc|data_desc"
)
# What cortex-m-rt, riscv-rt, xtensa-lx-rt, esp-hal and CMSIS call the parts of their runtimes.
_NAMES = re.compile(
    r"(?:ESP32)?Reset(?:_Handler|Trampoline)?|Default_?(?:Exception|Interrupt)?Handler_?|EspDefaultHandler"
    r"|DefaultPreInit|HardFault(?:_|Trampoline)|ExceptionHandler|handle_interrupts|hal_main"
    r"|_(?:abs_)?start(?:_(?:rust|trap|Trap)\w*)?|(?:_+|default_)(?:pre|post)_init\w*"
    r"|_?(?:default_)?(?:mp_hook|mem_hook|setup_interrupts|abort_hal|start_trap)|_default_abort"
    r"|_dispatch_(?:core_interrupt|exception)|_vector_table\w*|_(?:handle|restore)_priority"
    r"|__(?:RESET_VECTOR|EXCEPTIONS|(?:CORE_|EXTERNAL_)?INTERRUPTS)|(?:save|restore)_context"
    r"|__(?:default_)?(?:naked_)?(?:level_\d_)?(?:interrupt|(?:user_|double_|kernel_)?exception)"
    r"|__(?:zero_bss|init_data)|esp_app_desc"
)


def start_up_items(
    contents: Contents, items: ItemTable, references: References, roots: Sequence[Root]
) -> Flags:
    """The entry point, vector tables, the runtimes' own functions, and the assembly behind them."""
    by_section = np.array([bool(_SECTIONS.search(s.name)) for s in contents.sections], bool)
    found: Flags = by_section[contents.section_at(items.ranges.start)]
    is_assembly = np.zeros(len(found), bool)
    for item, extent in enumerate(items.extent):
        if extent and extent.name.role == "symbol":
            found[item] |= _NAMES.fullmatch(extent.name.text) is not None
            is_assembly[item] = not extent.sized
    for root in roots:
        extent = items.extent[root.item]
        # A script with no ENTRY, or with ENTRY(main), makes any function the entry point.
        is_entry = root.kind is RootKind.ENTRY_POINT and is_assembly[root.item]
        is_reset = root.kind is RootKind.ENTRY_POINT and extent and "reset" in extent.name.text
        found[root.item] |= bool(is_entry or is_reset or root.kind is RootKind.VECTOR_TABLE)

    runs_on = np.flatnonzero([bool(extent and extent.runs_on) for extent in items.extent[:-1]])
    source = np.append(references.source, runs_on)
    target = np.append(references.target, runs_on + 1)
    source, target = source[is_assembly[target]], target[is_assembly[target]]
    while len(reached := target[found[source] & ~found[target]]):
        found[reached] = True
    return found & ~items.of_kind(Kind.PADDING)
