"""All that differs between instruction sets. A new one is a package and a name in `_KNOWN`."""

from sizer.arch.aarch64 import AARCH64
from sizer.arch.avr import AVR
from sizer.arch.constants import Constants, find_constants
from sizer.arch.flow import FlowGraph
from sizer.arch.record import Architecture
from sizer.arch.riscv import RISCV
from sizer.arch.scan import Program
from sizer.arch.thumb import THUMB
from sizer.arch.x86_64 import X86_64
from sizer.arch.xtensa import XTENSA

__all__ = ["Architecture", "architecture_of", "constants_of", "flow_graph_of"]

_KNOWN = {each.machine: each for each in (AARCH64, AVR, RISCV, THUMB, X86_64, XTENSA)}


def architecture_of(machine: str) -> Architecture:
    """The record for an `Elf.machine`. That of an unknown machine claims nothing."""
    return _KNOWN.get(machine) or Architecture(machine=machine)


def flow_graph_of(program: Program) -> FlowGraph:
    """For a machine that has an `instruction_set`. It is made once for each program."""
    return program.once(_flow_graph)


def constants_of(program: Program) -> Constants:
    return program.once(_constants)


def _flow_graph(program: Program) -> FlowGraph:
    instruction_set = _KNOWN[program.contents.elf.machine].instruction_set
    assert instruction_set
    return FlowGraph(program, instruction_set)


def _constants(program: Program) -> Constants:
    return find_constants(flow_graph_of(program))
