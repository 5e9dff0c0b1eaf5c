"""Name the library that a source file, archive or object file belongs to."""

import re
from collections.abc import Container
from pathlib import PurePosixPath

from sizer.model.names import STANDARD_CRATES, crate_spelling

_TOOLCHAIN_FOLDERS = {
    "libgcc": "libgcc",
    "libstdc++-v3": "libstdc++",
    "libsupc++": "libstdc++",
    "libm": "libm",
    "libc": "libc",
    "libgloss": "libnosys",
}
_TOOLCHAIN_ARCHIVES = {"libc", "libm", "libgcc", "libstdc++", "libnosys"}
_ARCHIVE_SPELLINGS = {"libg": "libc", "libsupc++": "libstdc++"}
# Folders that hold one library in each subfolder: ESP-IDF, Arduino, Zephyr, Pico SDK and others.
_COLLECTIONS = frozenset(
    {"components", "managed_components", "libraries", "third_party", "subsys", "rp2_common"}
)
# What ESP-IDF's reproducible builds, and so Espressif's libraries, put for a component's folder.
_MAPPED_COMPONENT = re.compile(r"COMPONENT_(\w+)_DIR")
_GENERIC = frozenset({"src", "source", "sources", "include", "inc", "obj", "..", "/"})
_RLIB = re.compile(r"lib(\w+?)(?:-[0-9a-f]{8,})?\.rlib")
_OBJECT_OF_SOURCE = re.compile(r"(\.(?:c|cc|cpp|cxx|s|S))\.o(?:bj)?$")
_VERSION = re.compile(r"-\d+\.\d+\.\d+\S*$")


def library_of_file(path: str) -> str:
    """For a source file or a loose object file."""
    file = PurePosixPath(path.replace("\\", "/"))
    folders = list(file.parts[:-1])
    for index in reversed(range(len(folders))):
        if folders[index] in _COLLECTIONS and index + 1 < len(folders):
            return crate_spelling(folders[index + 1])
        if mapped := _MAPPED_COMPONENT.fullmatch(folders[index]):
            return mapped[1].lower()
        if folders[index].endswith(".dir") and index and folders[index - 1] == "CMakeFiles":
            return crate_spelling(folders[index].removesuffix(".dir").removesuffix(".elf"))
    in_toolchain = any(re.match(r"gcc|newlib|picolibc|libgcc|libstdc", f) for f in folders)
    for folder in folders if in_toolchain else ():
        if folder in _TOOLCHAIN_FOLDERS:
            return _TOOLCHAIN_FOLDERS[folder]
    named = (folder for folder in reversed(folders) if folder.lower() not in _GENERIC)
    return crate_spelling(next(named, file.name.partition(".")[0]))


def library_of_archive(path: str) -> str:
    name = PurePosixPath(path.replace("\\", "/")).name
    if rlib := _RLIB.fullmatch(name):
        return rlib[1]
    stem = name.rpartition(".")[0].removesuffix("_nano") or name
    stem = _ARCHIVE_SPELLINGS.get(stem, stem)
    return stem if stem in _TOOLCHAIN_ARCHIVES else crate_spelling(stem.removeprefix("lib") or stem)


def crate_of_path(path: str, known: Container[str]) -> str:
    """The crate whose src folder holds a Rust file, if it has a version or is one of `known`."""
    before, found, _ = path.replace("\\", "/").rpartition("/src/")
    folder = before.rpartition("/")[2]
    crate = crate_spelling(_VERSION.sub("", folder))
    is_crate = found and (crate in known or _VERSION.search(folder)) and crate.isidentifier()
    # The standard library's code is inlined into its callers, and then belongs to them.
    return crate if is_crate and crate not in STANDARD_CRATES else ""


def short_file(library: str, path: str) -> str:
    name = PurePosixPath(path.replace("\\", "/")).name
    source = _OBJECT_OF_SOURCE.sub(r"\1", name)
    return f"{library}/{source}"


def short_rust_file(crate: str, path: str) -> str:
    """A path without the folders that differ between machines, checkouts and crate versions."""
    if not path:
        return ""
    before, found, rest = f"/{path}".rpartition("/src/")
    if not found:
        return f"{crate}/{PurePosixPath(path).name}"
    folder = PurePosixPath(before).name
    # A macro's code is declared in the macro's crate; a checkout's own folder says nothing.
    is_known = folder in STANDARD_CRATES or _VERSION.search(folder)
    return f"{crate_spelling(_VERSION.sub('', folder)) if is_known else crate}/src/{rest}"
