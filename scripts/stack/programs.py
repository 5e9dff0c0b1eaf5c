"""Make up programs in C, C++ and Rust: layers of functions that call the next layer in some way.

Every function runs all of its callees, so that one run takes the deepest path. The ways are in
`sources/`, each under a line `//// NAME: TRAIT ...`. In a way's text,

    FUNCTION   is the head of the function, which takes and returns a number `x`
    OWN        gives it local variables of some size
    SELF       is its name, which starts with that of the way
    A, B, C    are its callees
    HELPER     marks a function that some programs let the compiler inline

The traits are `leaf` (it has no callees), `unbounded` (it recurses or uses alloca), `one_layer`
(it runs shared code, which a second layer would enter again) and `formats` (it uses core::fmt).
"""

import random
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).with_name("sources")
_LAYER_WIDTHS = (1, 3, 3, 4)
_LOCALS = (0, 0, 4, 12, 24, 40, 72, 100, 180, 300, 520, 1100, 2100, 4500)
# The C of `extern "C"` and `repr(C)` is no callee.
_WORD = re.compile(r'(?<!")(?<!repr\()\b(FUNCTION|OWN|A|B|C)\b')


class Way(NamedTuple):
    name: str
    traits: tuple[str, ...]
    text: str


class Program(NamedTuple):
    source: str
    ways: list[str]  # those that pass pointers
    traits: set[str]


@cache
def ways_in(file_name: str) -> list[Way]:
    parts = re.split(r"^//// (\w+):?(.*)\n", (SOURCES / file_name).read_text(), flags=re.M)
    return [
        Way(name, tuple(traits.split()), text)
        for name, traits, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
    ]


def make_program(language: str, seed: int, names: Sequence[str] | None = None) -> Program:
    """A program that passes pointers in the named ways, or in up to three that the seed picks."""
    choose = random.Random(f"program {seed}")
    known = ways_in(f"pointers.{language}")
    if names is None:
        picked = choose.sample(known, choose.randint(1, 3))
        # Two ways that format could nest, and so go deeper than the judge states.
        second_formatters = [way for way in picked if "formats" in way.traits][1:]
        picked = [way for way in picked if way not in second_formatters]
    else:
        picked = [way for way in known if way.name in names]
    layers = _lay_out(choose, picked, ways_in("plain.rs" if language == "rs" else "plain.c"))

    parts, callees = [], []
    for depth, layer in reversed(list(enumerate(layers))):
        functions = [f"{way.name}_{depth}{index}" for index, way in enumerate(layer)]
        # Each caller starts at another callee, so that all of them are called.
        for index, (way, name) in enumerate(zip(layer, functions, strict=True)):
            own_callees = (callees[index:] + callees[:index])[:3]
            choose.shuffle(own_callees)
            parts.append(_function(choose, language, way, name, own_callees))
        callees = functions

    traits = {trait for way in picked for trait in way.traits}
    source = _whole(language, "".join(parts), callees[0], choose.random() < 0.3, traits)
    return Program(source, sorted(way.name for way in picked), traits)


def _lay_out(choose: random.Random, picked: list[Way], plain: list[Way]) -> list[list[Way]]:
    """The way of each function, by layer. Each picked way is used, and some are used again."""
    leaves = [way for way in plain if "leaf" in way.traits]
    callers = [way for way in plain if way not in leaves]
    callers += [way for way in picked if not way.traits]
    *upper, last = _LAYER_WIDTHS
    layers = [choose.choices(callers, k=width) for width in upper]
    layers.append(choose.choices(leaves, k=last))
    places = [(depth, index) for depth, layer in enumerate(layers) for index in range(len(layer))]
    choose.shuffle(places)
    for way in picked:
        depth, index = next(
            place for place in places if (place[0] == len(upper)) == ("leaf" in way.traits)
        )
        places.remove((depth, index))
        layers[depth][index] = way
    return layers


def _function(choose: random.Random, language: str, way: Way, name: str, callees: list[str]) -> str:
    size = choose.choice(_LOCALS)
    if language == "rs":
        head, own = f"#[inline(never)] fn {name}(x: u32) -> u32", f"locals::<{size}>()"
    else:
        head = f"{choose.choice(('', 'static '))}FN unsigned {name}(unsigned x)"
        own = f"LOCALS({size})"
    words = {"FUNCTION": head, "OWN": own if size else ""} | dict(zip("ABC", callees, strict=False))
    text = _WORD.sub(lambda found: words[found[0]], way.text)
    return text.replace("SELF", name)


def _whole(language: str, functions: str, root: str, inlines: bool, traits: set[str]) -> str:
    if language == "rs":
        start = (SOURCES / "start.rs").read_text()
        if "formats" not in traits:
            start = re.sub(r".*// formats\n", "", start)
        functions = functions.replace("HELPER ", "" if inlines else "#[inline(never)] ")
        return f"{start}\n{functions}\nfn application(x: u32) -> u32 {{ {root}(x) }}\n"
    start = (SOURCES / "start.h").read_text()
    functions = functions.replace("HELPER ", "" if inlines else "FN ")
    application = f"static unsigned application(unsigned x) {{ return {root}(x); }}"
    return f"{start}\n{functions}\n{application}\n"
