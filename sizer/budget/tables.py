"""Tables with fixed keys. One dataclass gives a table's reader and its JSON Schema."""

from collections.abc import Collection
from dataclasses import MISSING, Field, field, fields
from typing import Any

from sizer.budget.values import Kind, Place, wrong_type
from sizer.model.suggestions import did_you_mean


def key(kind: Kind, description: str, default: object = None, *, adds: bool = False) -> Any:
    """A field that a key fills. With `adds`, an image's list adds to that of [defaults]."""
    return field(default=default, metadata={"kind": kind, "description": description, "adds": adds})


def keys_of(record: type) -> dict[str, Field[Any]]:
    return {each.name: each for each in fields(record) if each.metadata}


def require_known(table: object, known: Collection[str], place: Place) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise wrong_type(table, place, "a table")
    for name in table:
        if name not in known:
            fix = did_you_mean(name, known) or f"The keys here are: {', '.join(known)}."
            raise place.at(name).error("unknown key", fix.strip())
    return table


def table_schema(record: type) -> dict[str, Any]:
    keys = keys_of(record)
    schema = {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            name: {"description": each.metadata["description"], **each.metadata["kind"].schema}
            for name, each in keys.items()
        },
    }
    required = [name for name, each in keys.items() if each.default is MISSING]
    return schema | {"required": required} if required else schema


def record_of(record: type) -> Kind:
    """The record may refuse a mix of keys with ValueError(problem, fix)."""
    keys = keys_of(record)

    def read(value: object, place: Place) -> object:
        table = require_known(value, keys, place)
        for name, each in keys.items():
            if each.default is MISSING and name not in table:
                raise place.error(f"has no {name}", f"Add {name}: {each.metadata['description']}")
        values = {n: keys[n].metadata["kind"].read(v, place.at(n)) for n, v in table.items()}
        try:
            return record(**values)
        except ValueError as error:
            raise place.error(*error.args) from None

    return Kind(read, table_schema(record))
