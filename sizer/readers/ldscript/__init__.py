"""Read the MEMORY regions of linker scripts, or of a GNU ld map."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.model.memory import Region
from sizer.readers.ldscript.load import Declaration, Loader, Script, not_found
from sizer.readers.ldscript.values import Evaluator, find_region, signed
from sizer.readers.linkmap import is_link_map, parse_map, read_linker_text

_GIVE_MEMORY = "Set memory to the linker script that has the MEMORY block, often memory.x."


def read_regions(
    paths: Sequence[Path], symbols: Mapping[str, int] = {}, search: Sequence[Path] = ()
) -> tuple[Region, ...]:
    """The regions of scripts read in order, as with several -T options, or those of one map.

    `symbols` act like --defsym before the scripts, so a script's plain assignment replaces them.
    An included file is looked for beside the scripts that include it, then in `search`.
    """
    if not paths:
        raise SizerError("no linker script is given", _GIVE_MEMORY)
    loader = Loader(search)
    for path in paths:
        text = read_linker_text(path)
        if is_link_map(text):
            return _map_regions(text, path, alone=len(paths) == 1)
        loader.load(text, path)
    script = loader.script
    if not script.regions:
        if script.missing:
            raise not_found(script.missing, "may hold the MEMORY block")
        raise SizerError(f"no MEMORY region in {', '.join(map(str, paths))}", _GIVE_MEMORY)
    by_name = _with_aliases(script)
    evaluator = Evaluator(script, by_name, symbols)
    aliases: dict[str, list[str]] = {name: [] for name in script.regions}
    for alias, _ in script.aliases:
        aliases[by_name[alias.name].name.name].append(alias.name)
    return tuple(
        _region(region, aliases[name], evaluator) for name, region in script.regions.items()
    )


def _map_regions(text: str, path: Path, alone: bool) -> tuple[Region, ...]:
    if not alone:
        raise SizerError(
            f"{path} is a link map, which cannot be combined with other files",
            "Set memory to the map alone, or to the scripts.",
        )
    regions = parse_map(text, path).regions
    if not regions:
        raise SizerError(
            f"{path} lists no memory regions: only GNU ld writes them, for a script with MEMORY",
            _GIVE_MEMORY,
        )
    return regions


def _with_aliases(script: Script) -> dict[str, Declaration]:
    regions = dict(script.regions)
    for alias, target in script.aliases:
        if alias.name in regions:
            raise alias.error(
                f'"{alias.name}" already names a region', "Remove or rename the alias."
            )
        regions[alias.name] = find_region(target, regions, script)
    if script.missing:
        # A section that goes to an unknown region shows that a missing file does matter.
        for name in script.placed_in:
            find_region(name, regions, script)
    return regions


def _region(declared: Declaration, aliases: list[str], evaluator: Evaluator) -> Region:
    name = declared.name
    origin, length = evaluator.value(declared.origin), evaluator.value(declared.length)
    if signed(length) < -1:  # -1 is the idiom for "no limit"
        raise name.error(
            f'region "{name.name}" has a negative length, {signed(length):,} B',
            "Check what is subtracted from it, and the values in symbols.",
        )
    return Region(name.name, origin, length, _attributes(declared.attributes), tuple(aliases))


def _attributes(written: str) -> str:
    """Spell them as a map does, so that a script and its map give equal regions."""
    parts = written.lower().replace("i", "l").split("!")
    allowed, denied = (
        "".join(letter for letter in "axrwl" if letter in "".join(parts[first::2]))
        for first in (0, 1)
    )
    return f"{allowed}!{denied}" if denied else allowed
