"""Whether the image fits, and with how much to spare."""

from collections.abc import Iterator

from msgspec.structs import replace

from sizer.budget.blame import blamed, largest
from sizer.budget.bounds import maximum, minimum
from sizer.budget.capacity import NOT_A_PARTITION, memory_name
from sizer.budget.case import Case
from sizer.budget.regions import Use, region_uses
from sizer.model.errors import SizerError
from sizer.model.sizes import exact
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
    verdict = minimum("min_headroom", "headroom", room.headroom, budget.min_headroom, room.capacity)
    yield blamed(verdict, case, "flash")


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
    if not (case.budget.memory and case.head.sections):
        return
    uses = [use for use in region_uses(case.head, case.head.regions) if use.extents]
    if not uses:
        raise SizerError(
            f"no section of {case.head.name} is in a region of {memory_name(case.budget)}",
            f"Set memory to the script that it was linked with, {case.budget.where}.",
        )
    overrun = [use for use in uses if use.overrun]
    yield from (_overrun(case, use) for use in overrun)
    if not overrun:
        shares = ", ".join(f"{u.region.name} {u.used / u.region.length:.1%}" for u in uses)
        yield Verdict(rule="memory", ok=True, message=f"no region is overrun: {shares}")


def _overrun(case: Case, use: Use) -> Verdict:
    region = use.region
    verdict = Verdict(
        rule="memory",
        ok=False,
        subject=region.name,
        limit=region.length,
        value=region.length + use.overrun,
        excess=use.overrun,
        message=f"region {region.name} of {exact(region.length)} is overrun by "
        f"{exact(use.overrun)}",
    )
    verdict = blamed(verdict, case, use.space)
    sections = largest({e.placed.header.name: e.placed.header.size for e in use.extents})
    return verdict if verdict.grown else replace(verdict, blame=sections + verdict.blame)
