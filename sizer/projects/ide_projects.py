"""Find the images of Keil µVision and IAR Embedded Workbench projects."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from sizer.model.errors import SizerError
from sizer.projects.clues import FoundImage, StatedCapacity, existing, files_in
from sizer.readers.linkmap import map_named_after, read_linker_text, read_map

# The device's flash, as IROM(0x8000000,0x80000) or IROM(0x8000000-0x807FFFF).
_DEVICE_FLASH = re.compile(r"\bIROM\((0x[0-9a-f]+)([,-])(0x[0-9a-f]+)\)", re.IGNORECASE)
_UV4_STATUS = "UV4 exits with 1 after warnings, which build takes for a failure."

_Spellings = Mapping[str, Path]  # the project's files, by their paths in lower case


def ide_images(folder: Path) -> list[FoundImage]:
    """One for each target or configuration, built or not. Those nearest the top come first."""
    files = files_in(folder)
    spellings = {str(path).lower(): path for path in files}
    readers = {".uvprojx": _uvision, ".uvproj": _uvision, ".ewp": _workbench}
    images: list[FoundImage] = []
    for path in files:
        read = readers.get(path.suffix.lower())
        if read and not path.name.startswith("Backup "):
            # A project that cannot be read leaves its ELF file to be found like any other.
            with suppress(SizerError, ElementTree.ParseError):
                images += read(path, ElementTree.fromstring(read_linker_text(path)), spellings)
    return images


def _path(project: Path, written: str, spellings: _Spellings) -> Path:
    """A project writes paths as Windows takes them, and may be measured on another system."""
    written = written.replace("$PROJ_DIR$", ".").replace("$PROJ_FNAME$", project.stem)
    path = Path(os.path.normpath(project.parent / written.replace("\\", "/")))
    return spellings.get(str(path).lower(), path)


def _uvision(
    project: Path, root: ElementTree.Element, spellings: _Spellings
) -> Iterator[FoundImage]:
    targets = root.findall("Targets/Target")
    for target in targets:
        name, output, objects, listings = (
            target.findtext(f".//{key}", "").strip()
            for key in ("TargetName", "OutputName", "OutputDirectory", "ListingPath")
        )
        if target.findtext(".//CreateLib") == "1" or not output:
            continue
        output = output.removesuffix(".axf")
        image = FoundImage(
            name=name if len(targets) > 1 else project.stem,
            system="Keil µVision",
            folder=project.parent,
            elf=_path(project, f"{objects or '.'}/{output}.axf", spellings),
            build=("UV4", "-b", project.name, "-t", name, "-j0"),
            doubt=_UV4_STATUS,
        )
        link_map = _path(project, f"{listings or objects or '.'}/{output}.map", spellings)
        image = _with_map(image, [link_map], '"Linker Listing" (Options for Target > Listing)')
        with suppress(SizerError):
            if image.map and not read_map(image.map).regions:
                image = replace(image, capacity=_device_flash(project, target))
        yield image


def _device_flash(project: Path, target: ElementTree.Element) -> StatedCapacity | None:
    """Without a scatter file, code starts at the R/O base and may run to the end of the flash."""
    with suppress(ValueError):
        if flash := _DEVICE_FLASH.search(target.findtext(".//Cpu", "")):
            start, second = int(flash[1], 16), int(flash[3], 16)
            end = start + second if flash[2] == "," else second + 1
            base = int(target.findtext(".//TextAddressRange") or flash[1], 16)
            if start <= base < end:
                return StatedCapacity(end - base, f"the device in {project.name}")
    return None


def _workbench(
    project: Path, root: ElementTree.Element, spellings: _Spellings
) -> Iterator[FoundImage]:
    configurations = root.findall("configuration")
    for each in configurations:
        name = each.findtext("name", "")
        options = {o.findtext("name"): o.findtext("state", "") for o in each.iter("option")}
        output = options.get("IlinkOutputFile")
        if output is None or options.get("GOutputBinary") == "1":  # XLINK, or a library
            continue
        output = output if output and "###" not in output else "$PROJ_FNAME$.out"
        elf = _path(project, f"{options.get('ExePath', '.')}/{output}", spellings)
        image = FoundImage(
            name=f"{project.stem}-{name}" if len(configurations) > 1 else project.stem,
            system="IAR Embedded Workbench",
            folder=project.parent,
            elf=elf,
            build=("iarbuild", project.name, "-make", name),
        )
        maps = [
            _path(project, f"{options.get('ListPath', '.')}/{stem}.map", spellings)
            for stem in (elf.stem, project.stem)
        ]
        yield _with_map(image, maps, '"Generate linker map file" (Options > Linker > List)')


def _with_map(image: FoundImage, maps: Sequence[Path], option: str) -> FoundImage:
    if found := next(iter(existing(maps)), map_named_after(image.elf)):
        return replace(image, map=found, memory=((found,),))
    advice = f"Turn on {option} and build. Then set map and memory to {maps[0].name}."
    return replace(image, doubt=f"{advice} {image.doubt}".strip())
