"""Paths through the calls, which share their ends."""

from collections.abc import Iterator

from msgspec import Struct

# The callees of each node of a cycle that lie in the cycle too, with the bytes held meanwhile.
Edges = dict[int, list[tuple[int, int]]]


class Route(Struct):
    """A path, as a linked list."""

    depth: int
    node: int
    held: int
    rest: "Route | None"

    def __iter__(self) -> Iterator["Route"]:
        route: Route | None = self
        while route:
            yield route
            route = route.rest
