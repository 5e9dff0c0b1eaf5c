"""The FPU that an ARM file assumes, from its ELF flags and build attributes."""

from sizer.model.elf import Elf
from sizer.model.leb128 import read_uleb
from sizer.model.snapshot import FloatUse

_TAG_FP_ARCH, _TAG_HARD_FP_USE, _TAG_VFP_ARGS, _TAG_COMPATIBILITY = 10, 27, 28, 32
_TAG_CPU_RAW_NAME, _TAG_CPU_NAME = 4, 5
EF_ARM_ABI_FLOAT_HARD = 0x400
_FP_ARCHS = ("", "VFPv1", "VFPv2", "VFPv3", "VFPv3-D16", "VFPv4", "VFPv4-D16", "FPv8", "FPv8-D16")


def read_float_use(elf: Elf) -> FloatUse:
    tags = _arm_tags(elf.note_section(".ARM.attributes"), elf.little_endian)
    hard = bool(elf.flags & EF_ARM_ABI_FLOAT_HARD) or tags.get(_TAG_VFP_ARGS) == 1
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
            is_later_text = tag > _TAG_COMPATIBILITY and tag % 2 == 1
            if tag in (_TAG_CPU_RAW_NAME, _TAG_CPU_NAME) or is_later_text:
                position = body.index(0, position) + 1
                continue
            tags[tag], position = read_uleb(body, position)
            if tag == _TAG_COMPATIBILITY:
                position = body.index(0, position) + 1
    except (IndexError, ValueError):
        return {}
    return tags
