"""Read the link maps of GNU ld and lld."""

import re
from pathlib import Path

from sizer.files import read_bytes
from sizer.model.errors import SizerError
from sizer.model.memory import LinkMap
from sizer.readers.linkmap.gnu import is_gnu_map, parse_gnu_map
from sizer.readers.linkmap.lld import is_lld_map, parse_lld_map

MAX_MAP = 256 << 20

_MAKE_MAP = "Link with -Wl,-Map=firmware.map and give that file."
_UNSUPPORTED = "Only maps of GNU ld and lld can be read; leave the map out."
_OTHER_FORMATS = (
    (r"\A\s*+\Z", "is empty", "Link again."),
    (r"\A\x7fELF", "is an ELF file, not a link map", _MAKE_MAP),
    (r"\Aversion https://git-lfs", "is a Git LFS pointer", "Run `git lfs pull` to get the file."),
    (r"IAR ELF Linker|IAR Universal Linker", "is a map of the IAR linker", _UNSUPPORTED),
    (r"Tool: armlink|ARM Linker, ", "is a map of Keil's armlink", _UNSUPPORTED),
    (r"\bTI \w+ (Clang )?Linker", "is a map of TI's linker", _UNSUPPORTED),
    (r"\bMEMORY\s*+\{|\bSECTIONS\s*+\{", "is a linker script, not a link map", _MAKE_MAP),
)


def is_link_map(text: str) -> bool:
    """Whether GNU ld or lld wrote this text, even if only its start is left."""
    return is_lld_map(text) or is_gnu_map(text)


def read_map(path: Path) -> LinkMap:
    """Read a map. Within one output section, no two placements overlap."""
    return parse_map(read_linker_text(path), path)


def read_linker_text(path: Path) -> str:
    # Linkers pass paths and comments through as bytes, so they may be in any encoding.
    return read_bytes(path, MAX_MAP).decode("utf-8-sig", "replace").replace("\r\n", "\n")


def parse_map(text: str, path: Path) -> LinkMap:
    if is_lld_map(text):
        return parse_lld_map(text, str(path))
    if is_gnu_map(text):
        return parse_gnu_map(text, str(path))
    for pattern, problem, fix in _OTHER_FORMATS:
        if re.search(pattern, text[:8192]):
            raise SizerError(f"{path} {problem}", fix)
    raise SizerError(f"{path} is not a link map of GNU ld or lld", _MAKE_MAP)
