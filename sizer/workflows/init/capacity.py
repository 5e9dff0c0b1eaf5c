"""Turn clues into a capacity that the gate accepts. Where they do not, say how to add one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sizer.budget import ImageBudget
from sizer.budget.capacity import Room, dialects_of, is_partitioned
from sizer.budget.judge import Base, judge, place_head
from sizer.model.errors import SizerError
from sizer.model.sizes import round_size
from sizer.model.snapshot import Snapshot
from sizer.projects.clues import Clues, Stated, existing
from sizer.projects.esp import BUILT_TABLE, tables_near
from sizer.readers.ldscript import read_plan
from sizer.readers.partitions import DEFAULT_TABLE_OFFSET, app_partition, read_partitions
from sizer.workflows.init.settings import Setting, relative, size_value
from sizer.workflows.project import BUDGET_FILE

MAX_SCRIPTS = 24
_TABLE_EXAMPLE = Setting("partitions", "partitions.csv", active=False)
_MEMORY_EXAMPLE = Setting("memory", "memory.x", active=False)
_NUMBER_EXAMPLE = Setting("capacity", "1 MiB", active=False)


@dataclass(frozen=True)
class Capacity:
    settings: tuple[Setting, ...]
    summary: str
    room: Room | None = None  # known once the image is built
    free_ram: int | None = None  # in the regions that it uses, if those are known
    doubt: str = ""  # what the user has to add or confirm


def find_capacity(clues: Clues, snapshot: Snapshot | None, home: Path) -> Capacity:
    """`home` is the budget file's folder. Without a snapshot, the image is not built yet."""
    budget = ImageBudget(name=clues.name, file=home / BUDGET_FILE, elf=clues.elf)
    if snapshot and snapshot.target.slot and snapshot.target.slot.size and not any(clues.memory):
        return _tried(Capacity((), "MCUboot's slot, as the build states it"), budget, snapshot)
    if snapshot and snapshot.target.chips and snapshot.target.boot not in ("app", "direct-boot"):
        if clues.capacity:
            return _stated(clues.capacity, budget, snapshot)
        return _missing("this image does not go into an app partition", _NUMBER_EXAMPLE)
    flashing = clues.flashing
    in_table = is_partitioned(snapshot) if snapshot else bool(flashing.chip or flashing.table)
    if clues.capacity and not in_table:
        return _stated(clues.capacity, budget, snapshot)
    try:
        return (_from_table if in_table else _from_memory)(clues, budget, snapshot)
    except SizerError as error:
        reason = error.message.replace(f"{home}/", "")
        return _missing(reason, _TABLE_EXAMPLE if in_table else _MEMORY_EXAMPLE, _NUMBER_EXAMPLE)


def _stated(stated: Stated, budget: ImageBudget, snapshot: Snapshot | None) -> Capacity:
    setting = Setting("capacity", size_value(stated.size), f"Copied from {stated.source}.")
    capacity = Capacity((setting,), f"{round_size(stated.size)}, from {stated.source}")
    return _tried(capacity, replace(budget, capacity=stated.size), snapshot)


def _missing(reason: str, *examples: Setting) -> Capacity:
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
    doubt = f"The capacity is left as a comment, because the image does not fit: {broken[0]}."
    if not capacity.settings:
        return replace(capacity, doubt=f"The image does not fit: {broken[0]}.")
    first, *rest = (replace(setting, active=False) for setting in capacity.settings)
    return Capacity((replace(first, comment=doubt), *rest), "not checked", doubt=doubt)


def _from_table(clues: Clues, budget: ImageBudget, snapshot: Snapshot | None) -> Capacity:
    flashing = clues.flashing
    path = flashing.table or _only_table(clues.folder)
    shown = relative(path, budget.file.parent)
    if snapshot is None and path.match(BUILT_TABLE) and not existing([path]):
        setting = Setting("partitions", shown, "The build writes the table that gets flashed.")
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
    settings = [Setting("partitions", shown, f"The capacity is {summary}.")]
    if flashing.table_offset not in (None, DEFAULT_TABLE_OFFSET):
        settings.append(Setting("table_offset", f"{flashing.table_offset:#x}"))
    if name is not None:
        settings.append(Setting("partition", slot.name, doubt))
    budget = replace(budget, partitions=path, table_offset=flashing.table_offset, partition=name)
    return _tried(Capacity(tuple(settings), summary, doubt=doubt), budget, snapshot)


def _only_table(folder: Path) -> Path:
    tables = tables_near(folder)
    if len(tables) > 1:
        raise SizerError(f"the table could be any of {', '.join(path.name for path in tables)}")
    if not tables:
        raise SizerError("the project has no partition table, and sizer assumes none")
    return tables[0]


def _from_memory(clues: Clues, budget: ImageBudget, snapshot: Snapshot | None) -> Capacity:
    script = _script(clues.memory, budget, snapshot)
    shown = relative(script, budget.file.parent)
    budget = replace(budget, memory=(script,))
    room = place_head(budget, snapshot).room if snapshot else None
    summary = f"the region of {shown} that holds the image"
    if room:
        summary = f"{round_size(room.capacity)}, {room.source}"
    if script not in clues.unstable:
        why = f"The capacity is {summary}. A region that is overrun fails the check."
        return _tried(Capacity((Setting("memory", shown, why),), summary), budget, snapshot)
    if room is None:
        raise SizerError(f"only a finished build can tell which region of {shown} is the capacity")
    why = f"Copied from {shown}, because that path changes between builds."
    stated = Capacity((Setting("capacity", size_value(room.capacity), why),), summary)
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
