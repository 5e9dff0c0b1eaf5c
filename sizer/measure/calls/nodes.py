"""Number what can be called: the functions, then code outside the file, then the choices."""

from collections.abc import Iterable
from functools import lru_cache

from sizer.measure.calls.machine import Machine
from sizer.model.arrays import Ints
from sizer.model.calls import Choice, ChoiceKind, Outside
from sizer.model.elf import SHN_ABS
from sizer.readers.names import parse_name

_ROM_WINDOW = 20  # bits: a symbol this near to code that is called is taken for code too
_LOWEST_SYMBOL = 0x100  # below it, an absolute symbol is a size or a flag
_parsed = lru_cache(maxsize=4096)(parse_name)


class Nodes:
    """Choices are numbered -1, -2 and so on until all outside code is known; see `settled`."""

    def __init__(self, machine: Machine, called_outside: Ints) -> None:
        self._functions = len(machine.extents)
        self._outside: dict[Outside, int] = {}
        self._choices: dict[tuple[ChoiceKind, frozenset[int]], int] = {}
        symbols = (s for s in machine.program.contents.elf.symbols if s.section == SHN_ABS)
        self._names = {
            symbol.address & ~machine.code_bit: symbol.name
            for symbol in sorted(symbols, key=lambda symbol: symbol.name, reverse=True)
            if symbol.address >= _LOWEST_SYMBOL
        }
        windows = set((called_outside >> _ROM_WINDOW).tolist())
        self.rom_symbols = frozenset(
            address
            for address in self._names
            if address >> _ROM_WINDOW in windows - {0} and not machine.memory.holds(address)
        )

    def outside_at(self, address: int) -> int:
        return self._node(Outside(self._name(address), address))

    def outside_through(self, address: int) -> int:
        """Code whose address is read from a place outside the file."""
        return self._node(Outside(f"a pointer at {self._name(address)}", address, True))

    def choice(self, kind: ChoiceKind, members: Iterable[int]) -> int:
        return ~self._choices.setdefault((kind, frozenset(members)), len(self._choices))

    def settled(self, nodes: Ints) -> Ints:
        final = nodes.copy()
        final[nodes < 0] = self._functions + len(self._outside) + ~nodes[nodes < 0]
        return final

    @property
    def outside(self) -> list[Outside]:
        return list(self._outside)

    @property
    def choices(self) -> list[Choice]:
        return [Choice(kind, sorted(members)) for kind, members in self._choices]

    def _node(self, outside: Outside) -> int:
        return self._outside.setdefault(outside, self._functions + len(self._outside))

    def _name(self, address: int) -> str:
        return _parsed(self._names.get(address, "")).text or f"{address:#010x}"
