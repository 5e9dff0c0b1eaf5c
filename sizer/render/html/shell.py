"""The file around a page: its policy, style and script."""

import base64
import hashlib
import re
from graphlib import TopologicalSorter
from importlib.resources import files

from sizer.render.html.markup import Content, element, joined

_STYLES = ("base.css", "panel.css", "explorer.css")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def whole_page(title: str, body: Content) -> str:
    style, script = "".join(_source("styles", name) for name in _STYLES), _bundle("main.js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{element("title", f"{title} · sizer").markup}
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
{joined(body).markup}
<script type="module">{script}</script>
</body>
</html>
"""


def _bundle(entry: str) -> str:
    """The modules as one, each after those that it imports. Their top-level names must differ."""
    sources: dict[str, str] = {}
    imports: dict[str, list[str]] = {}
    waiting = [entry]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name] = _source("scripts", name)
            imports[name] = _IMPORT.findall(sources[name])
            waiting += imports[name]
    ordered = (sources[name] for name in TopologicalSorter(imports).static_order())
    return _EXPORT.sub("", _IMPORT.sub("", "".join(ordered)))


def _source(folder: str, name: str) -> str:
    return (files("sizer.render.html") / folder / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
