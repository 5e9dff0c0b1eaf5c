"""Rules on the whole image: whether it fits, how large it is, and how much it has grown."""

from collections.abc import Iterator

from msgspec.structs import replace

from sizer.budget.bounds import blamed, growth, largest, maximum, minimum, not_compared
from sizer.budget.capacity import NOT_A_PARTITION, ImageRoom
from sizer.budget.case import Case
from sizer.budget.edits import total_of
from sizer.budget.measure import memory_name, window_named
from sizer.budget.values import at_least, at_most
from sizer.image.ledger.charges import ambiguous_fillers, stated_sizings
from sizer.image.measure import MAX_BOOTABLE_SEGMENTS
from sizer.model.arrays import summed
from sizer.model.elf import Section
from sizer.model.errors import SizerError
from sizer.model.ledger import Purpose, RegionUse
from sizer.model.sizes import exact
from sizer.model.snapshot import Medium, Placed, Snapshot, Space
from sizer.model.verdict import Verdict


def capacity(case: Case) -> Iterator[Verdict]:
    room, segments = case.room, case.head.image.segments or 0
    if segments > MAX_BOOTABLE_SEGMENTS and case.head.target.boot != "simple-boot":
        message = (
            f"the image has {segments} segments, and no bootloader loads more than "
            f"{MAX_BOOTABLE_SEGMENTS}"
        )
        yield Verdict(rule="capacity", ok=False, message=message)
    if room is None:
        if case.head.target.slot and case.budget.min_headroom is None:
            raise SizerError(
                f"{case.head.name} is for MCUboot, and does not tell the size of its slot",
                f"Set memory to the build's zephyr.map, or set capacity, {case.budget.where}.",
            )
        return
    _require_sector_size(case, room, 0)
    # Where the image fits, min_headroom says all that this would.
    if room.headroom < 0 or case.budget.min_headroom is None:
        yield blamed(maximum("capacity", "the image", room.image, room.capacity), case, "flash")


def _require_sector_size(case: Case, room: ImageRoom, wanted: int) -> None:
    """Refuse a verdict that depends on how large MCUboot's sectors are."""
    if room.headroom < wanted <= room.headroom + room.doubt:
        raise SizerError(
            f"{case.head.name} does not tell the sector size of MCUboot's slot, so its headroom "
            f"is anything from {exact(room.headroom)} to {exact(room.headroom + room.doubt)}",
            "Build with sysbuild, or set capacity to the slot less the trailer's sectors, a "
            f"spare sector and the signature, {case.budget.where}.",
        )


def min_headroom(case: Case) -> Iterator[Verdict]:
    budget, room = case.budget, case.room
    if budget.min_headroom is None:
        return
    if room is None:
        cause = f": {NOT_A_PARTITION}" if budget.memory else ""
        keys = "partitions or capacity" if budget.memory else "partitions, memory or capacity"
        raise SizerError(
            f"min_headroom needs the capacity of {case.head.name}{cause}",
            f"Set {keys} {budget.where}.",
        )
    for each in (room, *room.roomier):
        _require_sector_size(case, each, at_least(budget.min_headroom, each.capacity))
        what = f"the headroom of {each.region}" if each.region else "headroom"
        verdict = minimum("min_headroom", what, each.headroom, budget.min_headroom, each.capacity)
        if each is room or not verdict.ok:
            yield blamed(replace(verdict, subject=each.region), case, "flash")


def link(case: Case) -> Iterator[Verdict]:
    """An image that does not link fails, whatever the budget says."""
    for name, count in case.head.overruns.items():
        region = window_named(case.head.ledger.windows, name)
        size = f" of {exact(region.length)}" if region else ""
        verdict = Verdict(
            rule="link",
            ok=False,
            subject=name,
            limit=region.length if region else None,
            value=region.length + count if region else None,
            excess=count,
            message=f"the image does not link: region {name}{size} overflows by {exact(count)}",
        )
        yield blamed(verdict, case, region.space if region else "flash")


def min_step(case: Case) -> Iterator[Verdict]:
    if case.budget.min_step is None:
        return
    if case.head.image.step is None:
        raise SizerError(
            f"min_step cannot be measured in {case.head.name}: only an ESP image that sizer "
            "packs has pages",
            f"Set min_step = false {case.budget.where}.",
        )
    what = "the step to the next page"
    yield blamed(
        minimum("min_step", what, case.head.image.step, case.budget.min_step), case, "flash"
    )


def memory(case: Case) -> Iterator[Verdict]:
    """Without `memory` in the budget, the regions of a map or a chip speak only if they fail."""
    budget, ledger = case.budget, case.head.ledger
    if budget.memory and case.head.sections and not any(ledger.runs_in):
        raise SizerError(
            f"no section of {case.head.name} is in a region of {memory_name(budget)}",
            f"Set memory to the script that it was linked with, {budget.where}.",
        )
    told = {window_named(ledger.windows, name) for name in case.head.overruns}
    yield from (_overrun(case, region) for region in ledger.overrun if region not in told)
    for stray in ledger.strays:
        message = str(stray).removesuffix(".")
        yield Verdict(
            rule="memory", ok=False, subject=stray.section, excess=stray.bytes, message=message
        )
    if budget.memory and case.head.sections and not (ledger.overrun or ledger.strays or told):
        filled = [region for region in ledger.regions if region.occupied]
        shares = ", ".join(f"{r.name} {1 - r.free / r.length:.1%}" for r in filled)
        yield Verdict(rule="memory", ok=True, message=f"no region is overrun: {shares}")
    covered = _covered_ram(case.head)
    if budget.max_ram is not None and case.head.ram <= budget.max_ram < covered:
        yield maximum(
            "max_ram", "RAM, with overlays that overlap in part,", covered, budget.max_ram
        )
    for section in ambiguous_fillers(case.head):
        if _passes_only_if_free(case, section):
            raise SizerError(
                f"{section.name} ({exact(section.size)}) may take what is left of RAM or have a "
                f"fixed size, and {case.head.name} keeps to the budget only in the first case",
                f"Set memory to the link map, or to the script that has SECTIONS, {budget.where}.",
            )


def _covered_ram(snapshot: Snapshot) -> int:
    """The bytes that sections cover. `Snapshot.ram` is less if overlays overlap only in part."""
    in_ram = (p for p in snapshot.sections if p.medium is Medium.RAM)
    extents = sorted(
        (p.header.address, p.header.end) for p in in_ram if not (p.fills or p.left_out)
    )
    covered = reached = 0
    for start, end in extents:
        covered += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return covered


def _passes_only_if_free(case: Case, section: Section) -> bool:
    """Whether a limit holds now, and would break if the section counted as used."""
    budget, head = case.budget, case.head
    margins = [] if budget.max_ram is None else [budget.max_ram - head.ram]
    for limit in budget.limits:
        use = window_named(head.ledger.windows, limit.region) if limit.region else None
        if use and use.start <= section.address < use.end:
            if limit.min_headroom is not None:
                margins.append(use.headroom - at_least(limit.min_headroom, use.length))
            if limit.max is not None:
                margins.append(at_most(limit.max, use.length) - use.occupied)
    return any(0 <= margin < section.size for margin in margins)


def _overrun(case: Case, region: RegionUse) -> Verdict:
    verdict = Verdict(
        rule="memory",
        ok=False,
        subject=region.name,
        limit=region.length,
        value=region.length - region.free,
        excess=-region.free,
        message=f"region {region.name} of {exact(region.length)} is overrun by "
        f"{exact(-region.free)}",
    )
    verdict = blamed(verdict, case, region.space)
    sections = largest({p.name: p.bytes for p in region.parts if p.kind is not Purpose.TAKEN})
    return verdict if verdict.grown else replace(verdict, blame=sections + verdict.blame)


def notes_on_assumptions(case: Case) -> Iterator[str]:
    """A note for each section that a verdict leaves out on the strength of its name and place."""
    budget, head = case.budget, case.head
    about_ram = budget.max_ram is not None or budget.max_ram_growth is not None
    about_room = bool(budget.memory) or any(limit.region for limit in budget.limits)
    told = stated_sizings(head.sections, head.plan)
    for index, placed in enumerate(head.sections):
        name, size = placed.header.name, exact(placed.header.size)
        is_usual = name == ".stack" and bool(head.image.chip)  # esp-hal's always takes the rest
        if placed.fills and index not in told and not is_usual:
            if about_room or (about_ram and placed.reserve):
                yield (
                    f"{name} ({size}) is counted as free, because by its name and place it takes "
                    "what is left. The script that has SECTIONS, set as memory, would tell."
                )
        elif about_ram and not head.ledger.windows and _is_erased(placed):
            yield (
                f"{name} ({size}) is left out of RAM, because by its address it is in flash. "
                "Set memory to go by the linker script."
            )


def _is_erased(placed: Placed) -> bool:
    return placed.medium is Medium.FLASH and not placed.header.has_contents


def max_total(rule: str, space: Space, case: Case) -> Iterator[Verdict]:
    if (limit := getattr(case.budget, rule)) is not None:
        case.require_elf(rule, case.head)
        yield blamed(maximum(rule, space, case.head.total(space), limit), case, space)


def max_total_growth(rule: str, space: Space, case: Case) -> Iterator[Verdict]:
    if (amount := getattr(case.budget, rule)) is None:
        return
    base, head = case.base_for(rule), case.head
    if base is None:
        yield not_compared(rule)
        return
    # Two ready-made images compare by length. One does not compare with an ELF file's flash.
    if space == "ram" or base.sections or head.sections:
        case.require_elf(rule, head)
        case.require_elf(rule, base)
    sizes = total_of(base, space), total_of(head, space)
    what = space if head.sections else "the image"
    yield blamed(growth(case, rule, what, sizes, amount, space, rule), case, space)


def zero_delta(case: Case) -> Iterator[Verdict]:
    if case.budget.zero_delta is None:
        return
    base = case.base_for("zero_delta")
    for side in filter(None, (case.head, base)):
        case.require_elf("zero_delta", side)
    proof = case.proof
    if proof is None:
        yield not_compared("zero_delta")
        return
    crates = summed((row.crate, row.head - row.base) for row in proof.residue)
    symbols = summed((row.name, row.head - row.base) for row in proof.residue)
    yield Verdict(
        rule="zero_delta",
        ok=proof.ok,
        subject=proof.level,
        limit=0,
        value=proof.flash.delta,
        excess=0 if proof.ok else abs(proof.flash.delta),
        message=f"{'proved' if proof.ok else 'not proved'} at the {proof.level} level. "
        f"{proof.summary}",
        blame=largest(crates) + largest(symbols),
        grown=not proof.ok,
        account=proof.account[:1],
    )
