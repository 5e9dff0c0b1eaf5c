"""Read the MEMORY regions of linker scripts, or of a link map."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.model.memory import MemoryPlan, Region
from sizer.readers.ldscript.script import Declaration, Loader, Script, not_found, read_statements
from sizer.readers.ldscript.values import (
    GNU_LD,
    LLD,
    Evaluator,
    Linker,
    find_region,
    linker_of,
    signed,
)
from sizer.readers.linkmap import is_link_map, parse_map, read_linker_text
from sizer.readers.vendor_maps import is_armlink_map

__all__ = ["linker_of", "read_plan"]

_GIVE_MEMORY = "Set memory to the linker script that has the MEMORY block, often memory.x."


def read_plan(
    paths: Sequence[Path],
    symbols: Mapping[str, int] = {},
    search: Sequence[Path] = (),
    linker: Linker | None = GNU_LD,
) -> MemoryPlan:
    """What scripts say when read in order, as with several -T options, or what one map does.

    `symbols` act like --defsym before the scripts, so a script's plain assignment replaces them.
    An included file is looked for beside the scripts that include it, then in `search`.
    Without a `linker`, scripts that GNU ld and lld read differently are refused.
    """
    if not paths:
        raise SizerError("no linker script is given", _GIVE_MEMORY)
    loader = Loader(search)
    for path in paths:
        text = read_linker_text(path)
        if is_link_map(text):
            return _map_plan(text, path, alone=len(paths) == 1)
        loader.load(text, path)
    script = loader.script
    if not script.regions:
        if script.missing:
            raise not_found(script.missing, "may hold the MEMORY block")
        raise SizerError(f"no MEMORY region in {', '.join(map(str, paths))}", _GIVE_MEMORY)
    if linker:
        return _plan(script, symbols, linker)
    return _agreed_plan(script, symbols)


def _agreed_plan(script: Script, symbols: Mapping[str, int]) -> MemoryPlan:
    plans, errors = [], []
    for linker in (GNU_LD, LLD):
        try:
            plans.append(_plan(script, symbols, linker))
        except SizerError as error:
            errors.append(error)
    if not plans:
        raise errors[0]
    for one, other in zip(plans[0].regions, plans[-1].regions, strict=True):
        if one != other:
            raise script.regions[one.name].name.error(
                f'GNU ld and lld read region "{one.name}" differently, and the build does not '
                "tell which of them linked it",
                "Write its numbers without leading zeros, or keep the ELF file's .comment section.",
            )
    return plans[0]


def _plan(script: Script, symbols: Mapping[str, int], linker: Linker) -> MemoryPlan:
    by_name = _with_aliases(script)
    evaluator = Evaluator(script, by_name, symbols, linker)
    aliases: dict[str, list[str]] = {name: [] for name in script.regions}
    for alias, _ in script.aliases:
        aliases[by_name[alias.name].name.name].append(alias.name)
    regions = [_region(region, aliases[name], evaluator) for name, region in script.regions.items()]
    constants = evaluator.constants()
    statements = (each for block in script.blocks for each in read_statements(block, constants))
    return MemoryPlan(tuple(regions), tuple(statements))


def _map_plan(text: str, path: Path, alone: bool) -> MemoryPlan:
    if not alone:
        raise SizerError(
            f"{path} is a link map, which cannot be combined with other files",
            "Set memory to the map alone, or to the scripts.",
        )
    link_map = parse_map(text, path)
    if not link_map.regions:
        if is_armlink_map(text):
            raise SizerError(
                f"{path} gives flash no size, as after a link without a scatter file",
                "Turn on Use Memory Layout from Target Dialog under Options for Target, Linker, "
                'or state the size, as in capacity = "512K".',
            )
        raise SizerError(
            f"{path} lists no memory regions, as after a link by lld or without MEMORY",
            _GIVE_MEMORY,
        )
    return MemoryPlan(link_map.regions, link_map.statements)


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
