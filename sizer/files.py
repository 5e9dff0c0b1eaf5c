"""Reading within a limit and writing atomically, with errors that name the file.

Every read and write of a command comes through here. So this is where no output can replace an
input or another output, whichever options named them.
"""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from msgspec import Struct, field

from sizer.model.errors import SizerError
from sizer.model.sizes import round_size

MAX_FILE = 512 << 20
MAX_TEXT = 4 << 20

# Builds read these, and sizer writes none of their kinds over an existing file.
_SOURCE_SUFFIXES = (
    ".c", ".h", ".cc", ".cpp", ".hpp", ".rs", ".s", ".ld", ".lds", ".x", ".toml", ".lock", ".cmake",
    ".mk", ".ini", ".conf", ".map", ".bin", ".hex", ".uf2",
)  # fmt: skip
_SOURCE_NAMES = ("makefile", "cmakelists.txt", "kconfig", "sdkconfig", "sdkconfig.defaults")
_ANOTHER = "Name another file to write to."


class _CommandFiles(Struct):
    """The files of one command."""

    inputs: set[Path] = field(default_factory=set)
    planned: list[Path] = field(default_factory=list)  # outputs that are still to come
    written: set[Path] = field(default_factory=set)


_ledger: ContextVar[_CommandFiles | None] = ContextVar("ledger", default=None)


@contextmanager
def one_command() -> Iterator[None]:
    """Within this, no file that was read or written can be written."""
    token = _ledger.set(_CommandFiles())
    try:
        yield
    finally:
        _ledger.reset(token)


def declare_inputs(paths: Iterable[Path]) -> None:
    """Protect files that are read later, or by another process. Refuses a planned output."""
    if ledger := _ledger.get():
        for path in paths:
            ledger.inputs.add(real_path(path))
            if clash := next((each for each in ledger.planned if is_same_file(each, path)), None):
                raise _is_input(clash)


def plan_output(path: Path) -> None:
    """Refuse an output as soon as it is known to be wrong, and not after the work."""
    if ledger := _ledger.get():
        _require_replaceable(path)
        if any(is_same_file(each, path) for each in ledger.planned):
            raise _is_output(path)
        if not _is_stream(path):
            ledger.planned.append(path)


def is_same_file(one: Path, other: Path) -> bool:
    """Through links and in any spelling, also if the file is not there yet."""
    try:
        return one.samefile(other)
    except (OSError, ValueError):
        return real_path(one) == real_path(other)


def read_bytes(path: Path, limit: int = MAX_FILE) -> bytes:
    declare_inputs([path])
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
        raise _refused(path, "read", error) from None
    raise SizerError(f"{path} is larger than {round_size(limit)}, the limit for such a file")


def read_text(path: Path, limit: int = MAX_TEXT) -> str:
    """Read UTF-8, with or without a byte-order mark. Line ends are left as they are."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SizerError(
            f"{path} is not UTF-8 text (byte {error.start:,})", "Save it as UTF-8."
        ) from None


def write_atomic(path: Path, data: bytes, *, renew: bool = False) -> None:
    """Replace `path` whole or not at all, making its folder if need be.

    With `renew` the file is sizer's own, such as an entry of the cache, and may have been read.
    """
    try:
        if _is_stream(path):
            path.write_bytes(data)  # a pipe or device must not be replaced
            return
        if not renew:
            _require_replaceable(path)
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        raise _refused(path, "written", error) from None
    if (ledger := _ledger.get()) and not renew:
        ledger.written.add(target)


def _require_replaceable(path: Path) -> None:
    ledger = _ledger.get() or _CommandFiles()
    if _is_stream(path):
        return
    # A slip such as `-o fw.elf` must not cost the user a build.
    with suppress(OSError, ValueError), path.open("rb") as file:
        if file.read(4) == b"\x7fELF":
            raise SizerError(f"{path} is an ELF file", _ANOTHER)
    if any(is_same_file(path, each) for each in ledger.inputs):
        raise _is_input(path)
    if any(is_same_file(path, each) for each in ledger.written):
        raise _is_output(path)
    target = real_path(path)
    is_source = target.suffix.lower() in _SOURCE_SUFFIXES or target.name.lower() in _SOURCE_NAMES
    if is_source and os.path.isfile(target) and target.stat().st_size:  # noqa: PTH113
        raise SizerError(f"{path} looks like a file of the build, so it is not replaced", _ANOTHER)


def _is_stream(path: Path) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113


def real_path(path: Path) -> Path:
    """Without links, or as it is if the system takes it for no path."""
    try:
        return Path(os.path.realpath(path))
    except (OSError, ValueError):
        return path


def _is_input(path: Path) -> SizerError:
    return SizerError(f"{path} is an input of this command, so it is not replaced", _ANOTHER)


def _is_output(path: Path) -> SizerError:
    return SizerError(f"two outputs of this command would both be {path}", _ANOTHER)


def _refused(path: Path, action: str, error: Exception) -> SizerError:
    message = f"{path} cannot be {action}: {getattr(error, 'strerror', None) or error}"
    if sys.platform == "win32" and isinstance(error, PermissionError):
        return SizerError(message, "If another program has it open, close that.")
    return SizerError(message)
