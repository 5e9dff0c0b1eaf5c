"""Reading within a limit and writing atomically, with errors that name the file."""

import os
import stat
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.model.sizes import round_size

MAX_FILE = 512 << 20
MAX_TEXT = 4 << 20


def read_bytes(path: Path, limit: int = MAX_FILE) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise SizerError(f"{path} is a folder", "Name a file inside it.")
        if status.st_size <= limit:
            with path.open("rb") as file:
                # A pipe or device reports no size.
                data = file.read(status.st_size or limit + 1)
            if len(data) <= limit:
                return data
    except FileNotFoundError:
        raise SizerError(f"{path} does not exist", "Check the path, or build it first.") from None
    except (OSError, ValueError) as error:
        raise SizerError(f"{path} cannot be read: {_reason(error)}") from None
    raise SizerError(f"{path} is larger than {round_size(limit)}, the limit for such a file")


def read_text(path: Path, limit: int = MAX_TEXT) -> str:
    """Read UTF-8, with or without a byte-order mark. Line ends are left as they are."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SizerError(
            f"{path} is not UTF-8 text (byte {error.start:,})", "Save it as UTF-8."
        ) from None


def write_atomic(path: Path, data: bytes) -> None:
    """Replace `path` whole or not at all, making its folder if need be."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # a pipe or device must not be replaced
            return
        # A slip such as `-o fw.elf` must not cost the user a build.
        if path.exists():
            with path.open("rb") as file:
                if file.read(4) == b"\x7fELF":
                    raise SizerError(f"{path} is an ELF file", "Name another file to write to.")
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SizerError(f"{path} cannot be written: {_reason(error)}") from None


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
