"""Savings in the runtime of C and C++, and in how they are linked."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TypedDict

from msgspec.structs import replace

from sizer.analysis.graph import Cut
from sizer.analysis.savings.kconfig import edit_of
from sizer.analysis.savings.pricing import (
    BuildOption,
    BuildToShrink,
    PricedEdit,
    after_float_formats,
    whole_lines,
    with_arguments,
)
from sizer.model.graph import ReferenceKind
from sizer.model.groups import LINKED_ON_REQUEST, group_of_name
from sizer.model.savings import Effect, Figure
from sizer.model.snapshot import Kind
from sizer.model.text import listed


class _HowToSet(TypedDict):
    how: str
    options: tuple[BuildOption, ...]


def _setting(
    build: BuildToShrink, how: str, *flags: BuildOption, zephyr: str = "", idf: str = ""
) -> _HowToSet:
    """The flags, or else the line of Kconfig by which the build's SDK sets them."""
    line = zephyr if build.sdk == "zephyr" else idf
    if build.sdk and line:
        return _HowToSet(how=edit_of(build.sdk, line), options=(BuildOption("kconfig", (line,)),))
    return _HowToSet(how=how, options=() if build.sdk else flags)


def _zephyr_cpp(build: BuildToShrink, name: str) -> str:
    """Older releases have these options without the prefix CPP_, and some have both names."""
    return f"CONFIG_{name}=n" if build.is_set(f"CONFIG_{name}") else f"CONFIG_CPP_{name}=n"


# The float support of C's printf and scanf, where the library lets it be left out.

_PICOLIBC_FLOAT_ENGINES = ("__dtoa_engine", "__ftoa_engine")
_PICOLIBC_INTEGERS = ("-DPICOLIBC_INTEGER_PRINTF_SCANF",)


def float_printf(build: BuildToShrink) -> Iterator[PricedEdit]:
    # ESP-IDF asks for both by itself, and its option for newlib-nano drops them.
    for name in LINKED_ON_REQUEST if build.sdk != "esp-idf" else ():
        if converter := build.named(name):
            option = f"CONFIG_NEWLIB_LIBC_FLOAT_{name.split('_')[1].upper()}=n"
            edit = PricedEdit(
                rule="float-printf",
                subject=name,
                freed=build.without(Cut(rows=build.index.rows_into(converter), items=converter)),
                figure=Figure.COUNTED,
                effect=Effect.NONE,
                **_setting(build, f"Drop -u {name} from the linker's flags", zephyr=option),
            )
            yield after_float_formats(build, edit)
    printers = build.index.users_of(build.named(*_PICOLIBC_FLOAT_ENGINES))
    if printers and all("vfprintf" in build.items[index].name for index in printers):
        edit = PricedEdit(
            rule="float-printf",
            subject="floats in vfprintf",
            freed=build.without(Cut(items=printers)),
            figure=Figure.AT_MOST,
            effect=Effect.NONE,
            cost="%lld no longer works",
            **_setting(
                build,
                f"Compile and link with {_PICOLIBC_INTEGERS[0]}",
                BuildOption("c", _PICOLIBC_INTEGERS),
                BuildOption("link", _PICOLIBC_INTEGERS),
                zephyr="CONFIG_PICOLIBC_IO_FLOAT=n",
            ),
        )
        if build.sdk != "esp-idf":
            yield after_float_formats(build, edit)


# The full newlib, where newlib-nano would do.

_FORMATTERS = (
    "_svfprintf_r", "_vfprintf_r", "_svfiprintf_r", "_vfiprintf_r",
    "__ssvfscanf_r", "__svfscanf_r", "__ssvfiscanf_r", "__svfiscanf_r",
)  # fmt: skip
_ONLY_IN_NANO = ("_printf_i", "_scanf_i", "__malloc_free_list")
_LARGE_STATE = ("__malloc_av_", "impure_data", "_impure_data")
_ALLOCATOR = ("_malloc_r", "_free_r", "_realloc_r")
# What the formatters of newlib-nano call too.
_FOR_STRINGS = ("memchr", "memcpy", "memmove", "_sbrk_r")
_FOR_FILES = ("__sinit", "__swsetup_r", "__swbuf_r", "_fflush_r", "__sfvwrite_r")
_FOR_FLOATS = ("_dtoa_r", "_localeconv_r")


def full_newlib(build: BuildToShrink) -> Iterator[PricedEdit]:
    formatters = build.named(*_FORMATTERS)
    if build.named(*_ONLY_IN_NANO) or not (formatters or build.named("__malloc_av_")):
        return
    formats = build.float_formats
    state = build.named(*_LARGE_STATE)
    if formatters:
        # Its printf and allocator are not in this build to be counted. The two together are
        # about as large as this allocator's code, which therefore counts as staying. Nothing
        # here stands in for its float printer, so with that the figure is only a bound.
        kept = build.named(*_FOR_STRINGS, *(_FOR_FLOATS if formats else _ALLOCATOR))
        to_files = build.named("_vfprintf_r", "_vfiprintf_r")
        if not to_files <= build.index.freed(Cut(items=formatters - to_files, kept=kept)):
            kept |= build.named(*_FOR_FILES)
        freed = build.without(Cut(items=formatters | state, kept=kept))
    else:
        freed = build.without(Cut(items=state | build.named(*_ALLOCATOR)))
    if build.sdk == "esp-idf":
        freed = {item: size for item, size in freed.items() if item not in state}
    # The option has this name since ESP-IDF 5.5. The old one still works in the defaults.
    is_renamed = (build.clues.idf_version or (0, 0)) >= (5, 5)
    floats = ("-u", "_printf_float") if formats and formatters else ()
    is_close = formatters and not formats and build.space == "flash"
    edit = PricedEdit(
        rule="full-newlib",
        subject="the full newlib",
        freed=freed,
        figure=Figure.ESTIMATE if is_close else Figure.AT_MOST,
        effect=Effect.NONE,
        cost="printf loses %lld, %zu and numbered arguments, and malloc is slower",
        **_setting(
            build,
            "Compile and link with --specs=nano.specs"
            + (", and link with -u _printf_float to keep %f" if floats else ""),
            BuildOption("c", ("--specs=nano.specs",)),
            BuildOption("link", ("--specs=nano.specs", *floats)),
            zephyr="CONFIG_NEWLIB_LIBC_NANO=y",
            idf=f"CONFIG_{'LIBC_' if is_renamed else ''}NEWLIB_NANO_FORMAT=y",
        ),
    )
    if floats and build.sdk:
        edit = after_float_formats(build, edit)
    if wide := [n for n in build.clues.wide_formats if not build.owners.is_runtime(n)]:
        first = f"Print the values in {listed(build.items[n].name for n in wide)} as long or int"
        rows = [*edit.rows, *build.index.rows_into(wide)]
        edit = replace(
            edit, effect=Effect.REWRITE, how=f"{first}. {edit.how}", options=(), rows=rows
        )
    yield edit


# C++ exception support in a program that neither throws nor catches.

_THROWS_OR_CATCHES = ("__cxa_throw", "__cxa_rethrow", "__cxa_begin_catch")
_ENDS_CLEANUP = ("__cxa_end_cleanup", "_Unwind_Resume")


def _unwinding(build: BuildToShrink) -> set[int]:
    """The unwinder and its tables. Nothing, if other code than the runtime throws or catches."""
    if not build.named("__gxx_personality_v0", "__aeabi_unwind_cpp_pr1") or build.has_rust:
        return set()
    if build.editable_uses(build.named(*_THROWS_OR_CATCHES)):
        return set()
    support = build.named_by(lambda name: group_of_name(name) == "unwinding")
    # The personality routine's helpers have no telling names, and nothing that is seen calls them.
    uncalled = build.index.users_of(support).intersection(build.index.unreached)
    return support.union(filter(build.owners.is_runtime, uncalled), build.of_kind(Kind.UNWIND))


def throwing_new(build: BuildToShrink) -> set[int]:
    """The library's operator new, with the unwinder that it needs to throw bad_alloc."""
    has_bad_alloc = build.named("typeinfo for std::bad_alloc")
    unwinding = _unwinding(build) if has_bad_alloc else set()
    return unwinding and unwinding | build.matching(r"operator new(?:\[\])?\([^,]*\)$")


def exceptions(build: BuildToShrink) -> Iterator[PricedEdit]:
    graph, owners, items = build.graph, build.owners, build.items
    unwinding = _unwinding(build)
    support = {index for index in unwinding if items[index].kind is not Kind.UNWIND}
    uses = build.editable_uses(unwinding)
    rows = [row for row in uses if items[graph.sources[row]].kind is Kind.CODE]
    if not rows:
        return
    cleanups = with_arguments(build, (row for row in rows if graph.targets[row] in support))
    freed = build.without(Cut(rows=rows, items=unwinding, parts=cleanups.parts))
    throwers = [
        items[n].name
        for n in sorted(build.index.users_of(support))
        if n not in freed and items[n].kind is Kind.CODE and owners.is_runtime(n)
    ]
    how = "Compile C++ with -fno-exceptions: your code neither throws nor catches"
    if throwers:
        freed = build.without(Cut(rows=rows, kept=support, parts=cleanups.parts))
        how += f". The unwinder stays, because the C++ library needs it in {listed(throwers)}"
    yield PricedEdit(
        rule="exceptions",
        subject="C++ exceptions",
        freed=freed,
        figure=Figure.ESTIMATE,
        effect=Effect.NONE,
        **_setting(
            build,
            how,
            BuildOption("c++", ("-fno-exceptions",)),
            zephyr=_zephyr_cpp(build, "EXCEPTIONS"),
            idf="CONFIG_COMPILER_CXX_EXCEPTIONS=n",
        ),
    )


# C++ type information in a program that asks for none.

_LIBRARY_VTABLES = ("vtable for std::", "vtable for __cxx")


def rtti(build: BuildToShrink) -> Iterator[PricedEdit]:
    graph, items = build.graph, build.items
    rows = build.editable_uses(build.matching("typeinfo for "))
    users = [items[graph.sources[row]] for row in rows]
    # Code refers to type information for typeid and dynamic_cast.
    if any(user.kind is Kind.CODE for user in users):
        return
    in_vtables = [
        row
        for row, user in zip(rows, users, strict=True)
        if user.kind is Kind.VTABLE and not user.name.startswith(_LIBRARY_VTABLES)
    ]
    if in_vtables:
        yield PricedEdit(
            rule="rtti",
            subject="C++ type information",
            freed=build.without(Cut(rows=in_vtables)),
            figure=Figure.COUNTED,
            effect=Effect.NONE,
            cost="typeid and dynamic_cast no longer compile",
            **_setting(
                build,
                "Compile C++ with -fno-rtti: no dynamic_cast was found",
                BuildOption("c++", ("-fno-rtti",)),
                zephyr=_zephyr_cpp(build, "RTTI"),
                idf="CONFIG_COMPILER_CXX_RTTI=n",
            ),
        )


# C's assert: its texts, its calls, and the printing that only it needs.

_HANDLERS = ("__assert_func", "__assert_fail", "__assert")


def asserts(build: BuildToShrink) -> Iterator[PricedEdit]:
    if build.has_rust or build.sdk:
        return
    if rows := build.editable_uses(build.named(*_HANDLERS)):
        yield PricedEdit(
            rule="asserts",
            subject="assert",
            freed=build.without(whole_lines(build, rows)),
            figure=Figure.ESTIMATE,
            effect=Effect.DIAGNOSTICS,
            cost="assert no longer checks anything",
            **_setting(build, "Compile with -DNDEBUG", BuildOption("c", ("-DNDEBUG",))),
        )


_FREERTOS_FILES = r"/(?:tasks|queue|timers|event_groups|stream_buffer|heap_\d|port)\.c$"
_FREERTOS_CALLEES = re.compile(r"[a-z]{1,3}(?:Application|Port|List)[A-Z]")


def freertos_asserts(build: BuildToShrink) -> Iterator[PricedEdit]:
    """configASSERT is the user's macro. It shows as the kernel's calls of a function outside it."""
    if build.sdk or not build.named("vTaskSwitchContext"):
        return
    graph, kernel = build.graph, build.in_files(_FREERTOS_FILES)
    calls = Counter(
        graph.targets[row]
        for function in kernel
        for row in build.index.rows_from(function)
        if graph.kinds[row] in (ReferenceKind.CALL, ReferenceKind.TAIL_CALL)
    )
    outside = (
        target
        for target, _ in calls.most_common()
        if target not in kernel and not _FREERTOS_CALLEES.match(build.items[target].name)
        if build.owners.is_own(target)
    )
    if (handler := next(outside, None)) is not None:
        rows = [row for row in build.index.rows_to(handler) if graph.sources[row] in kernel]
        checks = build.named("vPortValidateInterruptPriority")  # only there with configASSERT
        yield PricedEdit(
            rule="asserts",
            subject="configASSERT",
            freed=build.without(whole_lines(build, [*rows, *build.index.rows_into(checks)])),
            figure=Figure.ESTIMATE,
            effect=Effect.DIAGNOSTICS,
            how=f"In FreeRTOSConfig.h, drop the configASSERT that calls {build.label(handler)}",
            cost="The kernel no longer checks its arguments, or the priorities of interrupts",
        )


# Functions and data that nothing uses, and that the linker could not or did not throw away.

_SPLIT = "-ffunction-sections"


def uncollected(build: BuildToShrink) -> Iterator[PricedEdit]:
    if build.has_rust or build.sdk:
        return  # rustc and the SDKs ask for both by themselves
    items, owners = build.items, build.owners
    unused = [n for n in build.index.unreached if items[n].origin == "symbol" and owners.is_own(n)]
    # A virtual function is not unused just because the way to its table is not seen.
    uncalled = (n for n in unused if items[n].kind is Kind.CODE and not build.index.rows_to(n))
    code = sum(items[index].size for index in uncalled)
    options = [each.options for each in build.own_compiled]
    is_split = bool(options) and all(_SPLIT in each or "-flto" in each for each in options)
    # Otherwise these are more likely reached in a way that the references do not show.
    if not code or owners.main in unused or (is_split and build.clues.collected):
        return
    if not options:
        return  # nothing tells how it was compiled
    if is_split:
        how = "Link with -Wl,--gc-sections"
    else:
        how = f"Compile with {_SPLIT} -fdata-sections, and link with -Wl,--gc-sections"
    largest = sorted(unused, key=lambda index: -items[index].size)
    yield PricedEdit(
        rule="uncollected",
        subject=f"unused {listed(items[index].name for index in largest)}",
        freed=build.bytes_of(build.index.unreached),
        figure=Figure.AT_MOST,
        effect=Effect.NONE,
        how=f"{how}. The linker script must KEEP the vector table",
    )
