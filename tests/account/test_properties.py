"""The account adds up, and mirrors when the sides are swapped."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sizer
from sizer.analysis.account import cut_account
from tests.account.programs import assert_mirrored
from tests.builds import built, rust, thumb
from tests.paths import BUILT

FUNCTIONS = [rust("app::main"), *(rust(f"lib{n % 2}::f{n}") for n in range(4)), "c_a", "c_b"]
DATA = ["text", "table", "list"]


@st.composite
def programs(draw):
    """Any references among some of the functions and data: rings, orphans and all."""
    functions = [FUNCTIONS[0], *draw(st.lists(st.sampled_from(FUNCTIONS[1:]), unique=True))]
    labels = draw(st.lists(st.sampled_from(DATA), unique=True))
    loads = st.lists(st.sampled_from([*functions, *labels, 1, 2]), max_size=4)
    data = {"first": b"always here"}
    for label in labels:
        is_text = label == "text"
        data[label] = b"words " * draw(st.integers(1, 3)) if is_text else [*draw(loads), 7]
    return {function: draw(loads) for function in functions}, data


def check(base, head, space="flash"):
    forward, back = sizer.diff(base, head, space=space), sizer.diff(head, base, space=space)
    change = getattr(head, space) - getattr(base, space)
    sizes = [abs(row.bytes) for row in forward.account]
    assert sizes == sorted(sizes, reverse=True)
    for top in (0, 1, 3):
        assert sum(row.bytes for row in cut_account(forward.account, top)) == change
    assert_mirrored(forward.account, back.account)
    return forward.account


def reachable(functions, data):
    found = [FUNCTIONS[0]]
    for name in found:
        loads = functions.get(name, data.get(name, ()))
        found += {load for load in loads if isinstance(load, str) and load not in found}
    return set(found)


@given(programs(), programs())
def test_any_two_programs(tmp_path_factory, before, after):
    folder = tmp_path_factory.mktemp("pair")
    base = sizer.load(thumb(folder, *before, name="base.elf"))
    head = sizer.load(thumb(folder, *after, name="head.elf"))
    account = check(base, head)
    assert sizer.diff(head, head).account == ()
    # What the entry point reaches always has a reason.
    reached = {name.rpartition("17h")[0][-2:] or name for name in reachable(*after) & {*FUNCTIONS}}
    unexplained = (row for row in account if row.reason == "unexplained" and row.bytes > 0)
    assert not reached & {row.name.rpartition("::")[2] for row in unexplained}


@pytest.mark.parametrize("dwarf", [True, False])
@pytest.mark.parametrize("chip", ["c6", "m4"])
def test_each_pair_of_the_rust_firmware(chip, dwarf):
    builds = [built(f"{chip}-{name}", dwarf) for name in ("base", "leak", "variants", "float")]
    for base, head in combinations(builds, 2):
        account = check(base, head)
        unexplained = sum(abs(row.bytes) for row in account if row.reason == "unexplained")
        assert unexplained <= 0.02 * sum(abs(row.bytes) for row in account)


@pytest.mark.parametrize("space", ["flash", "ram"])
@pytest.mark.parametrize(
    "names", [("c-base", "c-grown"), ("c-base", "cpp-base"), ("m4-leak", "m4-leak-v0")]
)
def test_builds_that_have_less_in_common(names, space):
    check(*map(built, names), space)


def test_a_stored_snapshot_of_format_1():
    base = sizer.load(BUILT.parents[1] / "stored/snapshot-1.json")
    assert check(base, built("m4-base")) == ()
    first = check(base, built("m4-leak"))[0]
    assert (first.reason, first.name) == ("pulled-in", "opcodes::float_code")
    assert (first.through[0].source, first.at) == ("engine::resolve", "engine/src/lib.rs:44")
