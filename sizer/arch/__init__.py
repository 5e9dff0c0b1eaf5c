"""All that differs between instruction sets. A new one is a package and a name in `_KNOWN`."""

from sizer.arch.aarch64 import AARCH64
from sizer.arch.avr import AVR
from sizer.arch.constants import Constants, find_constants
from sizer.arch.flow import FlowGraph
from sizer.arch.listing import Listing, list_code
from sizer.arch.program import Program
from sizer.arch.record import Architecture
from sizer.arch.references import Scan, scan
from sizer.arch.riscv import RISCV
from sizer.arch.thumb import THUMB
from sizer.arch.x86_64 import X86_64
from sizer.arch.xtensa import XTENSA

__all__ = [
    "Architecture",
    "architecture_of",
    "constants_of",
    "flow_graph_of",
    "listing_of",
    "scan_of",
]

_KNOWN = {each.machine: each for each in (AARCH64, AVR, RISCV, THUMB, X86_64, XTENSA)}


def architecture_of(machine: str) -> Architecture:
    """The record for an `Elf.machine`. That of an unknown machine claims nothing."""
    return _KNOWN.get(machine) or Architecture(machine=machine)


def flow_graph_of(program: Program) -> FlowGraph:
    """For a machine that has an `instruction_set`. It is made once for each program."""
    return program.once(_flow_graph)


def constants_of(program: Program) -> Constants:
    return program.once(_constants)


def scan_of(program: Program) -> Scan:
    """For a machine whose code is read."""
    scan_bytes = _KNOWN[program.contents.elf.machine].scan_bytes
    if scan_bytes:
        return scan_bytes(program)
    return scan(flow_graph_of(program), constants_of(program))


def listing_of(program: Program) -> Listing:
    """For a machine whose code is read."""
    architecture = _KNOWN[program.contents.elf.machine]
    if architecture.list_bytes:
        return architecture.list_bytes(program)
    graph = flow_graph_of(program)
    listing = list_code(graph, architecture.width_of, architecture.part_bits)
    architecture.undo_relaxation(listing, graph)
    return listing


def _flow_graph(program: Program) -> FlowGraph:
    instruction_set = _KNOWN[program.contents.elf.machine].instruction_set
    assert instruction_set
    return FlowGraph(program, instruction_set)


def _constants(program: Program) -> Constants:
    return find_constants(flow_graph_of(program))
