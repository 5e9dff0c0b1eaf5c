"""Signs that a Cortex-M program installs handlers at run time, which its vector table lacks."""

import re

from sizer.model.graph import RootKind
from sizer.model.snapshot import Kind, Snapshot

_TABLE = re.compile(r"vector_?table|ram_?vector|vectors?_?ram|interrupts_ram", re.IGNORECASE)
_SMALLEST_TABLE = 64  # the core's own sixteen entries
# Of CMSIS, and of the SDKs of Raspberry Pi, NXP, TI, Infineon and Silicon Labs.
_INSTALLERS = frozenset(
    {
        "NVIC_SetVector", "__NVIC_SetVector", "irq_set_exclusive_handler", "irq_add_shared_handler",
        "InstallIRQHandler", "IntRegister", "Cy_SysInt_SetVector",
        "sl_interrupt_manager_set_irq_handler",
    }
)  # fmt: skip


def signs_of_installing(snapshot: Snapshot) -> tuple[str, ...]:
    """The names of vector tables in RAM, and of the functions that write to one."""
    roots = {root.item for root in snapshot.graph.roots if root.kind is RootKind.VECTOR_TABLE}
    found = {function.name for function in snapshot.source.functions} & _INSTALLERS
    for index, item in enumerate(snapshot.items):
        placed = snapshot.sections[item.section]
        if item.name in _INSTALLERS:
            found.add(item.name)
        elif placed.ram and item.size >= _SMALLEST_TABLE and item.kind is not Kind.CODE:
            names = (item.name, placed.header.name) if index not in roots else ()
            found.update(name for name in names if _TABLE.search(name))
    return tuple(sorted(found))
