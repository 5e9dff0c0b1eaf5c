"""Hold sizer's depths and calls against what ran."""

import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from scripts.stack.corpus import Truth, truth_of
from scripts.stack.trace import Call, functions_of
from sizer.analysis.stack import analyse_stack
from sizer.api.builds import measured
from sizer.api.stack import StackSettings
from sizer.model.calls import ChoiceKind
from sizer.model.snapshot import Snapshot
from sizer.model.stack import Stack

# A struct, an enum in it and a number: the deepest value that the programs print.
_FORMATTING = StackSettings(recursion={"formatting": 3})


class Edges(NamedTuple):
    """The calls that ran and are not in the graph, as `caller -> callee`."""

    missing: list[str]
    excused: list[str]  # sizer says that it does not know what the caller calls


class Verdict(NamedTuple):
    name: str
    truth: Truth
    depth: int  # without interrupts, unless the run had some
    complete: bool
    too_low: bool
    holes: set[str]
    edges: Edges
    frames: Counter


def judge(elf: Path) -> Verdict:
    truth, snapshot = truth_of(elf), measured(elf, calls=True)
    stack = analyse_stack(snapshot, _FORMATTING if truth.formats else StackSettings(), ())
    bound = stack if truth.interrupts else stack.start
    return Verdict(
        name=elf.stem,
        truth=truth,
        depth=bound.depth,
        complete=stack.complete,
        too_low=(stack.complete or bound.complete) and bound.depth < truth.depth,
        holes={hole.kind for hole in stack.holes},
        edges=check_edges(elf, snapshot, truth.calls),
        frames=compare_frames(stack, truth.frames),
    )


def compare_frames(stack: Stack, reported: dict[int, int]) -> Counter:
    tally = Counter()
    for frame in stack.frames:
        if frame.complete and (size := reported.get(frame.address)) is not None:
            tally[
                "equal" if frame.bytes == size else "over" if frame.bytes > size else "under"
            ] += 1
    return tally


def check_edges(elf: Path, snapshot: Snapshot, ran: Iterable[Call]) -> Edges:
    calls = snapshot.calls
    items = [snapshot.items[index] for index in calls.items]
    sizes = {item.address: item.size for item in items}
    starts = sorted(sizes)

    def function_at(address: int) -> int | None:
        start = starts[bisect_right(starts, address) - 1]
        return start if start <= address < start + sizes[start] else None

    # A function may have several nodes, so it goes by its address.
    callees = defaultdict(set)
    unsure = {items[doubt.function].address for doubt in calls.doubts}
    for caller, callee in zip(calls.callers, calls.callees, strict=True):
        address, nodes = items[caller].address, [callee]
        if callee >= calls.first_choice:
            choice = calls.choices[callee - calls.first_choice]
            nodes = choice.members
            if choice.kind == ChoiceKind.UNKNOWN:
                unsure.add(address)
        callees[address].update(items[node].address for node in nodes if node < len(items))

    names = {function.address: function.name for function in functions_of(elf)}
    missing, excused = set(), set()
    for call in ran:
        caller, holder, callee = map(function_at, call)
        # Glue, and code that the caller jumped into, may count with the caller or on their own.
        callers = {caller} | ({holder} & callees[caller])
        # A library's function may have a second entry, which is no call if it is jumped to.
        within = callee is not None and callee == holder and call.callee != callee
        if not within and not any(callee in callees[each] for each in callers):
            found = excused if callers & unsure else missing
            found.add(f"{names.get(call.caller, hex(call.caller))} -> {names[call.callee]}")
    return Edges(sorted(missing), sorted(excused))


def report(verdicts: list[Verdict]) -> None:
    for verdict in verdicts:
        _print_build(verdict)
    _print_ways([v for v in verdicts if not v.truth.unbounded])
    print(f"\n{'builds':24}{'count':>6}{'complete':>16}  depth / emulated, where complete")
    bounded = [v for v in verdicts if not v.truth.unbounded and not v.truth.formats]
    _print_group("without recursion", bounded)
    for language in ("c", "cpp", "rs"):
        _print_group(f"  {language}", [v for v in bounded if _language(v) == language])
    _print_group("  with -g", [v for v in bounded if "-g" in v.truth.recipe.flags.split()])
    _print_group(
        "with core::fmt", [v for v in verdicts if v.truth.formats and not v.truth.unbounded]
    )
    _print_group("with recursion or alloca", [v for v in verdicts if v.truth.unbounded])

    print(f"\nbuilds: {len(verdicts)}")
    print(f"complete depths that are too low: {sum(v.too_low for v in verdicts)}")
    print(f"calls that ran: {sum(len(v.truth.calls) for v in verdicts)}")
    for title, found in (
        ("missing from the graph", [v.edges.missing for v in verdicts]),
        ("missing, but from a function with a hole", [v.edges.excused for v in verdicts]),
    ):
        print(f"  {title}: {sum(map(len, found))} in {sum(map(bool, found))} builds")
    frames = sum((v.frames for v in verdicts), Counter())
    print(f"frames against the compiler's: {_tally(frames)}")


def _print_build(verdict: Verdict) -> None:
    truth, faults = verdict.truth, []
    if verdict.too_low:
        faults.append(f"TOO LOW  {verdict.depth:,} B, and {truth.depth:,} B were used")
    if missing := verdict.edges.missing:
        more = f", and {len(missing) - 3} more" if len(missing) > 3 else ""
        faults.append(f"MISSING  {', '.join(missing[:3])}{more}")
    if not verdict.complete and not truth.unbounded:
        faults.append(f"HOLES    {' '.join(sorted(verdict.holes))}")
    elif verdict.complete and verdict.depth > 1.5 * truth.depth:
        faults.append(f"LOOSE    {verdict.depth:,} B, and {truth.depth:,} B were used")
    recipe = truth.recipe
    how = f"{recipe.flags} {recipe.linker} {recipe.link_flags} at {recipe.flash:#x}"
    for fault in faults:
        print(f"{verdict.name:26}{fault}  [{' '.join(truth.ways)}]  {' '.join(how.split())}")


def _print_ways(verdicts: list[Verdict]) -> None:
    """A build counts for each way that it mixes. The least complete way comes first."""
    by_way = defaultdict(list)
    for verdict in verdicts:
        for way in verdict.truth.ways:
            by_way[f"{_language(verdict)} {way}"].append(verdict)
    shares = {way: statistics.mean(v.complete for v in each) for way, each in by_way.items()}
    print(f"\n{'way':24}{'count':>6}{'complete':>10}  builds with each kind of hole")
    for way in sorted(by_way, key=lambda way: (shares[way], way)):
        holes = Counter(kind for verdict in by_way[way] for kind in verdict.holes)
        if holes:
            print(f"{way:24}{len(by_way[way]):6}{shares[way]:10.0%}  {_tally(holes)}")


def _print_group(title: str, verdicts: list[Verdict]) -> None:
    ratios = [v.depth / v.truth.depth for v in verdicts if v.complete]
    line = f"{title:24}{len(verdicts):6}{len(ratios):8}"
    if ratios:
        line += f"{len(ratios) / len(verdicts):8.1%}  median {statistics.median(ratios):.2f}"
        line += f", from {min(ratios):.2f} to {max(ratios):.2f}"
    print(line)


def _language(verdict: Verdict) -> str:
    return verdict.name.split("-")[1]


def _tally(counts: Counter) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
