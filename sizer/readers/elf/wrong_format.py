"""Say what a file is when it is not the ELF file that was expected."""

import re

from sizer.model.errors import SizerError

_GIVE_ELF = "Give the ELF file that it was made from."
_LINKED = "Give the linked ELF file of the firmware."
_BIN = "Give the ELF file that it was made from; --bin takes an image for its length."

_FORMATS = (
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to get the file."),
    (rb"!<(arch|thin)>\n", "an archive of object files", _LINKED),
    (rb"(\xef\xbb\xbf)?\s*:[0-9A-Fa-f]{10}", "an Intel HEX file", _GIVE_ELF),
    (rb"S[0-3][0-9A-Fa-f]{8}", "a Motorola S-record file", _GIVE_ELF),
    (rb"UF2\n", "a UF2 image", _GIVE_ELF),
    (rb"\xe9[\x01-\x10]", "an ESP flash image (.bin)", _BIN),
    (rb"\xfd7zXZ|\x1f\x8b|PK\x03\x04|\x28\xb5\x2f\xfd", "a compressed file", "Unpack it first."),
    (rb"MZ|\xcf\xfa\xed\xfe", "a Windows or macOS program", _LINKED),
    (rb"\0asm", "a WebAssembly module", _LINKED),
)


def not_elf(data: bytes, path: str) -> SizerError:
    if not data:
        return SizerError(f"{path} is empty", "Build or copy it again.")
    for pattern, what, fix in _FORMATS:
        if re.match(pattern, data[:64]):
            return SizerError(f"{path} is {what}, not an ELF file", fix)
    if path.lower().endswith(".bin"):
        return SizerError(f"{path} is a raw image (.bin), not an ELF file", _BIN)
    return SizerError(f"{path} is not an ELF file or a sizer snapshot", _LINKED)
