"""Settle the chip, packer and page size, and work out the image's length."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from sizer.image.chips import DEFAULT_PAGE, Chip, find_chip
from sizer.image.layout import (
    APP_DESCRIPTOR,
    ESPFLASH3,
    ESPFLASH4,
    ESPTOOL,
    IMAGE_HEADER,
    MAX_SEGMENTS,
    RAW,
    SEGMENT_HEADER,
    Format,
    Layout,
    Segment,
    find_drop,
    find_step,
    lay_out,
    make_segments,
    normal_packer,
    packers_for,
    page_sizes,
)
from sizer.image.ledger.placement import medium_at
from sizer.image.raw import raw_length, stored_sections
from sizer.model.elf import Section
from sizer.model.errors import SizerError
from sizer.model.image import Image, ImageOptions, Signing, Target
from sizer.model.sizes import round_size
from sizer.model.snapshot import Medium

MAX_BOOTABLE_SEGMENTS = 16


def measure_image(
    name: str, sections: Sequence[Section], target: Target, options: ImageOptions
) -> Image:
    """The image of the build `name`. Raises SizerError for options that cannot apply to it."""
    chip, notes = _choose_chip(name, sections, target, options.chip)
    packer = None if options.packer is None else normal_packer(options.packer)
    is_esp = bool(chip or target.chips)
    if not is_esp and packer not in (None, RAW):
        raise SizerError(
            f"{name} is not for an ESP chip, so {packer} cannot pack it",
            "Leave out --packer, or name the chip with --chip.",
        )
    if not is_esp or packer == RAW or (not packer and target.boot in ("direct-boot", "mcuboot")):
        if options.page_size is not None:
            raise SizerError(
                f"{name} gives a raw image, which has no pages", "Leave out --page-size."
            )
        return _raw_image(sections, target, chip, notes)
    if chip is None:
        note = (
            f"The ELF file does not tell its chip, so the image length is not known. Name the "
            f"chip with --chip: its addresses fit {_either(target.chips)}."
        )
        return Image(length=None, format=_esp_format(target), notes=(note,))

    packer = packer or _default_packer(target, chip, options.page_size)
    if packer not in packers_for(chip):
        raise SizerError(
            f"{name} is for {chip.name}, which espflash {packer[-1]} cannot pack",
            f"Use {_either([f'--packer {other}' for other in packers_for(chip)])}.",
        )
    page = options.page_size
    if page is None:
        page = _page_from_elf(sections, target, chip, packer, notes)
    else:
        _check_page(name, page, chip, packer)
    ram_first = target.boot == "simple-boot" and packer == ESPTOOL
    form = Format(chip, packer, page, ram_first, target.signing or Signing())
    return _esp_image(name, sections, target, form, notes)


def _choose_chip(
    name: str, sections: Sequence[Section], target: Target, given: str | None
) -> tuple[Chip | None, list[str]]:
    if given is None:
        return find_chip(target.chips[0]) if len(target.chips) == 1 else None, []
    chip = find_chip(given)
    if chip.name in target.chips:
        return chip, []
    fix = f"Use --chip {_either(target.chips)}." if target.chips else "Leave out --chip."
    if chip.machine != target.machine:
        raise SizerError(
            f"{name} holds {target.machine} code, but {chip.name} runs {chip.machine} code", fix
        )
    stray = next((s for s in stored_sections(sections) if not chip.holds(s)), None)
    if stray:
        raise SizerError(
            f"{name} has {stray.name} at {stray.address:#x} to {stray.end:#x}, which is outside "
            f"the memory of {chip.name}",
            fix,
        )
    if not target.chips:
        return chip, []
    for section in sections:
        in_ram = all(find_chip(other).is_ram(section.address) for other in target.chips)
        if section.allocated and in_ram and chip.is_flash(section.address):
            raise SizerError(
                f"{name} has {section.name} in RAM at {section.address:#x}, where {chip.name} "
                "has flash",
                fix,
            )
    return chip, [f"It is measured for {chip.name}, but looks built for {_either(target.chips)}."]


def _default_packer(target: Target, chip: Chip, page: int | None) -> str:
    packer = target.packer or ESPTOOL
    if packer == ESPFLASH3 and page not in (None, DEFAULT_PAGE):
        packer = ESPFLASH4
    return packer if packer in packers_for(chip) else packers_for(chip)[0]


def _check_page(name: str, page: int, chip: Chip, packer: str) -> None:
    allowed = page_sizes(chip, packer)
    if page in allowed:
        return
    # "32" most likely means 32 KiB.
    nearest = page << 10 if page << 10 in allowed else min(allowed, key=lambda s: abs(s - page))
    other = f", or --packer {ESPTOOL}" if page in chip.pages else ""
    raise SizerError(
        f"{name} cannot have pages of {round_size(page)}: for {chip.name}, {packer} takes "
        f"{_either([round_size(size) for size in allowed])}",
        f"Use --page-size {nearest >> 10}K{other}.",
    )


def _page_from_elf(
    sections: Sequence[Section], target: Target, chip: Chip, packer: str, notes: list[str]
) -> int:
    allowed = page_sizes(chip, packer)
    # ESP-IDF's build hands esptool the size that it linked with. espflash has only the ELF.
    stated = (target.linked_page_size if packer == ESPTOOL else None) or target.page_size
    descriptor = next((s for s in sections if s.name == APP_DESCRIPTOR), None)
    page = stated if stated in allowed else DEFAULT_PAGE
    if not stated and descriptor and chip.is_flash(descriptor.address):
        start = descriptor.address - IMAGE_HEADER - SEGMENT_HEADER
        page = max((size for size in allowed if start % size == 0), default=page)
        if start % page and packer == ESPFLASH4:
            notes.append(_refusal(packer, "its app descriptor does not start a page"))
    built_for = target.linked_page_size or target.page_size
    if built_for and built_for != page:
        notes.append(
            f"It was built for pages of {round_size(built_for)}, but is measured with "
            f"{round_size(page)}, which is what {packer} takes for {chip.name} here."
        )
    return page


def _raw_image(
    sections: Sequence[Section], target: Target, chip: Chip | None, notes: list[str]
) -> Image:
    in_flash = [s for s in sections if medium_at(s.address, target.machine) is not Medium.OTHER]
    length, gap_notes = raw_length(in_flash)
    if target.boot == "mcuboot" or target.slot:
        notes.append("MCUboot's signature is not in the image. Give the signed file with --bin.")
    return Image(
        length=length,
        format="esp-direct-boot" if target.boot == "direct-boot" else "raw",
        chip=chip.name if chip else None,
        notes=(*notes, *gap_notes),
    )


def _esp_image(
    name: str, sections: Sequence[Section], target: Target, form: Format, notes: list[str]
) -> Image:
    paged, ram = make_segments(sections, form.chip, form.packer, form.ram_first)
    layout = lay_out(paged, ram, form)
    if layout.segments > MAX_SEGMENTS:
        raise SizerError(
            f"{name} needs more than {MAX_SEGMENTS} segments, which no ESP image can hold",
            f"Join its sections in the linker script, or use --packer {RAW}.",
        )
    if layout.segments > MAX_BOOTABLE_SEGMENTS:
        notes.append(
            f"The image has {layout.segments} segments, but the bootloader loads at most "
            f"{MAX_BOOTABLE_SEGMENTS}."
        )
    if form.packer == ESPTOOL and (objection := _esptool_objection(paged, layout, form.page)):
        notes.append(_refusal(ESPTOOL, objection))
    if form.ram_first:
        notes.append("It boots without a bootloader, so it is packed as with --ram-only-header.")
    if form.signing.version:
        added = "the signature and its padding" if form.signing.is_padded else "the signature"
        notes.append(f"Its sdkconfig turns on signed images, so the image includes {added}.")
    step, drop = None, None
    if len(paged) <= MAX_BOOTABLE_SEGMENTS:
        unsigned = replace(form, signing=Signing())
        steps = (find_step(paged, ram, unsigned), layout.secure_pad)
        step = min((each for each in steps if each is not None), default=None)
        drop = None if form.signing.version else find_drop(paged, ram, form)
    return Image(
        length=layout.length,
        format=_esp_format(target),
        chip=form.chip.name,
        packer=form.packer,
        page_size=form.page if paged else None,
        step=step,
        drop=drop,
        segments=layout.segments,
        notes=tuple(notes),
    )


def _esptool_objection(paged: Sequence[Segment], layout: Layout, page: int) -> str:
    for first, second in pairwise(paged):
        if first.address // page == second.address // page:
            return f"{first.name} and {second.name} start in the same page"
    return layout.misfit and f"it cannot pad up to {layout.misfit}"


def _refusal(packer: str, reason: str) -> str:
    return f"{packer} refuses this file, because {reason}. The length is what its rules would give."


def _esp_format(target: Target) -> str:
    return "esp-bootloader" if target.boot == "bootloader" else "esp-app"


def _either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
