"""Lay out the PR comment, as fully as the forge's limit allows, and GitHub's annotations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import msgspec

from sizer.analysis.tally import cut
from sizer.model.account import AccountRow
from sizer.model.results import Diff, DiffRow
from sizer.model.review import Review, Reviewed, State
from sizer.model.sizes import exact, signed
from sizer.model.text import counted
from sizer.render.comment.sections import (
    acceptances,
    bounded,
    failures,
    finding_blocks,
    image_blocks,
    memory_blocks,
    moved_limits,
    name,
    name_list,
    page_blocks,
    page_warning,
    proofs,
    saving_blocks,
    sentence,
    warnings,
)
from sizer.render.comment.stack import stack_blocks
from sizer.render.document import Block, Document, Fold, Heading, Paragraph, Part, Toned, joined
from sizer.render.formats.markdown import draw_markdown
from sizer.render.formats.text import log_safe
from sizer.render.views.account import SPACE_WORDS, account_table, accounts_of, headline
from sizer.render.views.rows import change_table, for_reading, headings
from sizer.render.views.settings import setting_in_words, settings_blocks

# GitHub's limit in characters, taken as bytes to be safe. GitLab's is higher.
MAX_COMMENT = 65_536

_MAX_NAMES = 3
_UNFOLDED_ROWS = 10
_UNFOLDED_CHANGES = 6
_MAX_COMMAND_LENGTH = 1000

MAX_ANNOTATIONS = 10  # GitHub shows no more from one step

_IN_MESSAGE = str.maketrans({"%": "%25"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


@dataclass(frozen=True)
class _Limits:
    """How many of each kind of thing are shown. The first figures are more than ever fit."""

    crates: int = 8
    symbols: int = 4  # of each crate
    reasons: int = 9  # lines of the account
    changes: int = 200  # images whose change is explained
    entries: int = 400  # of each list
    images: int = 600


@dataclass(frozen=True)
class _ImageChange:
    image: str
    diff: Diff
    rows: tuple[DiffRow, ...]


def draw_comment(review: Review, limit: int = MAX_COMMENT, commit: str | None = None) -> str:
    """`commit` is the pull request's head, which CI may have merged before it built."""
    if review.uneventful:
        return draw_markdown(Document("", (Paragraph(_one_line(review, commit)),)))
    images = sorted(review.images, key=_urgency)
    review = replace(review, images=tuple(images))
    changes = [
        _ImageChange(entry.image.name, diff, for_reading(diff.rows, 2, None))
        for entry in sorted(images, key=lambda entry: -abs(entry.growth))
        if (diff := entry.image.diff) and (diff.rows or diff.ram_account)
    ]
    for detail in _details():
        text = draw_markdown(_document(review, changes, detail, commit))
        if len(text.encode()) <= limit:
            return text
    return draw_markdown(Document("", (Paragraph(_verdict(review)),)))


def _urgency(entry: Reviewed) -> tuple[int, bool, bool, int]:
    return (
        get_args(State).index(entry.state),
        not entry.over,
        not page_warning(entry),
        -abs(entry.growth),
    )


def _details() -> Iterator[_Limits]:
    """Small symbols go first, then small crates and small changes, and failures and images last."""
    detail = _Limits()
    yield detail
    for crates, symbols, reasons in ((5, 3, 6), (4, 2, 4), (3, 1, 3), (3, 0, 2)):
        yield (detail := replace(detail, crates=crates, symbols=symbols, reasons=reasons))
    while detail.changes > 5:
        yield (detail := replace(detail, changes=detail.changes * 2 // 3))
    while detail.images > 1:
        images = detail.images * 3 // 4
        entries = max(detail.entries // 2, min(images, 10))
        changes = min(detail.changes, images)
        yield (detail := replace(detail, changes=changes, entries=entries, images=images))


def _document(
    review: Review, changes: Sequence[_ImageChange], detail: _Limits, commit: str | None
) -> Document:
    blocks = (
        Paragraph(_verdict(review)),
        Paragraph(_largest_change(changes)),
        *image_blocks(review.images, detail.images),
        *page_blocks(review.images, detail.entries),
        Paragraph(_missing(review, min(detail.entries, 50))),
        *finding_blocks("Failures", failures(review.images), detail.entries),
        *finding_blocks("Limits that this change moves", moved_limits(review), detail.entries),
        *finding_blocks("Warnings", warnings(review.images), detail.entries),
        *finding_blocks("Accepted growth", acceptances(review.images), detail.entries),
        *finding_blocks("Proofs", proofs(review.images), detail.entries),
        *stack_blocks(review.images, detail.changes),
        *_change_blocks(changes, detail),
        *saving_blocks(review.images, detail.changes),
        *memory_blocks(review.images, detail.entries),
        *_footer(review, min(detail.entries, 50), commit),
    )
    return Document("", blocks)


def _verdict(review: Review) -> tuple[Part, ...]:
    failed, warned = review.having("failed"), review.having("warned")
    unknown = review.unchecked
    if failed:
        over = [entry for entry in failed if entry.over]
        title = "❌ Does not fit" if over else "❌ Over budget"
        parts = [*_names(over or failed), _others(len(failed) - len(over) if over else 0), "."]
    elif review.incomplete:
        title, parts = "❌ Size check incomplete", []
    elif warned:
        title, parts = "⚠️ Size check passed with warnings", [*_names(warned), "."]
    else:
        title, parts = "✅ Size check passed", [f"{_all_fit(review)}."]
    sentences = [parts] if parts else []
    if review.limits_moved:
        sentences.append(["This change moves limits."])
    if unknown:
        sentences.append([f"{counted(unknown, 'image')} could not be checked."])
    if review.stopped or not (review.images or review.missing):
        sentences.append(["A check stopped without a result."])
    return Toned(f"{title}:", "strong"), " ", *joined(sentences, " ")


def _names(images: Sequence[Reviewed]) -> tuple[Part, ...]:
    return name_list([entry.image.name for entry in images], _MAX_NAMES)


def _others(count: int) -> str:
    return f"; {counted(count, 'other image')} over budget" if count else ""


def _all_fit(review: Review) -> str:
    """An image with no capacity has broken no rule, which is not to say that it fits."""
    total = len(review.images)
    if any(entry.headroom is None for entry in review.images):
        return f"no rule is broken in {counted(total, 'image')}"
    return {1: "the image fits", 2: "both images fit"}.get(total, f"all {total:,} images fit")


def _one_line(review: Review, commit: str | None) -> tuple[Part, ...]:
    images = review.images
    subject = _names(images) if len(images) <= _MAX_NAMES else (counted(len(images), "image"),)
    parts: list[Part] = [Toned("✅ No size change", "strong"), " in ", *subject, "."]
    if rooms := [entry.headroom for entry in images if entry.headroom is not None]:
        parts.append(f" {'Least headroom' if len(rooms) > 1 else 'Headroom'}: {exact(min(rooms))}.")
    if proved := proofs(images):
        parts += (
            " Zero delta proved for ",
            *name_list([one.image for one in proved], _MAX_NAMES),
            ".",
        )
    if near := sorted(filter(page_warning, images), key=lambda entry: entry.image.step or 0):
        parts += (" ⚠️ ", name(near[0].image.name), f": {page_warning(near[0])}")
        parts += ("; also near one: ", *_names(near[1:]), ".") if near[1:] else (".",)
    return *parts, " ", *_commits(review, commit)


def _largest_change(changes: Sequence[_ImageChange]) -> tuple[Part, ...]:
    """The largest change and its reason, for those who read no further."""
    if not changes:
        return ()
    change = changes[0]
    space, total, account = _leading(change)
    if not total:
        return ()
    verb = "grew" if total > 0 else "shrank"
    if len(changes) > 1:
        verb += " most,"
    parts: list[Part] = [name(change.image), f" {verb} by {exact(abs(total))} of {space}"]
    if space == SPACE_WORDS[change.diff.space] and change.diff.rows:
        top = max(change.diff.rows, key=lambda row: 0 if row.more else row.delta * total)
        parts += () if top.more else (": ", name(top.name), f" {signed(top.delta)}")
    if switched := [each for each in change.diff.settings if not each.follows]:
        others = f" and {len(switched) - 1:,} more" if switched[1:] else ""
        parts += (". Settings differ: ", *setting_in_words(switched[0]), others)
    reason = max(account, key=lambda row: 0 if row.more else row.bytes * total, default=None)
    if reason and not reason.more and abs(reason.bytes) * 4 >= abs(total):
        parts += (". The main reason is ", *bounded(headline(reason)))
    return *parts, "."


def _leading(change: _ImageChange) -> tuple[str, int, Sequence[AccountRow]]:
    """The space that moved most, its change and its account."""
    for space, rows in accounts_of(change.diff):
        return SPACE_WORDS[space], sum(row.bytes for row in rows), rows
    return SPACE_WORDS[change.diff.space], _total(change), ()


def _total(change: _ImageChange) -> int:
    return sum(row.delta for row in change.rows)


def _missing(review: Review, limit: int) -> tuple[Part, ...]:
    if not review.missing:
        return ()
    return Toned("❌ Missing:", "strong"), " no report for ", *name_list(review.missing, limit), "."


def _change_blocks(changes: Sequence[_ImageChange], detail: _Limits) -> list[Block]:
    if not changes:
        return []
    blocks: list[Block] = []
    for change in changes[: detail.changes]:
        blocks += _explained(change, detail, alone=len(changes) == 1)
    if rest := changes[detail.changes :]:
        together = signed(sum(map(_total, rest)))
        blocks.append(Paragraph((f"… {counted(len(rest), 'more image')}, together {together}",)))
    if len(blocks) > _UNFOLDED_CHANGES + 2 and len(changes) > 1:
        summary = (counted(len(changes) - _UNFOLDED_CHANGES, "smaller change"),)
        blocks[_UNFOLDED_CHANGES:] = [Fold(summary, tuple(blocks[_UNFOLDED_CHANGES:]))]
    return [Heading("What changed"), *blocks]


def _explained(change: _ImageChange, detail: _Limits, alone: bool) -> list[Block]:
    rows = _trimmed(change.rows, detail)
    words = headings(change.diff.by[:2], change.diff.base, change.diff.head)
    table = change_table(rows, [sentence(word, 12) for word in words])
    blocks: list[Block] = []
    if settings := settings_blocks(change.diff.settings):
        blocks += (Paragraph(("Settings that differ:",)), *settings[1:])
    for space, account in accounts_of(change.diff):
        blocks.append(Paragraph((f"Why {SPACE_WORDS[space]} changed:",)))
        blocks.append(account_table(account, None, detail.reasons))
    space_word, total, _ = _leading(change)
    summary = (name(change.image), f" {signed(total)} of {space_word}")
    owners = [table] if rows else []
    if alone and len(table.lines) <= _UNFOLDED_ROWS:
        return [Paragraph(summary), *blocks, *owners]
    shares = joined(
        (name(row.name, 40), f" {signed(row.delta)}") for row in rows[:2] if not row.more
    )
    if alone and blocks:
        return [Paragraph(summary), *blocks, Fold(("By owner: ", *shares), (table,))]
    return [Fold((*summary, ": " if shares else "", *shares), (*blocks, *owners))]


def _trimmed(rows: Sequence[DiffRow], detail: _Limits) -> list[DiffRow]:
    def short(row: DiffRow, inner: Sequence[DiffRow] = ()) -> DiffRow:
        shown = name(row.label or row.name).text
        return msgspec.structs.replace(row, name=shown, label=None, rows=tuple(inner))

    return [
        short(crate, [short(row) for row in crate.rows] if detail.symbols else ())
        for crate in cut(rows, lambda depth: max(detail.symbols, 1) if depth else detail.crates)
    ]


def _footer(review: Review, limit: int, commit: str | None) -> Iterator[Block]:
    notes = _notes(review)
    lines = [Paragraph(parts, depth=1) for parts in notes[:limit]]
    if len(notes) > limit:
        lines.append(Paragraph((f"… {len(notes) - limit:,} more",), depth=1))
    if len(notes) > _MAX_NAMES:
        yield Fold((counted(len(notes), "note"),), tuple(lines))
    elif notes:
        yield Heading("Notes")
        yield from lines
    commits = _commits(review, commit)
    commands = name_list(review.commands, min(limit, _MAX_NAMES), _MAX_COMMAND_LENGTH)
    yield Paragraph((*commits, " Reproduce with ", *commands) if commands else commits)


def _notes(review: Review) -> list[tuple[Part, ...]]:
    """A note that several images share is given once."""
    subjects: dict[str, dict[str, None]] = {note: {} for note in review.notes}
    for entry in review.images:
        image = entry.image
        for note in (*image.notes, *(image.diff.notes if image.diff else ())):
            subjects.setdefault(note, {})[image.name] = None
    return [
        (*name_list(list(names), _MAX_NAMES), ": " if names else "", sentence(note))
        for note, names in subjects.items()
    ]


def _commits(review: Review, commit: str | None) -> tuple[Part, ...]:
    head = review.head_commit or commit
    parts: list[Part] = []
    if review.base_commits:
        parts += ("Base ", *name_list(list(map(_short, review.base_commits)), _MAX_NAMES))
    if head:
        parts += (", head " if parts else "Head ", name(_short(head)))
    if head and commit and not head.startswith(commit):
        parts += (" (built for ", name(_short(commit)), ")")
    return (*parts, ".") if parts else ()


def _short(commit: str) -> str:
    return commit[:12] if len(commit) in (40, 64) else commit


def draw_annotations(review: Review) -> list[str]:
    found = list(_annotations(review))
    if len(found) > MAX_ANNOTATIONS:
        rest = found[MAX_ANNOTATIONS - 1 :]
        found[MAX_ANNOTATIONS - 1 :] = [(rest[0][0], "sizer", f"{len(rest):,} more in the summary")]
    return [
        f"::{level} title={_annotation_text(title).translate(_IN_PROPERTY)}::"
        + _annotation_text(message).translate(_IN_MESSAGE)
        for level, title, message in found
    ]


def _annotation_text(text: str) -> str:
    return log_safe(sentence(text))


def _annotations(review: Review) -> Iterator[tuple[str, str, str]]:
    if review.stopped:
        yield "error", "sizer", "A check stopped without a result."
    if review.missing:
        yield "error", "sizer", f"No report for {', '.join(review.missing)}."
    for level, findings in (("error", failures), ("warning", warnings)):
        for finding in findings(review.images):
            rule = f", {finding.rule.rule}" if finding.rule else ""
            yield level, f"sizer: {finding.image}{rule}", finding.text
    for entry in review.images:
        if warning := page_warning(entry):
            yield "warning", f"sizer: {entry.image.name}", warning
