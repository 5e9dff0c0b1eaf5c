"""Lay out the settings that differ between two builds, and the way to a dependency."""

from collections.abc import Iterator, Sequence

from sizer.model.settings import BUILD_COMMAND, OFF, CrateStep, SettingChange
from sizer.model.text import counted
from sizer.render.document import (
    Block,
    Column,
    Heading,
    Line,
    Name,
    Paragraph,
    Part,
    Table,
    Toned,
    joined,
    shortened,
)

_MAX_SWITCHED = 6
_MAX_FOLLOWERS = 3
_MAX_NAME_LENGTH, _MAX_VALUE_LENGTH = 64, 32
_ABSENT = {"dependency": "none"}


def settings_blocks(changes: Sequence[SettingChange], top: int | None = None) -> list[Block]:
    """Each switched setting has a line, and under it those that followed. `top` 0 lists all."""
    if not changes:
        return []
    switched = [change for change in changes if not change.follows]
    listed = changes if top == 0 else switched[: top or _MAX_SWITCHED]
    columns = (Column("setting"), Column("change"), Column("where"))
    table = Table(columns, tuple(map(_line, listed)), titled=False)
    rest = switched[len(listed) :]
    followers = [] if top == 0 else [change for change in changes if change.follows]
    return [
        Heading("Settings"),
        table,
        *_summary(f"… {len(rest):,} more: ", rest),
        *_summary(f"{counted(len(followers), 'setting')} followed: ", followers),
    ]


def _line(change: SettingChange) -> Line:
    where: list[Part] = []
    if change.by:
        is_asked = change.head not in (None, OFF)
        asking = change.by[0] if change.by[0] == BUILD_COMMAND else _name(change.by[0])
        others = f" and {len(change.by) - 1:,} more" if change.by[1:] else ""
        where += (
            Toned("asked for by " if is_asked else "was asked for by ", "faint"),
            asking,
            others,
        )
    if change.at:
        where += (" (", _name(change.at), ")") if where else (_name(change.at),)
    return Line((_name(change.name), _values(change), tuple(where)))


def _summary(title: str, changes: Sequence[SettingChange]) -> Iterator[Block]:
    if changes:
        names = joined((_name(change.name),) for change in changes[:_MAX_FOLLOWERS])
        more = ", …" if changes[_MAX_FOLLOWERS:] else ""
        yield Paragraph((Toned(title, "faint"), *names, more), tight=True)


def setting_in_words(change: SettingChange) -> tuple[Part, ...]:
    """Such as "opt-level s → 3 (Cargo.toml:9)"."""
    where = (" (", _name(change.at), ")") if change.at else ()
    return _name(change.name), " ", _values(change), *where


def _values(change: SettingChange) -> str:
    absent = _ABSENT.get(change.kind, "unset")
    values = (absent if value is None else value or '""' for value in (change.base, change.head))
    return " → ".join(shortened(value, _MAX_VALUE_LENGTH) for value in values)


def _name(text: str) -> Name:
    return Name(shortened(text, _MAX_NAME_LENGTH))


def dependency_blocks(path: Sequence[CrateStep]) -> list[Block]:
    if not path:
        return []
    columns = (Column("crate"), Column("version"), Column("features"), Column("asked for"))
    lines = (
        Line(
            (
                (Toned("→ " if step.by else "", "faint"), Name(step.name)),
                step.version or "",
                Name(", ".join(step.features)),
                _brought_in(step),
            )
        )
        for step in path
    )
    return [Heading("Dependency path, and features"), Table(columns, tuple(lines), titled=False)]


def _brought_in(step: CrateStep) -> tuple[Part, ...]:
    feature = (Toned("by ", "faint"), Name(step.by), " ") if step.by and "/" in step.by else ()
    return *feature, Name(step.at or "")
