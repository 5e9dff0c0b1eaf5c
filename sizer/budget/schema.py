"""The JSON Schema of the budget file. `python -m sizer.budget.schema` prints it."""

import json
from typing import Any

from sizer.budget.file import GROUP_TABLE
from sizer.budget.keys import ImageBudget
from sizer.budget.tables import table_schema


def budget_schema() -> dict[str, Any]:
    image = table_schema(ImageBudget)
    for name, value in image["properties"].items():
        description = value.pop("description")
        choices = [*value.get("anyOf", [value]), {"const": False}]
        image["properties"][name] = {"description": description, "anyOf": choices}
    keys = {"$ref": "#/definitions/image"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "sizer budget file",
        "type": "object",
        "additionalProperties": False,
        "required": ["image"],
        "properties": {
            "defaults": {"description": "Keys that every image shares.", "allOf": [keys]},
            "groups": {"description": "Named lists of crates and symbols.", **GROUP_TABLE.schema},
            "image": {
                "description": "One table for each firmware image.",
                "type": "object",
                "minProperties": 1,
                "additionalProperties": keys,
            },
        },
        "definitions": {"image": image},
    }


if __name__ == "__main__":
    print(json.dumps(budget_schema(), indent=2))
