"""Reports for the bot to read."""

from functools import cache

import msgspec

from sizer.analysis.diff import diff
from sizer.analysis.tally import ranked
from sizer.model.image import ImageOptions
from sizer.model.results import Change, DiffRow
from sizer.model.verdict import Check, ImageVerdict, Verdict
from sizer.model.view import View
from sizer.store.loading import Input
from sizer.workflows.executor import load_pair
from tests.paths import elf

MIB = 1 << 20


@cache
def real_diff(base, head):
    sides = (Input(elf(name), ImageOptions()) for name in (base, head))
    return diff(*load_pair(*sides), View(("crate", "symbol")))


def image(name="c6", base="c6-base", head="c6-leak", **fields):
    found = fields.get("diff") or real_diff(base, head)
    capacity = fields.get("capacity", MIB)
    defaults = {
        "image": found.image.head,
        "capacity": capacity,
        "headroom": capacity and capacity - found.image.head,
        "flash": found.flash.head,
        "ram": found.ram.head,
        "step": found.head.packing.step,
        "page_size": found.head.packing.page_size,
        "rules": (),
        "diff": found,
    }
    return ImageVerdict(name=name, **{**defaults, **fields})


def unchanged(name="c6", **fields):
    return image(name, "c6-base", "c6-base", **fields)


def broken(rule="max_growth", **fields):
    return Verdict(rule=rule, ok=False, **{"message": "Flash grew too much.", **fields})


def made_up_diff(crates, **fields):
    """`crates` maps each crate's name to its symbols' names and changes."""

    def row(name, delta, rows=()):
        return DiffRow(name, 10_000, 10_000 + delta, delta, ranked(rows))

    rows = ranked(
        row(crate, sum(symbols.values()), [row(*symbol) for symbol in symbols.items()])
        for crate, symbols in crates.items()
    )
    change = Change.between(500_000, 500_000 + sum(row.delta for row in rows))
    fields = {"account": (), "ram_account": (), **fields}
    return msgspec.structs.replace(
        real_diff("c6-base", "c6-leak"), rows=rows, flash=change, image=change, **fields
    )


def check(*images, **fields):
    ok = all(rule.ok or rule.warn for image in images for rule in image.rules)
    return Check(images=images, **{"ok": ok, **fields})


def save(path, report):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.encode(report))
    return path
