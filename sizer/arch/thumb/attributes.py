"""An ARM file's build attributes, and the kind of core that they name."""

from sizer.model.elf import Elf
from sizer.model.leb128 import read_uleb

_TAG_CPU_RAW_NAME, _TAG_CPU_NAME, _TAG_CPU_ARCH, _TAG_CPU_ARCH_PROFILE = 4, 5, 6, 7
_TAG_COMPATIBILITY = 32
# By Tag_CPU_arch. Extensions, such as the E of ARMv7E-M, are left out: LLD does not merge the tags
# of its inputs, so they can differ between two builds for one chip.
_CORES = {
    10: "ARMv7-M",
    11: "ARMv6-M",
    12: "ARMv6-M",
    13: "ARMv7-M",
    16: "ARMv8-M",
    17: "ARMv8-M",
    21: "ARMv8-M",
}


def read_core(elf: Elf) -> str:
    tags = read_tags(elf)
    is_cortex_m = tags.get(_TAG_CPU_ARCH_PROFILE) == ord("M")
    return _CORES.get(tags.get(_TAG_CPU_ARCH, 0), "") if is_cortex_m else ""


def read_tags(elf: Elf) -> dict[int, int]:
    """The numeric attributes of the whole file, from the "aeabi" subsection."""
    data, little_endian = elf.note_section(".ARM.attributes"), elf.little_endian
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
