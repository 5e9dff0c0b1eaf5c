"""Labels that need more than a name: what DWARF and the graph say about a function or table."""

import re
from bisect import bisect_left
from collections.abc import Iterable

from sizer.model.account import Through
from sizer.model.columns import rows_with
from sizer.model.labels import label_of
from sizer.model.labels.rust import closure_path
from sizer.model.snapshot import Item, Kind, Snapshot

_METHOD_OF_IMPL = re.compile(r"<(.+ as .+)>::\w+")
# Legacy mangling leaves out type arguments, so all of an executor's tasks have this one name.
_ANY_TASK = "embassy_executor::raw::TaskStorage<F>::poll"


def function_label(snapshot: Snapshot, name: str) -> str:
    """The label of a function, inlined or not, or of anything else that has only a name."""
    if not name.endswith("}"):
        return label_of(name)
    return label_of(name, _is_async(snapshot, name))


def labelled_reference(
    snapshot: Snapshot, source: str, target: str, at: str | None, possible: bool = False
) -> Through:
    """With a label for each end whose name does not tell it."""

    def label(name: str) -> str | None:
        told = function_label(snapshot, name)
        return None if told == label_of(name) else told

    return Through(source, target, at, label(source), label(target), possible)


def usual_alias(item: Item) -> str | None:
    """In newlib-nano snprintf is another name of sniprintf, and it is the one that people write."""
    usual = item.name.replace("iprintf", "printf")
    return usual if usual != item.name and usual in item.aliases else None


def item_name(snapshot: Snapshot, index: int) -> str:
    """An item's name, with the task that legacy mangling leaves out of an executor's `poll`."""
    name = snapshot.items[index].name
    body = _task_run_by(snapshot, index) if name == _ANY_TASK else None
    return name.replace("<F>", f"<{body}>") if body else name


def item_label(snapshot: Snapshot, index: int) -> str:
    """The label of one item. It may tell apart items that have the same name."""
    item = snapshot.items[index]
    if usual := usual_alias(item):
        return usual
    if item.name == _ANY_TASK:
        return label_of(item_name(snapshot, index))
    if item.kind == Kind.VTABLE and item.holder and (impl := _impl_in(snapshot, index)):
        return f"vtable for <{impl}>"
    reader = snapshot.source.reader_of(index) if item.holder else None
    if reader and not reader.name.endswith("}"):  # a closure only reads what it is handed
        return item.name.removesuffix(item.holder) + function_label(snapshot, reader.name)
    if item.holder.endswith("}"):
        return label_of(item.name, _is_async(snapshot, item.holder))
    return function_label(snapshot, item.name)


def common_label(snapshot: Snapshot, indexes: Iterable[int], name: str) -> str | None:
    """For a row that sums the items of one name. None if the name says it all."""
    labels = {item_label(snapshot, index) for index in indexes}
    label = labels.pop() if len(labels) == 1 else label_of(name)
    return None if label == name else label


def _is_async(snapshot: Snapshot, closure: str) -> bool:
    bodies, path = snapshot.source.async_bodies, closure_path(closure)
    place = bisect_left(bodies, path)
    return bodies[place : place + 1] == [path]


def _callees(snapshot: Snapshot, index: int) -> list[str]:
    targets = (snapshot.graph.targets[row] for row in snapshot.graph.rows_from(index))
    return [snapshot.items[target].name for target in targets if target >= 0]


def _task_run_by(snapshot: Snapshot, poll: int) -> str | None:
    """The name of the one task's body that this `poll` inlines or calls."""
    source = snapshot.source
    inlined = (source.function_of(call).name for call in rows_with(source.calls.host, [poll]))
    names = sorted((*inlined, *_callees(snapshot, poll)))
    tasks = {label_of(name): name for name in names if label_of(name).startswith("task ")}
    return tasks.popitem()[1] if len(tasks) == 1 else None


def _impl_in(snapshot: Snapshot, vtable: int) -> str | None:
    """`Type as Trait`, if all of a vtable's methods agree on it."""
    # Of identical functions one is kept, so a method with aliases may carry another type's name.
    targets = (snapshot.graph.targets[row] for row in snapshot.graph.rows_from(vtable))
    names = (snapshot.items[n].name for n in targets if n >= 0 and not snapshot.items[n].aliases)
    impls = {method[1] for name in names if (method := _METHOD_OF_IMPL.fullmatch(name))}
    return impls.pop() if len(impls) == 1 else None
