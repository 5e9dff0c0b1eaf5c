"""Measure each image that was found, and write its part of the budget file."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sizer.analysis.stack import analyse_stack
from sizer.budget import ImageBudget, parse_budget
from sizer.budget.judge import place_head
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.sizes import align_up, exact, round_size
from sizer.model.snapshot import Snapshot
from sizer.model.stack import StackSettings
from sizer.projects.clues import Clues, existing
from sizer.store.loading import Input, load
from sizer.store.nearby import map_beside
from sizer.vcs.checkout import find_checkout
from sizer.workflows.init.capacity import Capacity, find_capacity
from sizer.workflows.init.settings import Setting, comment, relative, size_value
from sizer.workflows.project import BUDGET_FILE

_KIB = 1024
_MOST_MAPS = 8
_INTRODUCTION = (
    "The size budget that `sizer check` enforces. Paths are relative to this file. A size is a "
    'number of bytes, or text such as "64 KiB". Remove the # before a key to turn it on.'
)
_GROWTH = Setting(
    "max_growth",
    "4 KiB",
    "Flash growth since a base. With this key on, run `sizer check --base main` or set base.",
    active=False,
)
_STACK = Setting(
    "min_stack_headroom",
    "10%",
    "The stack that is left on the deepest path. `sizer stack` lists the lines that this needs.",
    active=False,
)


@dataclass(frozen=True)
class Draft:
    """One image's settings, and what to tell the user about them."""

    name: str
    settings: tuple[Setting, ...]
    facts: tuple[tuple[str, str], ...]
    doubts: tuple[str, ...]


def budget_file(drafts: Sequence[Draft], path: Path) -> bytes:
    lines = comment(_INTRODUCTION)
    for draft in drafts:
        lines += ["", f"[image.{draft.name}]"]
        lines += [line for setting in draft.settings for line in setting.lines()]
    text = "\n".join(lines) + "\n"
    try:
        parse_budget(text, path)
        return text.encode()
    except (SizerError, UnicodeEncodeError) as error:
        reason = error.message if isinstance(error, SizerError) else "it is not UTF-8"
        raise SizerError(f"a name cannot go into {path}: {reason}", "Rename that file.") from None


def draft_image(clues: Clues, home: Path) -> Draft:
    """`home` is the budget file's folder."""
    snapshot = None
    if existing([clues.elf]):
        clues, snapshot = _measured(clues)
    chip = snapshot.image.chip if snapshot else clues.flashing.chip
    if snapshot and snapshot.image.length is None:
        raise SizerError(
            f"{clues.elf} does not tell its chip",
            f"Name it with --chip. Its addresses fit {', '.join(snapshot.target.chips)}.",
        )
    capacity = _within_bound(find_capacity(clues, snapshot, home), clues, snapshot, home)
    build = _build(clues, home, is_built=snapshot is not None)
    stack, stack_doubt = _stack_headroom(snapshot)
    elf = relative(clues.elf, home)

    settings = [Setting("elf", elf)]
    if clues.map:
        settings.append(_map(clues.map, clues.elf, home))
    if chip:
        settings.append(Setting("chip", chip))
        if clues.flashing.page_size:
            settings.append(Setting("page_size", size_value(clues.flashing.page_size)))
    settings += [build, *capacity.settings, *_limits(snapshot, capacity), _GROWTH, stack]

    facts = [("project", ", ".join(filter(None, (clues.system, chip)))), ("elf", elf)]
    facts += [("today", _today(snapshot)), ("capacity", capacity.summary)]
    doubts = [capacity.doubt, stack_doubt, clues.doubt]
    if snapshot is None and not build.active:
        doubts.append(f"Build {elf} before the first check.")
    elif not build.active:
        doubts.append(f"{build.comment} Until then, build {elf} before each check.")
    return Draft(clues.name, tuple(settings), tuple(facts), tuple(filter(None, doubts)))


def _measured(clues: Clues) -> tuple[Clues, Snapshot]:
    """With the first of the project's maps that is this build's, if any is."""
    packing = ImageOptions(chip=clues.flashing.chip, page_size=clues.flashing.page_size)
    build = Input(clues.elf, packing, dwarf=False, digests=False)
    others = (file for group in clues.memory for file in group if file.suffix.lower() == ".map")
    for link_map in existing(filter(None, (clues.map, map_beside(clues.elf), *others)))[
        :_MOST_MAPS
    ]:
        with suppress(SizerError):  # a map of another build, or of another linker
            return replace(clues, map=link_map), load(replace(build, map=link_map))
    return replace(clues, map=None), load(build)


def _map(path: Path, elf: Path, home: Path) -> Setting:
    checkout = find_checkout(home)
    if checkout is None or any(map(path.is_relative_to, (checkout.root, elf.parent))):
        return Setting("map", relative(path, home))
    why = "Turn this on once the map is inside the repository, where a base's build has its own."
    return Setting("map", relative(path, home), why, active=False)


def _within_bound(found: Capacity, clues: Clues, snapshot: Snapshot | None, home: Path) -> Capacity:
    """A bootloader's linker script often allows it the whole flash."""
    if not (clues.bound and snapshot) or (found.room and found.room.capacity <= clues.bound.size):
        return found
    size, neighbour = clues.bound
    budget = ImageBudget(name=clues.name, file=home / BUDGET_FILE, elf=clues.elf, capacity=size)
    room = place_head(budget, snapshot).room
    if room is None or room.headroom < 0:
        return found
    summary = f"{round_size(size)}, up to {neighbour}"
    regions = [
        replace(each, comment="") for each in found.settings if each.key == "memory" and each.active
    ]
    return Capacity(
        (Setting("capacity", size_value(size), f"The room is {summary}."), *regions), summary, room
    )


def _build(clues: Clues, home: Path, is_built: bool) -> Setting:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    command = " && ".join(map(join, filter(None, (clues.configure, clues.build or ("make",)))))
    if clues.folder != home:
        command = f"cd {join([relative(clues.folder, home)])} && {command}"
    if not clues.build:
        why = "Set build to the command that makes this file."
    elif not shutil.which(clues.build[0]):
        why = f"Turn build on where {clues.build[0]} is on PATH."
    elif clues.cannot_build and is_built:
        why = "Turn build on where the toolchain has this target."
    else:
        return Setting("build", command, "Runs before each check, unless --no-build is given.")
    return Setting("build", command, why, active=False)


def _limits(snapshot: Snapshot | None, capacity: Capacity) -> Iterator[Setting]:
    """Limits that hold today, with room to grow."""
    if snapshot is None:
        why = "Limits to set after the first build, from what `sizer check` shows."
        yield Setting("min_headroom", "10%", why, active=False)
        yield Setting("max_flash", "512 KiB", active=False)
        yield Setting("max_ram", "64 KiB", active=False)
        return
    if capacity.room:
        headroom = capacity.room.headroom
        why = f"Capacity minus image. Today it is {exact(headroom)}."
        yield Setting("min_headroom", _least_free(capacity.room.capacity, headroom), why)
    else:
        yield _maximum("max_flash", snapshot.flash)
    yield _maximum("max_ram", snapshot.ram, capacity.free_ram)


def _stack_headroom(snapshot: Snapshot | None) -> tuple[Setting, str]:
    """The key, which is on if the stack is known in full, and what to warn of."""
    try:
        stack = analyse_stack(snapshot, StackSettings()) if snapshot else None
    except SizerError:  # its frames cannot be read, as on AVR
        stack = None
    if stack is None or stack.available is None:
        return _STACK, ""
    headroom = stack.available - stack.depth
    if headroom < 0:
        doubt = f"The stack may need {exact(stack.depth)} and has {exact(stack.available)}."
        return _STACK, f"{doubt} `sizer stack` shows the path."
    if not stack.complete:
        return _STACK, ""
    why = f"The stack that is left on the deepest path. Today it is {exact(headroom)}."
    return Setting("min_stack_headroom", _least_free(stack.available, headroom), why), ""


def _least_free(room: int, free: int) -> str:
    """A tenth of the room, or half of what is free today if that is less."""
    least = min(room // 10, free // 2)
    return size_value(least - least % _KIB if least > _KIB else least)


def _maximum(key: str, today: int, free: int | None = None) -> Setting:
    limit = align_up(today + today // 10 + 1, _KIB)
    if free is not None and today + free // 2 < limit:  # or the link would fail before the rule
        why = f"Today's {exact(today)}, and half of the {exact(free)} that are free."
        return Setting(key, size_value(today + free // 2), why)
    return Setting(key, size_value(limit), f"Today's {exact(today)}, and at least a tenth more.")


def _today(snapshot: Snapshot | None) -> str:
    if snapshot is None:
        return "not built yet"
    image = exact(snapshot.image.length or 0)
    return f"image {image}, flash {exact(snapshot.flash)}, ram {exact(snapshot.ram)}"
