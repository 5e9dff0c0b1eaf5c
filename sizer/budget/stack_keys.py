"""The budget's tables for the stack: `stack`, and the entries of `never_reach`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from sizer.budget.values import (
    FLAG,
    SIZE,
    TEXT,
    KeyPath,
    ValueType,
    key,
    list_of,
    record_of,
    require_known,
    table_of,
    wrong_type,
)
from sizer.model.stack import Barrier, StackSettings

MAX_TIMES = 10_000


def _count(least: int) -> ValueType:
    def read(value: object, place: KeyPath) -> int:
        if type(value) is not int or not least <= value <= MAX_TIMES:
            raise wrong_type(value, place, f"a whole number from {least} to {MAX_TIMES:,}")
        return value

    return ValueType(read, {"type": "integer", "minimum": least, "maximum": MAX_TIMES})


@dataclass(frozen=True, kw_only=True)
class _StackTable:
    size: int | None = key(SIZE, "The main stack's size, where the ELF file does not tell it.")
    nesting: int | None = key(_count(0), "How many interrupt handlers can be active at once.")
    recursion: Mapping[str, int] | None = key(
        table_of(_count(1)),
        "How many times a function can be on the stack at once. Also formatting and pointers.",
    )
    calls: Mapping[str, tuple[str, ...]] | None = key(
        table_of(list_of(TEXT)), "The functions that a function can call through pointers."
    )
    cost: Mapping[str, int] | None = key(
        table_of(SIZE), "The most stack that a function takes with all it calls. Also rom."
    )
    frame: Mapping[str, int] | None = key(
        table_of(SIZE), "The most that a function's own frame takes, as with alloca."
    )
    threads: Mapping[str, int] | None = key(
        table_of(SIZE), "Threads that are not found, each with its stack's size; {} if none is."
    )
    interrupts: tuple[str, ...] | None = key(
        list_of(TEXT), "Interrupt handlers that are installed at run time; [] if none is."
    )
    uncalled: tuple[str, ...] | None = key(
        list_of(TEXT), "Functions whose address is taken, and that no further call leads to."
    )


_TABLE = record_of(_StackTable)


def _stated(record: Any) -> dict[str, Any]:
    values = {each.name: getattr(record, each.name) for each in fields(record)}
    return {name: value for name, value in values.items() if value is not None}


STACK = ValueType(
    lambda value, place: StackSettings(**_stated(_TABLE.read(value, place))), _TABLE.schema
)


def with_defaults(own: StackSettings, defaults: StackSettings) -> StackSettings:
    """An image's tables and lists add to those of [defaults]."""
    merged = _stated(defaults)
    for name, value in _stated(own).items():
        if isinstance(value, Mapping):
            merged[name] = {**merged.get(name, {}), **value}
        else:
            merged[name] = merged.get(name, ()) + value if isinstance(value, tuple) else value
    return StackSettings(**merged)


# `from` and `except` cannot be the names of fields.
_PLACES = list_of(TEXT)
_BARRIER_KEYS = {
    "from": (_PLACES, "Where the code starts: sections, regions, names or interrupts."),
    "to": (_PLACES, "What it must not call or read: sections, regions, names or rom."),
    "except": (_PLACES, "What may be reached, and is not followed further."),
    "new_only": (FLAG, "Fail only on what the base does not reach too."),
}


def _barrier(value: object, place: KeyPath) -> Barrier:
    table = require_known(value, _BARRIER_KEYS, place)
    read = {n: _BARRIER_KEYS[n][0].read(entry, place.at(n)) for n, entry in table.items()}
    for name in ("from", "to"):
        if not read.get(name):
            raise place.error(f"has no {name}", f"Add {name}: {_BARRIER_KEYS[name][1]}")
    return Barrier(read["from"], read["to"], read.get("except", ()), read.get("new_only", False))


BARRIER = ValueType(
    _barrier,
    {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            name: {"description": description, **kind.schema}
            for name, (kind, description) in _BARRIER_KEYS.items()
        },
        "required": ["from", "to"],
    },
)
