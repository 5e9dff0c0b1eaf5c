"""Whether the image fits, and with how much to spare."""

from collections.abc import Iterator

from msgspec.structs import replace

from sizer.budget.blame import blamed, largest
from sizer.budget.bounds import maximum, minimum
from sizer.budget.capacity import NOT_A_PARTITION
from sizer.budget.case import Case
from sizer.budget.regions import memory_name
from sizer.image.ledger.fillers import stated_sizings
from sizer.model.errors import SizerError
from sizer.model.ledger import Purpose, RegionUse
from sizer.model.sizes import exact
from sizer.model.snapshot import Medium, Placed
from sizer.model.verdict import Verdict


def capacity(case: Case) -> Iterator[Verdict]:
    room = case.room
    # Where the image fits, min_headroom says all that this would.
    if room and (room.headroom < 0 or case.budget.min_headroom is None):
        yield blamed(maximum("capacity", "the image", room.image, room.capacity), case, "flash")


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
        what = f"the headroom of {each.region}" if each.region else "headroom"
        verdict = minimum("min_headroom", what, each.headroom, budget.min_headroom, each.capacity)
        if each is room or not verdict.ok:
            yield blamed(replace(verdict, subject=each.region), case, "flash")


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
    yield from (_overrun(case, region) for region in ledger.overrun)
    for stray in ledger.strays:
        message = str(stray).removesuffix(".")
        yield Verdict(
            rule="memory", ok=False, subject=stray.section, excess=stray.bytes, message=message
        )
    if budget.memory and case.head.sections and not (ledger.overrun or ledger.strays):
        filled = [region for region in ledger.regions if region.occupied]
        shares = ", ".join(f"{r.name} {1 - r.free / r.length:.1%}" for r in filled)
        yield Verdict(rule="memory", ok=True, message=f"no region is overrun: {shares}")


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


def guesses(case: Case) -> Iterator[str]:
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
