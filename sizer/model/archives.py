"""What static libraries define, and what else lies near an ELF file."""

from typing import NamedTuple

from sizer.model.memory import LinkMap


class Stretch(NamedTuple):
    """Bytes of a symbol that no relocation touches, so that a link leaves them as they are."""

    offset: int
    data: bytes


class Definition(NamedTuple):
    """A function or variable in an object file."""

    name: str
    size: int  # before the linker relaxed it
    binding: str  # as in `Symbol.binding`
    stretches: list[Stretch]


class ArchiveMember(NamedTuple):
    """An object file in an archive, with those of its symbols whose names the program has."""

    name: str
    definitions: list[Definition]


class Archive(NamedTuple):
    path: str  # relative to the ELF file's folder, if it lies near it
    members: list[ArchiveMember]
    bundled_in: str = ""  # the crate into whose rlib Cargo copies the members


class Nearby(NamedTuple):
    """Evidence that the user did not name. It may belong to another build."""

    link_map: LinkMap | None = None
    archives: list[Archive] | None = None  # None if there was nowhere to look
    notes: tuple[str, ...] = ()
