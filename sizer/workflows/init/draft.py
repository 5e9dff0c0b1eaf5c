"""Measure each image that was found, and write its part of the budget file."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import wrap

from sizer.analysis.stack import analyse_stack
from sizer.budget import ImageBudget, parse_budget
from sizer.budget.capacity import ImageRoom, dialects_of, is_partitioned
from sizer.budget.judge import Base, judge, pairs_in, place_head, place_together
from sizer.budget.shared_flash import UPDATE_SLOT
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.sizes import align_up, exact, round_size
from sizer.model.snapshot import Snapshot
from sizer.model.stack import StackSettings
from sizer.model.text import printable
from sizer.processes import command_line
from sizer.projects.clues import BUILT_TABLE, FoundImage, StatedCapacity, existing, tables_near
from sizer.readers.ldscript import read_plan
from sizer.readers.partitions import DEFAULT_TABLE_OFFSET, app_partition, read_partitions
from sizer.store.loading import Input, load, map_beside
from sizer.vcs.git import find_checkout
from sizer.workflows.project import BUDGET_FILE

_COMMENT_WIDTH = 98

MAX_SCRIPTS = 24

_KIB = 1024
_MAX_MAPS = 8
_INTRODUCTION = (
    "The size budget that `sizer check` enforces. Paths are relative to this file. A size is a "
    'number of bytes, or text such as "64 KiB". Remove the # before a key to turn it on.'
)


@dataclass(frozen=True)
class BudgetLine:
    key: str
    value: str
    comment: str = ""
    active: bool = True  # if not, it is written as a comment, ready to be turned on

    def lines(self) -> list[str]:
        line = f"{self.key} = {_quoted(self.value)}"
        above = ["", *comment(self.comment)] if self.comment else []
        return [*above, line if self.active else f"# {line}"]


_TABLE_EXAMPLE = BudgetLine("partitions", "partitions.csv", active=False)
_MEMORY_EXAMPLE = BudgetLine("memory", "memory.x", active=False)
_NUMBER_EXAMPLE = BudgetLine("capacity", "1 MiB", active=False)
_GROWTH = BudgetLine(
    "max_growth",
    "4 KiB",
    "Flash growth since a base. With this key on, run `sizer check --base main` or set base.",
    active=False,
)
_STACK = BudgetLine(
    "min_stack_headroom",
    "10%",
    "The stack that is left on the deepest path. `sizer stack` lists the lines that this needs.",
    active=False,
)


def comment(text: str) -> list[str]:
    lines = wrap(printable(text), _COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def _quoted(text: str) -> str:
    """JSON's escapes are TOML's too, but TOML also forbids a bare DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _size_value(size: int) -> str:
    return round_size(size).replace(",", "")


def relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


@dataclass(frozen=True)
class Capacity:
    settings: tuple[BudgetLine, ...]
    summary: str
    room: ImageRoom | None = None  # known once the image is built
    free_ram: int | None = None  # in the regions that it uses, if those are known
    doubt: str = ""  # what the user has to add or confirm


def _find_capacity(image: FoundImage, snapshot: Snapshot | None, home: Path) -> Capacity:
    """`home` is the budget file's folder. Without a snapshot, the image is not built yet."""
    budget = ImageBudget(name=image.name, file=home / BUDGET_FILE, elf=image.elf)
    if snapshot and snapshot.target.slot and snapshot.target.slot.size and not any(image.memory):
        return _tried(Capacity((), "MCUboot's slot, as the build states it"), budget, snapshot)
    if snapshot and snapshot.target.chips and snapshot.target.boot not in ("app", "direct-boot"):
        if image.capacity:
            return _stated(image.capacity, budget, snapshot)
        return _missing("this image does not go into an app partition", _NUMBER_EXAMPLE)
    flashing = image.flashing
    in_table = is_partitioned(snapshot) if snapshot else bool(flashing.chip or flashing.table)
    if image.capacity and not in_table:
        return _stated(image.capacity, budget, snapshot)
    try:
        return (_from_table if in_table else _from_memory)(image, budget, snapshot)
    except SizerError as error:
        reason = error.message.replace(f"{home}/", "")
        return _missing(reason, _TABLE_EXAMPLE if in_table else _MEMORY_EXAMPLE, _NUMBER_EXAMPLE)


def _stated(stated: StatedCapacity, budget: ImageBudget, snapshot: Snapshot | None) -> Capacity:
    setting = BudgetLine("capacity", _size_value(stated.size), f"Copied from {stated.source}.")
    capacity = Capacity((setting,), f"{round_size(stated.size)}, from {stated.source}")
    return _tried(capacity, replace(budget, capacity=stated.size), snapshot)


def _missing(reason: str, *examples: BudgetLine) -> Capacity:
    keys = " or ".join(example.key for example in examples)
    doubt = f"No capacity is set: {reason}. Set {keys} to check that the image fits."
    return Capacity((replace(examples[0], comment=doubt), *examples[1:]), "none", doubt=doubt)


def _tried(capacity: Capacity, budget: ImageBudget, snapshot: Snapshot | None) -> Capacity:
    """Put it to the gate. If the image fails, the keys stay as comments."""
    if snapshot is None:
        return capacity
    head = place_head(budget, snapshot)
    verdicts = judge(budget, head, Base()).rules
    broken = [each.message for each in verdicts if not each.ok and each.rule != "stack"]
    if not broken:
        regions = head.snapshot.ledger.regions
        free = [region.free for region in regions if region.space == "ram" and region.used]
        return replace(capacity, room=head.room, free_ram=sum(free) if free else None)
    if head.room and head.room.source.startswith(UPDATE_SLOT):  # then the script is the right one
        return replace(capacity, room=head.room, doubt=f"The check will fail: {broken[0]}.")
    doubt = f"The capacity is left as a comment, because the image does not fit: {broken[0]}."
    if not capacity.settings:
        return replace(capacity, doubt=f"The image does not fit: {broken[0]}.")
    first, *rest = (replace(setting, active=False) for setting in capacity.settings)
    return Capacity((replace(first, comment=doubt), *rest), "not checked", doubt=doubt)


def _from_table(image: FoundImage, budget: ImageBudget, snapshot: Snapshot | None) -> Capacity:
    flashing = image.flashing
    path = flashing.table or _only_table(image.folder)
    shown = relative(path, budget.file.parent)
    if snapshot is None and path.match(BUILT_TABLE) and not existing([path]):
        setting = BudgetLine("partitions", shown, "The build writes the table that gets flashed.")
        return Capacity((setting,), f"the app partition in {shown}, once it is built")
    table = read_partitions(path, flashing.table_offset, dialects_of(snapshot))
    slots = [partition for partition in table.partitions if partition.is_app_slot]
    name, doubt = flashing.partition, ""
    if name is None and len({slot.size for slot in slots}) > 1:
        # A slot that is too small already holds another program, such as a loader.
        length = (snapshot.image.length or 0) if snapshot else 0
        fitting = [slot for slot in slots if slot.size >= length] or slots
        name = min(fitting, key=lambda slot: slot.size).name
        sizes = ", ".join(f"{slot.name} ({round_size(slot.size)})" for slot in slots)
        doubt = f"The app partitions differ: {sizes}. Set partition to the one that is flashed."
    slot = app_partition(table, name)
    summary = f"{round_size(slot.size)}, {slot.name} in {shown}"
    settings = [BudgetLine("partitions", shown, f"The capacity is {summary}.")]
    if flashing.table_offset not in (None, DEFAULT_TABLE_OFFSET):
        settings.append(BudgetLine("table_offset", f"{flashing.table_offset:#x}"))
    if name is not None:
        settings.append(BudgetLine("partition", slot.name, doubt))
    budget = replace(budget, partitions=path, table_offset=flashing.table_offset, partition=name)
    return _tried(Capacity(tuple(settings), summary, doubt=doubt), budget, snapshot)


def _only_table(folder: Path) -> Path:
    tables = tables_near(folder)
    if len(tables) > 1:
        raise SizerError(f"the table could be any of {', '.join(path.name for path in tables)}")
    if not tables:
        raise SizerError("the project has no partition table, and sizer assumes none")
    return tables[0]


def _from_memory(image: FoundImage, budget: ImageBudget, snapshot: Snapshot | None) -> Capacity:
    script = _script(image.memory, budget, snapshot)
    shown = relative(script, budget.file.parent)
    budget = replace(budget, memory=(script,))
    room = place_head(budget, snapshot).room if snapshot else None
    summary = f"the region of {shown} that holds the image"
    if room:
        summary = f"{round_size(room.capacity)}, {room.source}"
    if script not in image.unstable:
        why = f"The capacity is {summary}. A region that is overrun fails the check."
        return _tried(Capacity((BudgetLine("memory", shown, why),), summary), budget, snapshot)
    if room is None:
        raise SizerError(f"only a finished build can tell which region of {shown} is the capacity")
    why = f"Copied from {shown}, because that path changes between builds."
    stated = Capacity((BudgetLine("capacity", _size_value(room.capacity), why),), summary)
    return _tried(stated, replace(budget, memory=(), capacity=room.capacity), snapshot)


def _script(
    groups: Sequence[Sequence[Path]], budget: ImageBudget, snapshot: Snapshot | None
) -> Path:
    """The first script that gives a capacity, unless its equals give another."""

    def outcome(script: Path) -> object:
        if snapshot is None:
            return read_plan([script], linker=None).regions
        room = place_head(replace(budget, memory=(script,)), snapshot).room
        return room and room.capacity

    problems = []
    for group in groups:
        outcomes = {}
        for script in group[:MAX_SCRIPTS]:
            try:
                outcomes[script] = outcome(script)
            except SizerError as error:
                problems.append(error)
        if len(set(outcomes.values())) > 1:
            names = ", ".join(relative(script, budget.file.parent) for script in outcomes)
            raise SizerError(f"the linker script could be any of {names}")
        if outcomes:
            return next(iter(outcomes))
    raise problems[0] if problems else SizerError("no linker script or map was found")


@dataclass(frozen=True)
class Draft:
    """One image's settings, and what to tell the user about them."""

    name: str
    settings: tuple[BudgetLine, ...]
    facts: tuple[tuple[str, str], ...]
    doubts: tuple[str, ...]
    snapshot: Snapshot | None


def with_boards(drafts: Sequence[Draft], path: Path) -> list[Draft]:
    """The drafts, with one `board` for those that share a flash, and the room that leaves each."""
    budget = parse_budget(budget_file(drafts, path).decode(), path)
    alone = {}
    for draft in drafts:
        with suppress(SizerError):  # its draft has said what is wrong
            if draft.snapshot:
                alone[draft.name] = place_head(budget.images[draft.name], draft.snapshot)
    together = place_together(budget, alone)
    pairs = [pair for pair in pairs_in(budget, alone) if pair.is_sure]
    # The lowest image, which is the bootloader, gives the board its name.
    boards: dict[str, set[str]] = defaultdict(set)
    for pair in pairs:
        lowest = boards.get(pair.lower.image.name) or {pair.lower.image.name}
        boards[pair.lower.image.name] = lowest
        boards[pair.upper.image.name] |= lowest

    def on_its_board(draft: Draft) -> Draft:
        image = budget.images[draft.name]
        partners = [each.image.name for pair in pairs if (each := pair.partner_of(image))]
        if not partners:
            return draft
        shares = f"shares its flash with {', '.join(partners)}"
        settings, facts = list(draft.settings), dict(draft.facts) | {"board": shares}
        if len(boards[draft.name]) == 1:
            settings.append(BudgetLine("board", min(boards[draft.name]), f"This image {shares}."))
        doubts = [problem for p in pairs if p.partner_of(image) for problem in p.disagreements]
        room = together[draft.name].room if draft.name in together else None
        if room and room != alone[draft.name].room:
            facts["capacity"] = f"{round_size(room.capacity)}, {room.source}"
            settings = [_headroom(room) if s.key == "min_headroom" else s for s in settings]
            doubts += [f"the image does not fit {room.source}"] if room.headroom < 0 else []
        warnings = (*draft.doubts, *(f"The check will fail: {doubt}." for doubt in doubts))
        return replace(draft, settings=tuple(settings), facts=tuple(facts.items()), doubts=warnings)

    return list(map(on_its_board, drafts))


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


def draft_image(image: FoundImage, home: Path) -> Draft:
    """`home` is the budget file's folder."""
    snapshot = None
    if existing([image.elf]):
        image, snapshot = _measured(image)
    chip = snapshot.image.chip if snapshot else image.flashing.chip
    if snapshot and snapshot.image.length is None:
        raise SizerError(
            f"{image.elf} does not tell its chip",
            f"Name it with --chip. Its addresses fit {', '.join(snapshot.target.chips)}.",
        )
    capacity = _within_bound(_find_capacity(image, snapshot, home), image, snapshot, home)
    build = _build(image, home, is_built=snapshot is not None)
    stack, stack_doubt = _stack_headroom(snapshot)
    elf = relative(image.elf, home)

    settings = [BudgetLine("elf", elf)]
    if image.map:
        settings.append(_map(image.map, image.elf, home))
    if chip:
        settings.append(BudgetLine("chip", chip))
        if image.flashing.page_size:
            settings.append(BudgetLine("page_size", _size_value(image.flashing.page_size)))
    settings += [build, *capacity.settings, *_limits(snapshot, capacity), _GROWTH, stack]

    facts = [("project", ", ".join(filter(None, (image.system, chip)))), ("elf", elf)]
    facts += [("today", _today(snapshot)), ("capacity", capacity.summary)]
    doubts = [capacity.doubt, stack_doubt, image.doubt]
    if snapshot is None and not build.active:
        doubts.append(f"Build {elf} before the first check.")
    elif not build.active:
        doubts.append(f"{build.comment} Until then, build {elf} before each check.")
    return Draft(image.name, tuple(settings), tuple(facts), tuple(filter(None, doubts)), snapshot)


def _measured(image: FoundImage) -> tuple[FoundImage, Snapshot]:
    """With the first of the project's maps that is this build's, if any is."""
    packing = ImageOptions(chip=image.flashing.chip, page_size=image.flashing.page_size)
    build = Input(image.elf, packing, dwarf=False, digests=False)
    others = (file for group in image.memory for file in group if file.suffix.lower() == ".map")
    for link_map in existing(filter(None, (image.map, map_beside(image.elf), *others)))[:_MAX_MAPS]:
        with suppress(SizerError):  # a map of another build, or of another linker
            return replace(image, map=link_map), load(replace(build, map=link_map))
    return replace(image, map=None), load(build)


def _map(path: Path, elf: Path, home: Path) -> BudgetLine:
    checkout = find_checkout(home)
    if checkout is None or any(map(path.is_relative_to, (checkout.root, elf.parent))):
        return BudgetLine("map", relative(path, home))
    why = "Turn this on once the map is inside the repository, where a base's build has its own."
    return BudgetLine("map", relative(path, home), why, active=False)


def _within_bound(
    found: Capacity, image: FoundImage, snapshot: Snapshot | None, home: Path
) -> Capacity:
    """A bootloader's linker script often allows it the whole flash."""
    if not (image.bound and snapshot) or (found.room and found.room.capacity <= image.bound.size):
        return found
    size, neighbour = image.bound
    budget = ImageBudget(name=image.name, file=home / BUDGET_FILE, elf=image.elf, capacity=size)
    room = place_head(budget, snapshot).room
    if room is None or room.headroom < 0:
        return found
    summary = f"{round_size(size)}, up to {neighbour}"
    regions = [
        replace(each, comment="") for each in found.settings if each.key == "memory" and each.active
    ]
    return Capacity(
        (BudgetLine("capacity", _size_value(size), f"The room is {summary}."), *regions),
        summary,
        room,
    )


def _build(image: FoundImage, home: Path, is_built: bool) -> BudgetLine:
    command = " && ".join(
        map(command_line, filter(None, (image.configure, image.build or ("make",))))
    )
    if image.folder != home:
        command = f"cd {command_line([relative(image.folder, home)])} && {command}"
    if not image.build:
        why = "Set build to the command that makes this file."
    elif not shutil.which(image.build[0]):
        why = f"Turn build on where {image.build[0]} is on PATH."
    elif image.cannot_build and is_built:
        why = "Turn build on where the toolchain has this target."
    else:
        return BudgetLine("build", command, "Runs before each check, unless --no-build is given.")
    return BudgetLine("build", command, why, active=False)


def _limits(snapshot: Snapshot | None, capacity: Capacity) -> Iterator[BudgetLine]:
    """Limits that hold today, with room to grow."""
    if snapshot is None:
        why = "Limits to set after the first build, from what `sizer check` shows."
        yield BudgetLine("min_headroom", "10%", why, active=False)
        yield BudgetLine("max_flash", "512 KiB", active=False)
        yield BudgetLine("max_ram", "64 KiB", active=False)
        return
    if capacity.room:
        yield _headroom(capacity.room)
    else:
        yield _maximum("max_flash", snapshot.flash)
    yield _maximum("max_ram", snapshot.ram, capacity.free_ram)


def _headroom(room: ImageRoom) -> BudgetLine:
    why = f"Capacity minus image. Today it is {exact(room.headroom)}."
    return BudgetLine("min_headroom", _least_free(room.capacity, max(room.headroom, 0)), why)


def _stack_headroom(snapshot: Snapshot | None) -> tuple[BudgetLine, str]:
    """The key, which is on if the stack is known in full, and what to warn of."""
    try:
        stack = analyse_stack(snapshot, StackSettings()) if snapshot else None
    except SizerError:  # its frames cannot be read, as on AVR
        stack = None
    if stack is None or stack.available is None:
        return _STACK, ""
    stacks = [("The stack", stack.depth, stack.available)]
    stacks += (
        (f"The stack of {thread.root.label}", thread.depth, thread.available)
        for thread in stack.threads
        if thread.available
    )
    which, depth, size = max(stacks, key=lambda each: each[1] / max(each[2], 1))
    if depth > size:
        doubt = f"{which} may need {exact(depth)} and has {exact(size)}."
        return _STACK, f"{doubt} `sizer stack` shows the path."
    if not (stack.complete and all(each.complete and each.available for each in stack.threads)):
        return _STACK, ""
    headroom = size - depth
    if not stack.threads:
        why = f"The stack that is left on the deepest path. Today it is {exact(headroom)}."
        return BudgetLine("min_stack_headroom", _least_free(size, headroom), why), ""
    # The key holds for every stack, and their sizes differ.
    percent = 100 * headroom // size
    why = f"What is left of each stack on its deepest path. Today that is at least {percent}%."
    return BudgetLine("min_stack_headroom", f"{min(10, percent // 2)}%", why), ""


def _least_free(room: int, free: int) -> str:
    """A tenth of the room, or half of what is free today if that is less."""
    least = min(room // 10, free // 2)
    return _size_value(least - least % _KIB if least > _KIB else least)


def _maximum(key: str, today: int, free: int | None = None) -> BudgetLine:
    limit = align_up(today + today // 10 + 1, _KIB)
    if free is not None and today + free // 2 < limit:  # or the link would fail before the rule
        why = f"Today's {exact(today)}, and half of the {exact(free)} that are free."
        return BudgetLine(key, _size_value(today + free // 2), why)
    return BudgetLine(
        key, _size_value(limit), f"Today's {exact(today)}, and at least a tenth more."
    )


def _today(snapshot: Snapshot | None) -> str:
    if snapshot is None:
        return "not built yet"
    image = exact(snapshot.image.length or 0)
    return f"image {image}, flash {exact(snapshot.flash)}, ram {exact(snapshot.ram)}"
