"""The references that a linker recorded with --emit-relocs."""

from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Symbol

ARM_WORDS, ARM_BRANCHES, ARM_MOVW = (2, 38), (10, 30, 51, 102, 103), 47
RISCV_WORD, RISCV_TARGETS = 1, (16, 17, 18, 19, 23, 27, 28, 44, 45)
XTENSA_WORD, XTENSA_RELAXED_CALL, XTENSA_OPERAND = 1, 12, 20


class Reference(NamedTuple):
    site: int
    target: int
    symbol: int  # the address of the symbol that the relocation names; 0 for a section


class Program:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            elf = ELFFile(file)
            self.machine: str = elf["e_machine"]
            loaded = [s for s in elf.iter_sections() if s["sh_flags"] & 2 and s["sh_size"]]
            self.stored = [(s["sh_addr"], s.data()) for s in loaded if s["sh_type"] != "SHT_NOBITS"]
            symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
            self.relocations = [
                (
                    r["r_offset"],
                    r["r_info_type"],
                    symbols[r["r_info_sym"]],
                    r.entry.get("r_addend", 0),
                )
                for table in elf.iter_sections()
                if isinstance(table, RelocationSection)
                and elf.get_section(table["sh_info"])["sh_flags"] & 2
                for r in table.iter_relocations()
            ]
        self.sized = sorted(
            (
                s["st_value"] & ~int(s["st_info"]["type"] == "STT_FUNC" and self.is_arm),
                s["st_size"],
                s.name,
            )
            for s in symbols
            if s["st_size"] and s["st_shndx"] not in ("SHN_ABS", "SHN_UNDEF")
        )

    @property
    def is_arm(self) -> bool:
        return self.machine == "EM_ARM"

    def number(self, address: int, size: int = 4) -> int:
        for start, data in self.stored:
            if start <= address < start + len(data):
                return int.from_bytes(data[address - start : address - start + size], "little")
        return 0

    def symbol_at(self, address: int) -> tuple[int, int, str] | None:
        index = bisect_right(self.sized, (address, 1 << 62, "")) - 1
        start, size, name = self.sized[index]
        return (start, size, name) if index >= 0 and address < start + size else None

    def references(self) -> list[Reference]:
        read = {"EM_ARM": self._arm, "EM_RISCV": self._riscv, "EM_XTENSA": self._xtensa}
        return read[self.machine]()

    def _riscv(self) -> list[Reference]:
        return [
            Reference(site, symbol["st_value"] + addend, _named(symbol))
            for site, kind, symbol, addend in self.relocations
            if kind == RISCV_WORD or kind in RISCV_TARGETS
        ]

    def _arm(self) -> list[Reference]:
        found = []
        for site, kind, symbol, _ in self.relocations:
            value, word = symbol["st_value"], self.number(site)
            if kind in ARM_WORDS:
                found.append(Reference(site, word, _named(symbol)))
            elif kind in ARM_BRANCHES:
                found.append(Reference(site, value, _named(symbol)))
            elif kind == ARM_MOVW:  # the addend is in the instruction, as the address's low half
                low = (
                    (word & 15) << 12 | (word & 0x400) << 1 | word >> 20 & 0x700 | word >> 16 & 255
                )
                offset = (low - value + 0x100) % 0x10000 - 0x100
                found.append(Reference(site, value + offset, _named(symbol)))
        return found

    def _xtensa(self) -> list[Reference]:
        """GNU ld leaves stale addends after relaxing, so targets are read from the image."""
        words = {site: _named(s) for site, kind, s, _ in self.relocations if kind == XTENSA_WORD}
        found, literals = [], set()
        for site, kind, symbol, _ in self.relocations:
            op = self.number(site, 3)
            offset = (op >> 6 ^ 0x20000) - 0x20000
            if kind == XTENSA_OPERAND and op & 15 == 1:
                literal = (site + 3 & ~3) + ((op >> 8) - 0x10000) * 4
                literals.add(literal)
                if literal in words:
                    found.append(Reference(site, self.number(literal), words[literal]))
            elif kind in (XTENSA_OPERAND, XTENSA_RELAXED_CALL) and op & 15 == 5:
                found.append(Reference(site, (site & ~3) + 4 + offset * 4, _named(symbol)))
            elif kind == XTENSA_OPERAND and op & 63 == 6:
                found.append(Reference(site, site + 4 + offset, 0))
        return found + [Reference(s, self.number(s), words[s]) for s in words.keys() - literals]


def _named(symbol: Symbol) -> int:
    return 0 if symbol["st_info"]["type"] == "STT_SECTION" else symbol["st_value"]
