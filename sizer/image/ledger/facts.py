"""What an ELF file's symbols and bytes tell about its sections, beyond their headers."""

from sizer.image.ledger import names
from sizer.model.elf import SHF_TLS, SHN_ABS, Elf, Section
from sizer.model.memory import Sizing
from sizer.model.snapshot import Medium, Placed

# Sizes that people choose are multiples of this. What is left over seldom is.
ROUND = 256


def read_sections(elf: Elf) -> tuple[Placed, ...]:
    """The allocated sections in header order, not yet charged. Placeholders have no medium."""
    sections = [section for section in elf.sections if section.allocated and section.size]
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


def is_template(section: Section) -> bool:
    """Whether it is each thread's zeroed variables, which take no room where they are listed."""
    return bool(section.flags & SHF_TLS) and not section.has_contents


def is_named_placeholder(section: Section) -> bool:
    name = section.name
    return bool(names.PLACEHOLDER.search(name)) and not names.STACK_OR_HEAP.search(name)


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
