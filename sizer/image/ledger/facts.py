"""What an ELF file's symbols and bytes tell about its sections, beyond their headers."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from sizer.image.ledger import names
from sizer.model.elf import SHF_ALLOC, SHF_TLS, SHF_WRITE, SHN_ABS, Elf, Section
from sizer.model.image import StackSymbols
from sizer.model.memory import Sizing
from sizer.model.snapshot import Medium, Placed

# Sizes that people choose are multiples of this. What is left over seldom is.
ROUND = 256


def read_sections(elf: Elf) -> tuple[Placed, ...]:
    """The sections that take memory, not yet charged. Placeholders have no medium."""
    sections = [section for section in elf.sections if section.allocated and section.size]
    sections += _unallocated_reserves(elf)
    bare = {section.index for section in sections if not section.has_contents}
    bare -= {symbol.section for symbol in elf.symbols if symbol.size}
    stated = _stated_sizes(elf)
    real = [section for section in sections if not _holds_nothing(elf, section)]
    stored_at = {section.address for section in real if section.has_contents}
    # A bare section that starts on top of a stored one only pushes the location counter.
    kept = {s.index for s in real if not (s.index in bare and s.address in stored_at)}
    return tuple(
        Placed(
            section,
            medium=Medium.RAM if section.index in kept else Medium.NONE,
            bare=section.index in bare,
            sizing=Sizing.FIXED if section.size in stated else Sizing.UNKNOWN,
        )
        for section in sections
    )


def read_stack_symbols(elf: Elf) -> StackSymbols:
    labels = {symbol.name: symbol.address for symbol in elf.symbols if not symbol.size}
    telling = {name: at for name, at in labels.items() if names.STACK_HEAP_OR_RAM.search(name)}

    def values(pattern: re.Pattern[str]) -> tuple[int, ...]:
        return tuple(sorted({at for name, at in telling.items() if pattern.fullmatch(name)}))

    return StackSymbols(
        min_size=min(values(names.STACK_SIZE), default=None),
        limits=values(names.STACK_LIMIT),
        heap_ends=values(names.HEAP_END),
        ram=next(zip(values(names.RAM_START), values(names.RAM_END), strict=False), None),
    )


def is_template(section: Section) -> bool:
    """Whether it is each thread's zeroed variables, which take no room where they are listed."""
    return bool(section.flags & SHF_TLS) and not section.has_contents


def is_named_placeholder(section: Section) -> bool:
    name = section.name
    return bool(names.PLACEHOLDER.search(name)) and not names.STACK_OR_HEAP.search(name)


def _unallocated_reserves(elf: Elf) -> Iterator[Section]:
    """The heaps and stacks that a script marks (COPY) or (INFO), as CMSIS's and Pico's do.

    GNU ld does not advance a region past them, so several may start at one address. A stack's
    section then gives only its size, and symbols give its place.
    """
    reached = 0
    for section in sorted(elf.sections, key=lambda s: (s.address, _is_stack(s))):
        if section.allocated or not section.address or not _is_blank_reserve(elf, section):
            continue
        address = _stack_address(elf, section) if _is_stack(section) else None
        if address is None:
            address = max(section.address, reached)
            reached = address + section.size
        flags = SHF_ALLOC | SHF_WRITE
        yield replace(section, type="NOBITS", flags=flags, address=address, load_address=address)


def _is_stack(section: Section) -> bool:
    return bool(names.STACK.search(section.name))


def _is_blank_reserve(elf: Elf, section: Section) -> bool:
    """Sections for tools have no alloc flag either, but they hold data or name objects."""
    is_in_range = 0 < section.size < 1 << 32 and section.address < 1 << 61
    if not is_in_range or len(set(elf.contents(section))) > 1:
        return False
    types = {symbol.type for symbol in elf.symbols if symbol.section == section.index}
    return bool(names.STACK_OR_HEAP.search(section.name)) or types == {"label"}


def _stack_address(elf: Elf, section: Section) -> int | None:
    """Where the first stack above the section starts that symbols show to have its size."""
    labels = [symbol for symbol in elf.symbols if names.STACK.search(symbol.name)]
    addresses = {label.address for label in labels}
    tops = (label.address for label in labels if names.STACK_TOP.fullmatch(label.name))
    starts = (top - section.size for top in tops if top >= section.end)
    return min((start for start in starts if start in addresses), default=None)


def _holds_nothing(elf: Elf, section: Section) -> bool:
    if is_template(section):
        return True
    return is_named_placeholder(section) and not bytes(elf.contents(section)).strip(b"\0\xff")


def _stated_sizes(elf: Elf) -> set[int]:
    """The round sizes that symbols such as _stack_size give, and their sum."""
    sizes = {
        symbol.address
        for symbol in elf.symbols
        if symbol.section == SHN_ABS
        and symbol.name.lower().rstrip("_").endswith("size")
        and names.STACK_OR_HEAP.search(symbol.name)
    }
    return {size for size in (*sizes, sum(sizes)) if size % ROUND == 0}
