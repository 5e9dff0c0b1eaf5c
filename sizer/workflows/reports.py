"""Read the gate's reports, which a stranger's build may have written, and merge them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from sizer.files import read_text
from sizer.model.account import AccountRow, Reason, Through
from sizer.model.errors import SizerError
from sizer.model.results import SCHEMA, DiffRow
from sizer.model.review import Review, reviewed
from sizer.model.verdict import Check, ImageVerdict

MAX_REPORT = 64 << 20
MAX_TOGETHER = 128 << 20
MAX_REPORTS = 1000
MAX_IMAGES = 2000  # checked or expected, in all reports together
MAX_RULES = 50_000  # likewise
MAX_NESTING = 24
MAX_NUMBER = 1 << 63

_MAKE_ONE = "Make it with `sizer check --format json -o FILE`."


class _ReportHeader(msgspec.Struct):
    schema: int


class _Cause(msgspec.Struct, rename={"source": "from", "target": "to"}):
    """A new reference. The first reports have these in place of an account."""

    source: str
    target: str
    together: int  # the bytes that all new references to the target keep linked


class _Causes(msgspec.Struct):
    causes: tuple[_Cause, ...] = ()
    account: object = None


class _ImageCauses(msgspec.Struct):
    rules: tuple[_Causes, ...]
    diff: _Causes | None = None


class _CheckCauses(msgspec.Struct):
    images: tuple[_ImageCauses, ...]


def read_review(paths: Sequence[Path], expected: Sequence[str] = ()) -> Review:
    """A folder stands for the .json files under it. `expected` replaces the reports' lists."""
    reports: dict[Path, Check] = {}
    size = images = rules = 0
    names: set[str] = set()
    for path in _files(paths):
        text = read_text(path, MAX_REPORT)
        size += len(text)
        _within(path, size, MAX_TOGETHER, "characters")
        reports[path] = check = _parse(path, text)
        images += len(check.images)
        rules += sum(len(image.rules) for image in check.images)
        names.update(check.expected)
        _within(path, max(images, len(names)), MAX_IMAGES, "images")
        _within(path, rules, MAX_RULES, "rules")
    return merge(reports, expected)


def _files(paths: Sequence[Path]) -> list[Path]:
    files: dict[Path, None] = {}
    for path in paths:
        found = [path]
        if path.is_dir():
            inside = (file for file in path.rglob("*.json") if file.is_file())
            found = sorted(islice(inside, MAX_REPORTS + 1))
        if not found:
            raise SizerError(f"{path} holds no .json report", _MAKE_ONE)
        files.update(dict.fromkeys(found))
        _within(path, len(files), MAX_REPORTS, "files")
    return list(files)


def _within(path: Path, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise SizerError(
            f"{path} takes the reports past {limit:,} {unit}, the limit for one comment",
            "Shorten them with `sizer check --top 100`, or post some under another --key.",
        )


def _parse(path: Path, text: str) -> Check:
    try:
        schema = msgspec.json.decode(text, type=_ReportHeader).schema
        if schema > SCHEMA:
            raise SizerError(
                f"{path} has a newer schema than {SCHEMA}, which this sizer reads",
                "Comment with the version of sizer that ran the check.",
            )
        check = msgspec.json.decode(text, type=Check)
        if any(image.diff and image.diff.rows and not image.diff.account for image in check.images):
            old = msgspec.json.decode(text, type=_CheckCauses).images
            check = replace(check, images=tuple(map(_with_account, check.images, old)))
        _check_values(check, 0)
        for image in check.images:
            if image.diff:
                total = image.diff.flash if image.diff.space == "flash" else image.diff.ram
                _check_sums(image.diff.rows, total.delta)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
        raise SizerError(f"{path} is not a report of `sizer check`: {cause}", _MAKE_ONE) from None
    return check


def _with_account(image: ImageVerdict, old: _ImageCauses) -> ImageVerdict:
    if not (image.diff and old.diff and old.diff.account is None):
        return image
    account = _pulled_in(old.diff.causes)
    total = image.diff.flash if image.diff.space == "flash" else image.diff.ram
    if rest := total.delta - sum(row.bytes for row in account):
        account += (AccountRow(Reason.UNEXPLAINED, "other changes", rest),)
    rules = (
        replace(rule, account=_pulled_in(each.causes))
        for rule, each in zip(image.rules, old.rules, strict=True)
    )
    return replace(image, diff=replace(image.diff, account=account), rules=tuple(rules))


def _pulled_in(causes: Sequence[_Cause]) -> tuple[AccountRow, ...]:
    by_target = {cause.target: cause for cause in reversed(causes)}
    return tuple(
        AccountRow(Reason.PULLED_IN, c.target, c.together, (Through(c.source, c.target, None),))
        for c in sorted(by_target.values(), key=lambda cause: -cause.together)
    )


def _check_values(record: msgspec.Struct | tuple[object, ...], depth: int) -> None:
    if depth > MAX_NESTING:
        raise RecursionError
    for value in record if isinstance(record, tuple) else astuple(record):
        if isinstance(value, int):
            if abs(value) > MAX_NUMBER:
                raise ValueError("a number in it is too large to be a size")
        elif value and isinstance(value, tuple | msgspec.Struct):
            _check_values(value, depth + 1)


def _check_sums(rows: Sequence[DiffRow], total: int) -> None:
    if rows and sum(row.delta for row in rows) != total:
        raise ValueError("its rows do not add up to their total")
    for row in rows:
        _check_sums(row.rows, row.delta)


def merge(reports: dict[Path, Check], expected: Sequence[str] = ()) -> Review:
    checks = reports.values()
    present = {image.name for check in checks for image in check.images}
    wanted = _distinct(expected or (name for check in checks for name in check.expected))
    return Review(
        images=tuple(map(reviewed, _images(reports))),
        missing=tuple(name for name in wanted if name not in present),
        stopped=any(map(_stopped, checks)),
        head_commit=_head(reports),
        head_parents=next((check.head_parents for check in checks if check.head_commit), ()),
        base_commits=_distinct(check.base_commit for check in checks),
        commands=_distinct(check.command for check in checks),
        notes=_distinct(note for check in checks for note in check.notes),
        removed_images=_distinct(name for check in checks for name in check.removed_images),
    )


def _distinct(texts: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))


def _stopped(check: Check) -> bool:
    states = {reviewed(image).state for image in check.images}
    return not check.ok and not states & {"failed", "unchecked"}


def _head(reports: dict[Path, Check]) -> str | None:
    heads = {check.head_commit: path for path, check in reports.items() if check.head_commit}
    if len(heads) > 1:
        (one, path), (other, other_path), *_ = heads.items()
        raise SizerError(
            f"{path} and {other_path} are of different commits, {one[:12]} and {other[:12]}",
            "Give the reports of one run, and remove those that an earlier run left.",
        )
    return next(iter(heads), None)


def _images(reports: dict[Path, Check]) -> list[ImageVerdict]:
    """A repeat counts once. Different results under one name all stay, so none hides a failure."""
    by_name: dict[str, dict[bytes, tuple[Path, ImageVerdict]]] = defaultdict(dict)
    for path, check in reports.items():
        for image in check.images:
            by_name[image.name].setdefault(msgspec.json.encode(image), (path, image))
    images = []
    for name, results in by_name.items():
        by_file = len({path.name for path, _ in results.values()}) == len(results)
        for path, image in results.values():
            label = f"{name} ({path.stem if by_file else path.parent.name or path.stem})"
            images.append(replace(image, name=label) if len(results) > 1 else image)
    return images
