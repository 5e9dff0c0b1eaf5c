"""What a program plainly cannot do without: the code that starts it and drives its hardware."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import compress

from sizer.analysis.graph import GraphIndex
from sizer.analysis.ownership import RUNTIME
from sizer.model.snapshot import NO_OWNER, Kind
from sizer.model.source import NO_CALL

# The words by which the embedded ecosystems name such libraries.
_PLATFORM = re.compile(
    r"(?:^|_)(?:hal|pac|metapac|rt|rtos|freertos|rtic|executor|kernel|bsp|cmsis|soc|drivers?)(?:_|$)"
    r"|^(?:embassy|esp|stm32|nrf|rp2|cortex_m|riscv|xtensa|zephyr)",
    re.IGNORECASE,
)
# Any library may allocate, lock, log and panic, and is no driver for that.
_SERVICE = re.compile(r"alloc|heap|log|defmt|print|panic|backtrace|critical_section|sync|atomic")
# The compiler merges short functions that are alike, under the name of any one of them.
_MAX_MERGED_LENGTH = 128
_MAX_OF_OWN_CODE = 1 / 3
_FOLDERS_NAMED = 3
_MAX_BORROWED = 8
_MAX_PLATFORM_SHARE = 0.1


class Essentials:
    """Tells which removals would take the platform or the application with them."""

    def __init__(self, index: GraphIndex) -> None:
        self._index, self._snapshot, self._owners = index, index.snapshot, index.owners

    @cached_property
    def crates(self) -> set[str]:
        """The platform's libraries, those that call them, and those that only they use."""
        owners, own = self._owners, self._owners.own_crates
        uses, users = defaultdict(set), defaultdict(set)
        for user, used in self._crate_uses():
            if user != used and not {user, used} & (RUNTIME | NO_OWNER):
                uses[user].add(used)
                users[used].add(user)
        libraries = set(owners.crates).union(users) - own - RUNTIME - NO_OWNER
        started = {owners.crates[root.item] for root in self._snapshot.graph.roots}
        found = {crate for crate in libraries if crate in started or _PLATFORM.search(crate)}
        found |= libraries & self._in_platform_folders()
        while more := {
            crate
            for crate in libraries - found
            if any(not _SERVICE.search(used) for used in uses[crate] & found)
            or (users[crate] and users[crate] <= found)
        }:
            found |= more
        return found

    def takes_platform(self, lost: Iterable[int]) -> bool:
        """Whether losing these items means losing a driver, such as the radio's."""
        items, owners = self._snapshot.items, self._owners
        code = [index for index in lost if items[index].kind is Kind.CODE]
        drivers = (n for n in code if owners.crates[n] in self._drivers and not owners.is_own(n))
        share = _MAX_PLATFORM_SHARE * sum(items[index].size for index in code)
        return sum(items[index].size for index in drivers) > share

    def takes_application(self, lost: Collection[int]) -> bool:
        """Whether these items are much of what the user wrote."""
        items, is_own = self._snapshot.items, self._owners.is_own
        own = (items[n].size for n in lost if items[n].kind is Kind.CODE and is_own(n))
        return sum(own) > self._most_own_code

    def is_woven_in(self, lost: Collection[int]) -> bool:
        """An addition to a program, such as a self-test or a checksum, needs little of it."""
        graph, items = self._snapshot.graph, self._snapshot.items
        used = {graph.targets[row] for item in lost for row in self._index.rows_from(item)}
        others = (n for n in used if n not in lost and self._owners.is_own(n))
        return sum(items[index].kind is Kind.CODE for index in others) > _MAX_BORROWED

    @cached_property
    def _most_own_code(self) -> float:
        items, owners = self._snapshot.items, self._owners
        sizes = (i.size for n, i in enumerate(items) if i.kind is Kind.CODE and owners.is_own(n))
        return _MAX_OF_OWN_CODE * sum(sizes)

    @cached_property
    def _drivers(self) -> set[str]:
        return {crate for crate in self.crates if not _SERVICE.search(crate)}

    def _in_platform_folders(self) -> set[str]:
        """A C library is named after its innermost folder, such as the f4 of lib/stm32/f4."""
        files, owners = self._snapshot.source.files, self._owners
        return {
            crate
            for crate, file in set(zip(owners.crates, owners.first_files, strict=True))
            if file and not files[file].path.endswith(".rs")
            if any(map(_PLATFORM.search, files[file].whole.split("/")[-_FOLDERS_NAMED - 1 : -1]))
        }

    def _crate_uses(self) -> set[tuple[str, str]]:
        graph, source = self._snapshot.graph, self._snapshot.source
        items, homes, calls = self._snapshot.items, self._owners.crates, source.calls
        inlined = [source.functions[function].crate for function in calls.function]
        uses = {
            (homes[host] if parent == NO_CALL else inlined[parent], crate)
            for host, parent, crate in zip(calls.host, calls.parent, inlined, strict=True)
        }
        references = zip(graph.sources, graph.targets, graph.inlined, strict=True)
        uses.update(
            (homes[item] if call == NO_CALL else inlined[call], homes[target])
            for item, target, call in compress(references, self._index.is_keeping)
            if items[target].kind is Kind.CODE
            if items[target].size > _MAX_MERGED_LENGTH
        )
        return uses
