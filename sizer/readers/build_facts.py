"""What an ELF file says about how it was built: compilers, and the FPU that it assumes."""

import re

from sizer.model.elf import Elf
from sizer.model.snapshot import FloatUse
from sizer.readers.leb128 import read_uleb

_MAX_NOTES = 1 << 16
_TAG_FP_ARCH, _TAG_HARD_FP_USE, _TAG_VFP_ARGS, _TAG_COMPATIBILITY = 10, 27, 28, 32
_ARM_HARD_ABI = 0x400
_FP_ARCHS = ("", "VFPv1", "VFPv2", "VFPv3", "VFPv3-D16", "VFPv4", "VFPv4-D16", "FPv8", "FPv8-D16")


def read_toolchain(elf: Elf) -> tuple[str, ...]:
    lines = _contents(elf, ".comment").decode(errors="replace").split("\0")
    # lld adds the folder or URL that it was built from, which is no part of its version.
    versions = (re.sub(r" \((?:/|https?:|[A-Z]:\\).*", "", line).strip() for line in lines)
    return tuple(sorted(set(filter(None, versions))))


def read_float_use(elf: Elf) -> FloatUse:
    if elf.machine == "RISCV":
        return _riscv(elf)
    return _arm(elf) if elf.machine == "ARM" else FloatUse()


def _contents(elf: Elf, name: str) -> bytes:
    section = elf.section_named(name)
    return bytes(elf.contents(section)[:_MAX_NOTES]) if section else b""


def _riscv(elf: Elf) -> FloatUse:
    width = elf.flags >> 1 & 3
    found = re.search(rb"rv(?:32|64)([a-z0-9_]+)", _contents(elf, ".riscv.attributes"))
    parts = found[1].decode().split("_") if found else []
    letters = "".join(re.sub(r"\d+(?:p\d+)?", "", p) for p in parts if p[:1] not in ("z", "x", "s"))
    claim = f"rv{elf.bits}{letters}" if found else "the ELF header's flags"
    if width >= 2:
        return FloatUse("double", "double", claim)
    if {"d", "g"} & set(letters):
        return FloatUse("single" if width else "soft", "double", claim)
    if width or "f" in letters:
        return FloatUse("single" if width else "soft", "single", claim)
    return FloatUse("soft", "none", claim)


def _arm(elf: Elf) -> FloatUse:
    tags = _arm_tags(_contents(elf, ".ARM.attributes"), elf.little_endian)
    hard = bool(elf.flags & _ARM_HARD_ABI) or tags.get(_TAG_VFP_ARGS) == 1
    arch = tags.get(_TAG_FP_ARCH, 0)
    if not arch:
        if hard:
            return FloatUse("hard", "single", "the hard-float ABI")
        return FloatUse("soft", "none" if tags else "unknown")
    claim = _FP_ARCHS[arch] if arch < len(_FP_ARCHS) else f"FP architecture {arch}"
    single = tags.get(_TAG_HARD_FP_USE) == 1
    return FloatUse("hard" if hard else "soft", "single" if single else "double", claim)


def _arm_tags(data: bytes, little_endian: bool) -> dict[int, int]:
    """The numeric attributes of the whole file, from the "aeabi" subsection."""
    start = data.find(b"aeabi\0\x01") + 6
    if start < 6:
        return {}
    length = int.from_bytes(data[start + 1 : start + 5], "little" if little_endian else "big")
    body = data[start + 5 : start + length]
    tags, position = {}, 0
    try:
        while position < len(body):
            tag, position = read_uleb(body, position)
            if tag in (4, 5) or (tag > _TAG_COMPATIBILITY and tag % 2):
                position = body.index(0, position) + 1
                continue
            tags[tag], position = read_uleb(body, position)
            if tag == _TAG_COMPATIBILITY:
                position = body.index(0, position) + 1
    except (IndexError, ValueError):
        return {}
    return tags
