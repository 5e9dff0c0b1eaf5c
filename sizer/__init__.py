"""Firmware size and build-budget analyzer.

    import sizer

    change = sizer.diff("old.elf", "new.elf", by="crate")
    for row in change.rows:
        print(row.name, row.delta)

Only the names in `__all__` are public.
"""

from typing import TYPE_CHECKING

from sizer._version import __version__

if TYPE_CHECKING:
    from sizer.api import (
        Check,
        Diff,
        Proof,
        Report,
        SizerError,
        Snapshot,
        Why,
        check,
        diff,
        load,
        prove,
        report,
        to_json,
        why,
    )
else:

    def __getattr__(name):
        # The command line imports this package first, and needs only a part of it.
        if name not in __all__:
            raise AttributeError(f"module 'sizer' has no attribute {name!r}")
        from sizer import api

        return getattr(api, name)


__all__ = [
    "Check",
    "Diff",
    "Proof",
    "Report",
    "SizerError",
    "Snapshot",
    "Why",
    "__version__",
    "check",
    "diff",
    "load",
    "prove",
    "report",
    "to_json",
    "why",
]
