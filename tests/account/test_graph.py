"""The graph index: what a cut frees, possible references, and one answer in every command."""

import random

import pytest
from msgspec.structs import replace

from sizer.analysis.diff import diff
from sizer.analysis.graph import Cut, GraphIndex
from sizer.analysis.why import Questions
from sizer.api.builds import measured
from sizer.model.columns import column
from sizer.model.graph import Graph, Root, RootKind
from sizer.model.origin import is_users
from sizer.model.snapshot import Evidence, Item, Kind, Span
from sizer.model.source import SourceFile, SourceMap
from sizer.model.view import View
from sizer.render.formats.data import draw_json
from sizer.render.formats.text import draw_text
from sizer.render.views.account import headline
from sizer.render.views.why import why_document
from tests.builds import built


def program(count, edges):
    """Rust functions f0, f1... with f0 as the root. An edge is (source, target, is possible)."""
    sources, targets, possible = zip(*sorted(edges), strict=True)
    graph = Graph(
        sources=column(sources),
        targets=column(targets),
        kinds=column([1] * len(edges)),
        sites=column([0] * len(edges)),
        inlined=column([-1] * len(edges)),
        possible=column(possible),
        roots=[Root(0, RootKind.ENTRY_POINT)],
    )
    real = measured(built("m4-base"))
    text = [placed.header.name for placed in real.sections].index(".text")
    items = [Item(text, 8 * n, 8, f"app::f{n}", Kind.CODE, "rust", n, 0) for n in range(count)]
    spans = [Span(n, 8, Kind.CODE, "app", "app", "", Evidence.SYMBOL) for n in range(count)]
    return replace(real, items=items, graph=graph, spans={"plain": spans}, source=SourceMap())


def reached(edges, without=()):
    found = {0}
    while more := {b for a, b, _ in edges if a in found and b not in without} - found:
        found |= more
    return found


def random_edges(draw, count, share_possible):
    pairs = [(draw.randrange(target), target) for target in range(1, count)]
    pairs += [(draw.randrange(count), draw.randrange(count)) for _ in range(15)]
    return sorted((*pair, int(draw.random() < share_possible)) for pair in pairs)


@pytest.mark.parametrize("seed", range(30))
def test_what_a_cut_frees_is_what_a_new_search_no_longer_reaches(seed):
    draw, count = random.Random(seed), 30
    edges = random_edges(draw, count, 0)
    rows, items = draw.sample(range(len(edges)), 5), draw.sample(range(1, count), 2)
    left = [edge for row, edge in enumerate(edges) if row not in rows]
    freed = GraphIndex(program(count, edges)).freed(Cut(rows=rows, items=items))
    assert freed == set(range(count)) - reached(left, items)


@pytest.mark.parametrize("seed", range(30))
def test_possible_references_lose_no_item_and_explain_none_that_certain_ones_reach(seed):
    edges = random_edges(random.Random(seed), 30, 0.4)
    index = GraphIndex(program(30, edges))
    assert index.unreached == []
    assert all(edges[index.path(item)[0]][0] == 0 for item in range(1, 30))
    for item in reached([edge for edge in edges if not edge[2]]):
        assert not any(edges[row][2] for row in index.rows_to(item))


def test_a_number_inside_a_table_does_not_keep_it_beside_a_real_user():
    questions = Questions(program(4, [(0, 1, 0), (0, 2, 0), (1, 3, 0), (2, 3, 1)]))
    assert [(each.source, each.possible) for each in questions.why("app::f3").through] == [
        ("app::f1", False)
    ]
    assert questions.why("app::f1").retained == 16


def test_a_possible_reference_is_marked_where_nothing_else_keeps_the_item():
    head = program(3, [(0, 1, 0), (1, 2, 1)])
    why = Questions(head).why("app::f2")
    assert [link.possible for link in why.chain] == [False, True, False]
    assert '"possible": true' in draw_json(why.through[0])
    assert "possibly → app::f2" in draw_text(why_document(why))
    change = diff(program(2, [(0, 1, 0)]), head, View(("crate",)))
    (row,) = [row for row in change.account if row.reason == "pulled-in"]
    assert row.through[0].possible
    assert "possibly" in str(headline(row))


@pytest.mark.parametrize(
    ("path", "is_own"),
    [
        ("/home/a/zephyr/app/src/main.c", True),
        ("/home/a/fw-1.2.0/src/main.rs", True),
        ("/home/a/fw/Drivers/motor.c", True),
        ("/home/a/zephyr/kernel/sched.c", False),
        ("/home/a/fw/Middlewares/Third_Party/FreeRTOS/Source/tasks.c", False),
        ("/home/a/fw/Drivers/CMSIS/Include/core_cm4.h", False),
        ("/home/a/fw/build/_deps/lwip-src/src/core/tcp.c", False),
        ("library/core/src/fmt/mod.rs", False),
        ("serde-1.0.200/src/de/mod.rs", False),
    ],
)
def test_whose_a_file_is(path, is_own):
    assert is_users(SourceFile(path, "")) == is_own
