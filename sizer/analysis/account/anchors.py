"""Find the user of a new variable that code reaches through another one's address.

Without -fdata-sections gcc addresses all of a file's variables from one anchor, and it may
compute an array's start from its end.
"""

from collections.abc import Iterator

from sizer.analysis.account.bodies import Bodies, Body, Use
from sizer.analysis.account.objects import object_file_of
from sizer.model.snapshot import Kind

_MAX_NEIGHBOURS = 200


def use_through_neighbour(program: Bodies, orphan: Body) -> Use | None:
    """A use of the variable, if just one new or resized function refers to data beside it."""
    item = program.item(orphan)
    if item.kind is Kind.CODE or item.origin != "symbol":
        return None
    graph, side = program.snapshot.graph, program.side
    users = {
        graph.sources[row]: row
        for neighbour in _neighbours(program, orphan.item)
        for row in side.places.referrers.rows_to(neighbour)
        if graph.sources[row] in side.resized or graph.sources[row] in side.alone
    }
    if len(users) != 1:
        return None
    ((user, row),) = users.items()
    body = program.of_item[user]
    if program.item(body).kind is not Kind.CODE:
        return None
    return Use(body, orphan, orphan.key, None, row)


def _neighbours(program: Bodies, index: int) -> Iterator[int]:
    """The data of the same file that lies before it, and whatever comes right after it."""
    items, origin = program.snapshot.items, object_file_of(program.snapshot, index)
    for before in range(index - 1, max(index - _MAX_NEIGHBOURS, -1), -1):
        if items[before].kind is Kind.PADDING:
            continue
        if items[before].section != items[index].section:
            break
        if not origin.agrees(object_file_of(program.snapshot, before)):
            break
        yield before
    if index + 1 < len(items) and items[index + 1].section == items[index].section:
        yield index + 1
