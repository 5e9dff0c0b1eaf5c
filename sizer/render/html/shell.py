"""The file around a page: its policy, style, scripts and data."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

import msgspec

from sizer.render.html.markup import draw_cell

_SCRIPTS = ("rows.js", "treemap.js", "tree.js", "explorer.js")


def whole_page(title: str, body_html: str, explorers: Sequence[object]) -> str:
    """`explorers` holds the data for each explorer in the body, in order."""
    style = _source("page.css")
    script = "\n".join(('"use strict";', *map(_source, _SCRIPTS)))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # Without "<", nothing in the data can end its element or start a comment.
    data = msgspec.json.encode(explorers).decode().replace("<", "\\u003c")
    data = data.replace("##[", "#\\u0023[")  # printed in a CI log, this would be a command
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{draw_cell(title)} · sizer</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
{body_html}<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</body>
</html>
"""


def _source(name: str) -> str:
    return (files("sizer.render.html") / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
