"""Whether the files that are given for a build are all of it, and belong together."""

from pathlib import Path

from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.readers.flash_file import read_flash_file
from sizer.store.same_build import is_opaque, mismatch, program_address


def require_contents(snapshot: Snapshot, path: Path) -> None:
    """A debug file keeps every section's header and drops its bytes, and so seems to be empty."""
    headers = [placed.header for placed in snapshot.sections if placed.header.size]
    dropped = any(h.executable or not h.writable for h in headers if not h.has_contents)
    if dropped and all(header.type == "NOTE" for header in headers if header.has_contents):
        raise SizerError(
            f"{path} holds only debug information: its code and data have been taken out",
            "Give the ELF file that the linker wrote, before `objcopy --only-keep-debug`.",
        )


def foreign_image(snapshot: Snapshot, elf: Path, image: Path) -> str | None:
    """Why `image` is not that of the build in `elf`, or None if it is."""
    data = read_flash_file(image).as_binary(program_address(snapshot))
    reason = mismatch(snapshot, data)
    if reason and is_opaque(snapshot, data):
        is_older = image.stat().st_mtime < elf.stat().st_mtime
        reason = "it is encrypted or compressed, and older than that file" if is_older else None
    return reason and f"{image.name} was not made from {elf.name}: {reason}"
