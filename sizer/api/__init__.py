"""One module for each command. Nothing here prints, and bad input raises SizerError.

A module's `answer_...` function does the command's work. The command line calls it and prints the
`Answer`; the public function of the same module calls it and returns the answer's data.

A module is imported when it is first named, as in `api.diff`, so a command loads only what it uses.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sizer.api import advise as advise
    from sizer.api import builds as builds
    from sizer.api import check as check
    from sizer.api import ci as ci
    from sizer.api import comment as comment
    from sizer.api import diff as diff
    from sizer.api import features as features
    from sizer.api import history as history
    from sizer.api import init as init
    from sizer.api import project as project
    from sizer.api import prove as prove
    from sizer.api import report as report
    from sizer.api import stack as stack
    from sizer.api import why as why
else:

    def __getattr__(name):
        if name.startswith("_"):
            raise AttributeError(name)
        return import_module(f"sizer.api.{name}")
