"""Tell whether a link map belongs to this build."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from sizer.model.contents import Contents
from sizer.model.elf import SHF_TLS
from sizer.model.errors import SizerError
from sizer.model.memory import LinkMap

_MAX_ALIGNMENT = 8  # by which ILINK rounds up the end of a block


def require_same_build(contents: Contents, link_map: LinkMap) -> None:
    if difference := next(_differences(contents, link_map), None):
        raise SizerError(
            f"{link_map.path} is not the map of {contents.elf.path}: {difference}",
            "Give the map that the same link wrote.",
        )


def fitting_map(
    contents: Contents, found: LinkMap | None
) -> tuple[LinkMap | None, tuple[str, ...]]:
    """A map that nobody named, if it is this build's, or else a note that says why not."""
    if found is None:
        return None, ()
    name = PurePath(found.path).name
    if difference := next(_differences(contents, found), None):
        return None, (f"{name} is not used, because it is from another build: {difference}.",)
    return found, ()


def _differences(contents: Contents, link_map: LinkMap) -> Iterator[str]:
    names_sections = any(name for name, _, _ in link_map.sections)
    yield from (_in_sections if names_sections else _in_edges)(contents, link_map)
    yield from _in_symbols(contents, link_map)


def _in_edges(contents: Contents, link_map: LinkMap) -> Iterator[str]:
    """armlink and ILINK list other units than the ELF file's sections, with the same edges."""
    units = [(p.address, p.size) for p in link_map.placements]
    units += [(address, size) for _, address, size in link_map.sections]
    starts, ends = {start for start, _ in units}, set(map(sum, units))
    for section in contents.sections:
        if section.address not in starts or (section.has_contents and section.end not in ends):
            yield f"it has nothing of {section.size:,} bytes at {section.address:#x}"
    for _, address, size in link_map.sections:
        if not any(s.address < address + size <= s.end + _MAX_ALIGNMENT for s in contents.sections):
            yield f"it has {size:,} bytes at {address:#x}, which the file does not"


def _in_sections(contents: Contents, link_map: LinkMap) -> Iterator[str]:
    listed = set(link_map.sections)
    sizes = {name: size for name, _, size in link_map.sections}
    for section in contents.sections:
        if not section.has_contents or (section.name, section.address, section.size) in listed:
            continue
        if section.name not in sizes:
            yield f"it has no section {section.name}"
        elif sizes[section.name] != section.size:
            yield f"its {section.name} has {sizes[section.name]:,} bytes, not {section.size:,}"
        else:
            yield f"its {section.name} is at another address"


def _in_symbols(contents: Contents, link_map: LinkMap) -> Iterator[str]:
    addresses = defaultdict(set)
    # A thread's variable has an offset for its value, where a GNU map prints an address.
    per_thread = {section.index for section in contents.elf.sections if section.flags & SHF_TLS}
    for symbol in contents.elf.symbols:
        if symbol.size and symbol.section not in per_thread:
            addresses[symbol.name].add(symbol.address & ~1)
    listed_at = defaultdict(set)
    for name, address in link_map.symbols:
        listed_at[name].add(address & ~1)
    # With -ffunction-sections, an input section is named after its symbol.
    for placement in link_map.placements:
        if placement.name.startswith(".text._"):
            listed_at[placement.name.removeprefix(".text.")].add(placement.address & ~1)
    global_names = {s.name for s in contents.elf.symbols if s.binding != "local"}
    for name, places in listed_at.items():
        is_unique = name in global_names or name.startswith(("_ZN", "_R"))
        if is_unique and name in addresses and not places & addresses[name]:
            yield f"it has {name} at {min(places):#x}, not at {min(addresses[name]):#x}"
