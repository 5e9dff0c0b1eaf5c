"""Firmware size and build-budget analyzer.

    import sizer

    change = sizer.diff("old.elf", "new.elf", by="crate")
    for row in change.rows:
        print(row.name, row.delta)

Only the names in `__all__` are public.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sizer._version import __version__

if TYPE_CHECKING:
    from sizer.api.advise import advise
    from sizer.api.answer import to_json
    from sizer.api.builds import Snapshot, load
    from sizer.api.check import check
    from sizer.api.diff import diff
    from sizer.api.prove import prove
    from sizer.api.report import report
    from sizer.api.stack import stack
    from sizer.api.why import why
    from sizer.model.errors import SizerError
    from sizer.model.results import Advice, Diff, Proof, Report, Why
    from sizer.model.stack import Stack
    from sizer.model.verdict import Check
else:
    _NAMES_IN = {
        "api.advise": ("advise",),
        "api.answer": ("to_json",),
        "api.builds": ("Snapshot", "load"),
        "api.check": ("check",),
        "api.diff": ("diff",),
        "api.prove": ("prove",),
        "api.report": ("report",),
        "api.stack": ("stack",),
        "api.why": ("why",),
        "model.errors": ("SizerError",),
        "model.results": ("Advice", "Diff", "Proof", "Report", "Why"),
        "model.stack": ("Stack",),
        "model.verdict": ("Check",),
    }

    def __getattr__(name):
        # The command line imports this package first, and needs only a part of it.
        for module, names in _NAMES_IN.items():
            if name in names:
                return getattr(import_module(f"sizer.{module}"), name)
        raise AttributeError(f"module 'sizer' has no attribute {name!r}")


__all__ = [
    "Advice",
    "Check",
    "Diff",
    "Proof",
    "Report",
    "SizerError",
    "Snapshot",
    "Stack",
    "Why",
    "__version__",
    "advise",
    "check",
    "diff",
    "load",
    "prove",
    "report",
    "stack",
    "to_json",
    "why",
]
