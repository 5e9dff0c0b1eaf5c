"""Name the library that a source file, archive or object file belongs to."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence, Set
from pathlib import PurePosixPath

from sizer.model.names import PART, STANDARD_CRATES, crate_spelling

NAMING = 3  # for `Snapshot.naming`: raise it when a rule here gives another name than before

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
_GENERIC_IN_HEADERS = _GENERIC | {"detail", "details", "impl", "internal", "private", "bits"}
_VENDORED = frozenset(
    {"third_party", "thirdparty", "3rdparty", "vendor", "external", "extern", "deps", "lib", "libs"}
)
_PARTS = _GENERIC.union(("arch", "common", "core", "kernel", "port", "portable", "ports", "sdk"))
_START_FILE = re.compile(r"/(?:lib/gcc|[\w-]+-(?:eabi|elf)/lib)/.*crt(\w+)\.o$")
_SYSTEM_HEADERS = re.compile(
    r"/c\+\+/|/lib/(?:gcc|clang)/|/(?:[\w-]+-(?:eabi|elf)|avr)/(?:sys-)?include/"
    r"|/usr/include/(?:newlib/|[^/]+$)|/(?i:armcc|armclang)/include/|/arm/inc/"
)
_CMAKE_TARGET = re.compile(r"(?:^|/)CMakeFiles/([^/]+)\.dir/")
_RLIB = re.compile(r"lib(\w+?)(?:-[0-9a-f]{8,})?\.rlib")
_OBJECT_OF_SOURCE = re.compile(r"(\.(?:c|cc|cpp|cxx|s|S))\.o(?:bj)?$")
_VERSION = re.compile(r"-\d+\.\d+\.\d+\S*$")

# In these SDKs a file's own folder, such as `minimal` or `Core`, is only a part of a library.
# Each row is the folders of one layout and the name that it gives. The first that fits counts.
_ZEPHYR = r"(?:(?:framework-)?zephyr(?:[-_@]v?\d[^/]*)?|ZEPHYR_BASE)"
_CUBE_MIDDLEWARE = (
    r"LWIP|FATFS|USB_(?i:device|host)|MBEDTLS|LIBJPEG|PDM2PCM|TouchGFX|STM32_WPAN|AZURE_RTOS"
    r"|NetXDuo|USBX|FileX|LoRaWAN|SubGHz_Phy"
)
_LAYOUTS = tuple(
    (re.compile(f"/(?:{folders})/"), name)
    for folders, name in (
        (r"modules/hal/([^/]+)", r"hal_\1"),
        (r"modules/(?:crypto|debug|fs|lib|tee)/([^/]+)", r"\1"),
        (rf"{_ZEPHYR}/modules/([^/]+)", r"\1"),
        (rf"{_ZEPHYR}/drivers/([^/]+)", r"\1_driver"),
        (rf"{_ZEPHYR}/lib/([^/]+)", r"zephyr_\1"),
        (rf"{_ZEPHYR}/(arch|soc|boards)", r"zephyr_\1"),
        (r"zephyr/(?:misc|include)/generated", "zephyr_generated"),
        (r"Middlewares/(?:ST|Third_Party)/([^/]+)", r"\1"),
        (r"(STM32_\w+_Library)", r"\1"),
        (rf"({_CUBE_MIDDLEWARE})/(App|Target)", r"\1_\2"),
        (r"CMSIS/Device", "CMSIS_device"),
        (r"CMSIS(?:/[\d.]+/CMSIS)?/Core", "CMSIS_core"),
        (r"(?i:(?:cmsis-)?freertos)[^/]*(?:/.+)?/portable/MemMang", "FreeRTOS_heap"),
        (r"(?i:(?:cmsis-)?freertos)[^/]*(?:/.+)?/portable", "FreeRTOS_port"),
        (r"(?i:lwip)[-\d.]*/src", "lwip"),
        (r"([^/]+)/\d+\.\d+\.\d+(?:/Source)?(?=/$)", r"\1"),  # a CMSIS pack
    )
)
# STM32CubeMX puts `main` into Core, and the start-up file there or into the IDE's folder.
_CUBE_CORE = re.compile(r"/(?:Core/(?:Src|Inc|Startup)/|(?:MDK-ARM|EWARM)/$)")
_PROJECT_ROOT = re.compile(r"^[./]*$|\.dir/(?:__/)*$")  # as the path of an object shows it
_CUBE_APPLICATION = "application"

# armlink and ILINK choose each of their libraries by core and options, and spell those in its name.
_VENDOR_ARCHIVES = tuple(
    (re.compile(stem), name)
    for stem, name in (
        (r"m?c_\w+\.[lb]|dl\d\w+\.a", "libc"),
        (r"m_\w+\.[lb]|m\d[MSE]\w*_t[lb]\w*\.a", "libm"),
        (r"(?:lib)?cpp\w*_\w+\.[lb]|dlpp\d\w+\.a", "libc++"),
        (r"(?:f[jz]?|g|mf)_\w+\.[lb]", "fplib"),
        (r"rt\d[MSE]\w*_t[lb]\.a|sh[bs]_[lb]\.a", "iar_runtime"),
    )
)


def library_of_file(path: str) -> str:
    """For a compiled source file."""
    folders, name = _split(path)
    return _known_library(folders) or _by_folder(folders, name, _GENERIC)


def vendored_library(path: str, main_file: str) -> str | None:
    """The library of which a file's folder is only a part: rtos, for lib/rtos/ports/cm4.

    A `lib` that holds `main_file` too, as /var/lib does on a build server, says nothing.
    """
    (folders, name), own = _split(path), _split(main_file)[0]
    shared = sum(folders[: n + 1] == own[: n + 1] for n in range(len(own)))
    vendored = [n for n in range(shared, len(folders)) if folders[n].lower() in _VENDORED]
    if not vendored or _known_library(folders):
        return None
    own_folder = vendored[-1] + 1  # it names the library, even if it is called `common`
    parts = (n for n in range(own_folder + 1, len(folders)) if folders[n].lower() in _PARTS)
    above_parts = folders[: next(parts, len(folders))]
    library = _by_folder(above_parts, name, _GENERIC)
    return None if library == library_of_file(path) else library


def in_sdk(module: str, path: str, main_file: str = "") -> str:
    """The module, below the library that an SDK's layout shows it to be a part of, if any.

    For zephyr/lib/libc/minimal/string.c, `minimal` becomes `zephyr_libc/minimal`.
    """
    folders, library = _split(path)[0], module.partition(PART)[0]
    if _known_library(folders):
        return module
    folder = _as_text(folders)
    layouts = ((found, name) for layout, name in _LAYOUTS if (found := layout.search(folder)))
    if fitting := next(layouts, None):
        found, whole = fitting[0], crate_spelling(fitting[0].expand(fitting[1]))
    elif core := _CUBE_CORE.search(folder):
        # A library may have a Core of its own.
        found, above = core, folder[: core.start() + 1]
        is_own = _PROJECT_ROOT.search(above) or _as_text(_split(main_file)[0]).startswith(above)
        whole = _CUBE_APPLICATION if is_own else _by_folder(above.split("/")[:-1], "", _GENERIC)
    else:
        return module
    names_above = map(crate_spelling, folder[: found.start()].split("/"))
    return module if library in (whole, *names_above) else f"{whole}{PART}{module}"


def module_of_archive(path: str) -> str:
    """Zephyr names an archive after the folder of its sources, as in liblib__libc__minimal.a."""
    library = library_of_archive(path)
    source = f"zephyr/{library.replace('__', '/')}/file"
    if library.startswith(("subsys__", "..__")):
        return f"{library_of_file(source)}{PART}{library}"
    return in_sdk(library, source) if "__" in library else library


def library_of_object(path: str) -> str:
    """For an object file that was linked on its own: its source's, as far as the path tells."""
    folders, name = _split(path)
    if start_file := _START_FILE.search("/".join((*folders, name))):
        return "libc" if start_file[1] == "0" else "libgcc"
    target = _CMAKE_TARGET.search("/".join((*folders, "")))
    if not target:
        return library_of_file(path)
    # Below a target's folder, CMake repeats the path to the source, with "__" for "..".
    to_source = [folder for folder in target.string[target.end() :].split("/") if folder]
    by_folder = _by_folder([cmake_target_of(path), *to_source], name, _GENERIC | {"__"})
    return _known_library(to_source) or by_folder


def cmake_target_of(path: str) -> str:
    target = _CMAKE_TARGET.search(path.replace("\\", "/"))
    return crate_spelling(target[1].removesuffix(".elf")) if target else ""


def library_of_header(path: str) -> str:
    """For a file that others include, and that lies beside no compiled file."""
    folders, name = _split(path)
    if "c++" in folders:
        return "libc++" if "v1" in folders else "libstdc++"
    if known := _known_library(folders):
        return known
    if is_system_header(path):
        return "libc"
    # Libraries are included as <etl/vector.h>, or lie in a folder of other people's code.
    for index in reversed(range(len(folders))):
        following = folders[index + 1 :][:1]
        if folders[index].lower() in _VENDORED:
            return _by_folder(following, name, _GENERIC)
        if folders[index] == "include" and following and following[0] not in _GENERIC_IN_HEADERS:
            return crate_spelling(following[0])
    return _by_folder(folders, name, _GENERIC_IN_HEADERS)


def is_system_header(path: str) -> bool:
    """Whether a header came with the compiler."""
    return _SYSTEM_HEADERS.search(path) is not None


def _split(path: str) -> tuple[list[str], str]:
    *folders, name = PurePosixPath(path.replace("\\", "/")).parts or ("",)
    return folders, name


def _as_text(folders: Sequence[str]) -> str:
    return "".join(f"/{folder}" for folder in folders) + "/"


def _known_library(folders: Sequence[str]) -> str | None:
    """By the layouts of SDKs and toolchains."""
    for index in reversed(range(len(folders))):
        if folders[index] in _COLLECTIONS and index + 1 < len(folders):
            return crate_spelling(folders[index + 1])
        if mapped := _MAPPED_COMPONENT.fullmatch(folders[index]):
            return mapped[1].lower()
    in_toolchain = any(re.match(r"gcc|newlib|picolibc|libgcc|libstdc", f) for f in folders)
    parts = (_TOOLCHAIN_FOLDERS[folder] for folder in folders if folder in _TOOLCHAIN_FOLDERS)
    return next(parts, None) if in_toolchain else None


def _by_folder(folders: Sequence[str], name: str, generic: Container[str]) -> str:
    named = (folder for folder in reversed(folders) if folder.lower() not in generic)
    return crate_spelling(next(named, name.partition(".")[0]))


def library_of_archive(path: str) -> str:
    name = PurePosixPath(path.replace("\\", "/")).name
    if rlib := _RLIB.fullmatch(name):
        return rlib[1]
    if vendors := next((own for stem, own in _VENDOR_ARCHIVES if stem.fullmatch(name)), None):
        return vendors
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


def file_names(files: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """For pairs of a library and a path: "net/util.c", or "net/ipv4/util.c" if there are two."""
    namesakes: dict[tuple[str, str], dict[str, tuple[str, ...]]] = defaultdict(dict)
    for library, path in files:
        folders, name = _split(path)
        namesakes[library, _OBJECT_OF_SOURCE.sub(r"\1", name)][path] = tuple(folders)
    names = {}
    for (library, name), paths in namesakes.items():
        different = set(paths.values())
        for path, own in paths.items():
            shown = _telling_end(own, different - {own})
            shown = shown[1:] if shown and crate_spelling(shown[0]) in (library, "/") else shown
            names[library, path] = "/".join((library, *shown, name))
    return names


def _telling_end(folders: tuple[str, ...], others: Set[tuple[str, ...]]) -> tuple[str, ...]:
    """The fewest last folders that none of the others ends in."""
    ends = (folders[len(folders) - count :] for count in range(len(folders)))
    telling = (e for e in ends if all(other[len(other) - len(e) :] != e for other in others))
    return next(telling, folders)


def short_rust_file(crate: str, path: str) -> str:
    """A path without the folders that differ between machines, checkouts and crate versions."""
    if not path:
        return ""
    before, found, rest = f"/{path}".rpartition("/src/")
    if not found:
        return f"{crate}/{PurePosixPath(path).name}"
    folder = before.rpartition("/")[2]
    # A macro's code is declared in the macro's crate; a checkout's own folder says nothing.
    is_known = folder in STANDARD_CRATES or _VERSION.search(folder)
    return f"{crate_spelling(_VERSION.sub('', folder)) if is_known else crate}/src/{rest}"
