"""Read what a static library defines, as far as one program may have linked it."""

import struct
from collections.abc import Container
from pathlib import Path

from sizer.model.archives import Member
from sizer.model.errors import SizerError
from sizer.readers.archives.container import MAGICS, ArFile
from sizer.readers.archives.objects import read_definitions


def read_members(path: Path, names: Container[str], code_bit: int) -> list[Member] | None:
    """The members that define one of `names`, or None if the file is no archive.

    Linkers also take a script under the name of an archive, and Cargo's build scripts write some.
    """
    try:
        with path.open("rb") as file:
            if file.read(len(MAGICS[0])) not in MAGICS:
                return None
            archive = ArFile(file, path.parent)
            members = (
                Member(name, read_definitions(data, names, code_bit))
                for name, data in archive.members_defining(names)
                if not name.endswith(".rcgu.o")  # Rust's names tell more than the archive does
            )
            return [member for member in members if member.definitions]
    except OSError as error:
        raise SizerError(f"cannot be read: {error.strerror}") from None
    except (ValueError, IndexError, struct.error):
        raise SizerError("is damaged or cut short") from None
