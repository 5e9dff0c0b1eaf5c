"""Regular expressions must mean the same in every Python that sizer supports."""

import importlib
import pkgutil
import re
from re import _constants, _parser

import sizer
from tests.paths import ROOT


def compiled_patterns():
    for found in pkgutil.walk_packages(sizer.__path__, "sizer."):
        if not found.name.endswith("__main__"):
            for name, value in vars(importlib.import_module(found.name)).items():
                if isinstance(value, re.Pattern):
                    yield f"{found.name}.{name}", value
    grammar = (ROOT / "sizer/readers/ldscript/grammar.lark").read_text("utf-8")
    for name, pattern in re.findall(r"^(\S+): /(.+)/$", grammar, re.MULTILINE):
        yield name, re.compile(pattern)


def has_unsafe_repeat(node):
    """Whether a group that is not atomic is repeated possessively, anywhere in a parsed pattern."""
    if not isinstance(node, _parser.SubPattern | list | tuple):
        return False
    if len(node) == 2 and node[0] is _constants.POSSESSIVE_REPEAT:
        body = node[1][2]
        is_atomic = len(body) == 1 and body[0][0] is _constants.ATOMIC_GROUP
        is_one_character = len(body) == 1 and body.getwidth() == (1, 1)
        if not (is_atomic or is_one_character):
            return True
    return any(map(has_unsafe_repeat, node))


def test_a_group_that_is_repeated_possessively_is_atomic():
    """In Debian 12's Python 3.11.2, `(?:ab?c)*+` matches all of "aca". `(?>ab?c)*+` does not."""
    assert has_unsafe_repeat(_parser.parse("x((?:ab?c)*+)"))
    assert not has_unsafe_repeat(_parser.parse("x((?>ab?c)*+)[a-z]++"))
    unsafe = [
        name
        for name, pattern in compiled_patterns()
        if has_unsafe_repeat(_parser.parse(pattern.pattern, pattern.flags))
    ]
    assert unsafe == []
