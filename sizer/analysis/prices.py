"""What one build option costs, from the builds with it and without it."""

from collections.abc import Iterable

from msgspec.structs import replace

from sizer.analysis.diff import changed_rows
from sizer.analysis.matching import match
from sizer.analysis.proof import prove
from sizer.analysis.report import describe
from sizer.model.results import Baseline, Price, Proof
from sizer.model.snapshot import Snapshot
from sizer.model.view import View


def baseline_of(package: str, snapshot: Snapshot, command: str) -> Baseline:
    return Baseline(
        package=package,
        build=describe(snapshot),
        flash=snapshot.flash,
        ram=snapshot.ram,
        image=snapshot.image.length,
        command=command,
    )


def priced(price: Price, without: Snapshot, having: Snapshot) -> Price:
    """`price`, with its figures filled in."""
    proof = prove(without, having, "bytes")
    return replace(
        price,
        flash=proof.flash,
        ram=proof.ram,
        image=proof.image,
        rows=changed_rows(match(without, having), View(("crate",))),
        unchanged=proof.ok or _only_reordered(proof, without, having),
        summary=proof.summary,
    )


def largest_first(prices: Iterable[Price]) -> tuple[Price, ...]:
    return tuple(sorted(prices, key=_order))


def _only_reordered(proof: Proof, base: Snapshot, head: Snapshot) -> bool:
    """Cargo hashes features into symbol names, so even an unused one can reorder functions."""
    before, after = (
        [(p.header.address, p.header.load_address, p.header.size) for p in side.sections]
        for side in (base, head)
    )
    return before == after and {row.change for row in proof.residue} == {"addresses"}


def _order(price: Price) -> tuple[bool, int, int, str]:
    flash, ram = (change.delta if change else 0 for change in (price.flash, price.ram))
    return price.error is not None, -flash, -ram, price.name
