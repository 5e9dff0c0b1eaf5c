"""The FPU that an ARM file assumes, from its ELF flags and build attributes."""

from sizer.arch.thumb.attributes import read_tags
from sizer.model.elf import Elf
from sizer.model.snapshot import FloatUse

_TAG_FP_ARCH, _TAG_HARD_FP_USE, _TAG_VFP_ARGS = 10, 27, 28
EF_ARM_ABI_FLOAT_HARD = 0x400
_FP_ARCHS = ("", "VFPv1", "VFPv2", "VFPv3", "VFPv3-D16", "VFPv4", "VFPv4-D16", "FPv8", "FPv8-D16")


def read_float_use(elf: Elf) -> FloatUse:
    tags = read_tags(elf)
    hard = bool(elf.flags & EF_ARM_ABI_FLOAT_HARD) or tags.get(_TAG_VFP_ARGS) == 1
    arch = tags.get(_TAG_FP_ARCH, 0)
    if not arch:
        if hard:
            return FloatUse("hard", "single", "the hard-float ABI")
        return FloatUse("soft", "none" if tags else "unknown")
    claim = _FP_ARCHS[arch] if arch < len(_FP_ARCHS) else f"FP architecture {arch}"
    single = tags.get(_TAG_HARD_FP_USE) == 1
    return FloatUse("hard" if hard else "soft", "single" if single else "double", claim)
