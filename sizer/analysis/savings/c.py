"""Savings in the runtime of C and C++, and in how they are linked."""

from collections.abc import Iterator

from sizer.analysis.graph import Cut
from sizer.analysis.savings.program import Effort, Finding, Program, statements
from sizer.model.groups import LINKED_ON_REQUEST, group_of_name
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind
from sizer.model.text import listed

# The float support of C's printf and scanf, where the library lets it be left out.

_PICOLIBC_FLOAT_ENGINES = ("__dtoa_engine", "__ftoa_engine")


def float_printf(program: Program) -> Iterator[Finding]:
    formats = [n for n in program.clues.float_formats if not program.owners.is_runtime(n)]
    rows = program.index.rows_into(formats)
    first = (
        f"Print the floats in {listed(program.items[n].name for n in formats)} as integers. Then "
    )
    for name in LINKED_ON_REQUEST:
        if converter := program.named(name):
            edit = f"drop -u {name} from the linker's flags"
            yield Finding(
                rule="float-printf",
                subject=name,
                freed=program.without(
                    Cut(rows=program.index.rows_into(converter), items=converter)
                ),
                figure=Figure.COUNTED,
                effort=Effort.CODE if formats else Effort.SETTING,
                how=first + edit if formats else f"D{edit[1:]}: no format string has %f, %e or %g",
                cost="%f, %e and %g no longer work" if formats else "",
                rows=rows,
            )
    if engines := program.named(*_PICOLIBC_FLOAT_ENGINES):
        printers = {program.graph.sources[row] for row in program.index.rows_into(engines)}
        edit = "compile and link with -DPICOLIBC_INTEGER_PRINTF_SCANF"
        if all("vfprintf" in program.items[index].name for index in printers):
            yield Finding(
                rule="float-printf",
                subject="floats in vfprintf",
                freed=program.without(Cut(items=printers)),
                figure=Figure.AT_MOST,
                effort=Effort.CODE if formats else Effort.SETTING,
                how=first + edit if formats else f"C{edit[1:]}: no format string has %f, %e or %g",
                cost="%f, %e, %g and %lld no longer work",
                rows=rows,
            )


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


def full_newlib(program: Program) -> Iterator[Finding]:
    formatters = program.named(*_FORMATTERS)
    if program.named(*_ONLY_IN_NANO) or not (formatters or program.named("__malloc_av_")):
        return
    formats = [n for n in program.clues.float_formats if not program.owners.is_runtime(n)]
    state = program.named(*_LARGE_STATE)
    if formatters:
        # Its printf and allocator are not in this build to be counted. The two together are
        # about as large as this allocator's code, which therefore counts as staying. Nothing
        # here stands in for its float printer, so with that the figure is only a bound.
        kept = program.named(*_FOR_STRINGS, *(_FOR_FLOATS if formats else _ALLOCATOR))
        to_files = program.named("_vfprintf_r", "_vfiprintf_r")
        if not to_files <= program.index.freed(Cut(items=formatters - to_files, kept=kept)):
            kept |= program.named(*_FOR_FILES)
        freed = program.without(Cut(items=formatters | state, kept=kept))
    else:
        freed = program.without(Cut(items=state | program.named(*_ALLOCATOR)))
    if program.snapshot.target.chips:
        how = "In sdkconfig, set CONFIG_NEWLIB_NANO_FORMAT=y"
        freed = {item: size for item, size in freed.items() if item not in state}
    else:
        how = "Compile and link with --specs=nano.specs"
        how += ", and link with -u _printf_float to keep %f" if formats and formatters else ""
    is_close = formatters and not formats and program.space == "flash"
    yield Finding(
        rule="full-newlib",
        subject="the full newlib",
        freed=freed,
        figure=Figure.ESTIMATE if is_close else Figure.AT_MOST,
        effort=Effort.SETTING,
        how=how,
        cost="printf loses %lld, %zu and numbered arguments, and malloc is slower",
    )


# C++ exception support in a program that neither throws nor catches.

_THROWS_OR_CATCHES = ("__cxa_throw", "__cxa_rethrow", "__cxa_begin_catch")
_ENDS_CLEANUP = ("__cxa_end_cleanup", "_Unwind_Resume")


def exceptions(program: Program) -> Iterator[Finding]:
    if not program.named("__gxx_personality_v0", "__aeabi_unwind_cpp_pr1") or program.has_rust:
        return
    graph, owners, items = program.graph, program.owners, program.items
    throws = program.index.rows_into(program.named(*_THROWS_OR_CATCHES))
    if any(not owners.is_runtime(graph.sources[row]) for row in throws):
        return
    support = program.named(
        *(name for name in program.symbols if group_of_name(name) == "unwinding")
    )
    tables = {index for index, item in enumerate(items) if item.kind is Kind.UNWIND}
    # The personality routine's helpers have no telling names, and nothing that is seen calls them.
    needing = {graph.sources[row] for row in program.index.rows_into(support)}
    support |= {n for n in needing.intersection(program.index.unreached) if owners.is_runtime(n)}
    rows = [
        row
        for row in program.index.rows_into(support | tables)
        if items[graph.sources[row]].kind is Kind.CODE and not owners.is_runtime(graph.sources[row])
    ]
    if not rows:
        return
    cleanups = statements(program, (row for row in rows if graph.targets[row] in support))
    freed = program.without(Cut(rows=rows, items=support | tables, parts=cleanups.code))
    throwers = [
        items[n].name
        for n in sorted(needing)
        if n not in freed and items[n].kind is Kind.CODE and owners.is_runtime(n)
    ]
    how = "Compile C++ with -fno-exceptions: your code neither throws nor catches"
    if throwers:
        freed = program.without(Cut(rows=rows, kept=support, parts=cleanups.code))
        how += f". The unwinder stays, because the C++ library needs it in {listed(throwers)}"
    yield Finding(
        rule="exceptions",
        subject="C++ exceptions",
        freed=freed,
        figure=Figure.ESTIMATE,
        effort=Effort.SETTING,
        how=how,
    )


# C++ type information in a program that asks for none.


def rtti(program: Program) -> Iterator[Finding]:
    graph, items = program.graph, program.items
    infos = program.named(*(name for name in program.symbols if name.startswith("typeinfo for ")))
    rows = [
        row
        for row in program.index.rows_into(infos)
        if not program.owners.is_runtime(graph.sources[row])
    ]
    users = [items[graph.sources[row]] for row in rows]
    # Code refers to type information for typeid and dynamic_cast.
    if any(user.kind is Kind.CODE for user in users):
        return
    in_vtables = [
        row
        for row in rows
        if items[graph.sources[row]].kind is Kind.VTABLE
        and not items[graph.sources[row]].name.startswith(("vtable for std::", "vtable for __cxx"))
    ]
    if in_vtables:
        yield Finding(
            rule="rtti",
            subject="C++ type information",
            freed=program.without(Cut(rows=in_vtables)),
            figure=Figure.COUNTED,
            effort=Effort.SETTING,
            how="Compile C++ with -fno-rtti: no dynamic_cast was found",
            cost="typeid and dynamic_cast no longer compile",
        )


# C's assert: its texts, its calls, and the printing that only it needs.

_HANDLERS = ("__assert_func", "__assert_fail", "__assert")


def asserts(program: Program) -> Iterator[Finding]:
    if program.has_rust:
        return
    calls = program.index.rows_into(program.named(*_HANDLERS))
    rows = [row for row in calls if not program.owners.is_runtime(program.graph.sources[row])]
    if not rows:
        return
    checks = statements(program, rows, whole_lines=True)
    if program.snapshot.target.chips:
        how = "In sdkconfig, set CONFIG_COMPILER_OPTIMIZATION_ASSERTIONS_SILENT=y"
        cost = "A failed assert aborts without a message"
        figure = Figure.AT_MOST  # the checks themselves stay, and so do prebuilt libraries' texts
    else:
        how, cost = "Compile with -DNDEBUG", "assert no longer checks anything"
        figure = Figure.ESTIMATE
    yield Finding(
        rule="asserts",
        subject="assert",
        freed=program.without(Cut(rows=checks.rows, parts=checks.code)),
        figure=figure,
        effort=Effort.DIAGNOSTICS,
        how=how,
        cost=cost,
    )


# Functions and data that nothing uses, and that the linker could not or did not throw away.

_SPLIT = "-ffunction-sections"
_MIN_BLIND_SHARE = 0.02


def uncollected(program: Program) -> Iterator[Finding]:
    if program.has_rust:
        return  # rustc asks for both by itself
    items, owners = program.items, program.owners
    unused = [
        n for n in program.index.unreached if items[n].origin == "symbol" and owners.is_own(n)
    ]
    # A virtual function is not unused just because the way to its table is not seen.
    uncalled = (n for n in unused if items[n].kind is Kind.CODE and not program.index.rows_to(n))
    code = sum(items[index].size for index in uncalled)
    options = [each.options for each in program.own_compiled]
    is_split = bool(options) and all(_SPLIT in each or "-flto" in each for each in options)
    # Otherwise these are more likely reached in a way that the references do not show.
    if not code or owners.main in unused or (is_split and program.clues.collected):
        return
    if (is_split or not options) and code < _MIN_BLIND_SHARE * program.snapshot.flash:
        return
    if is_split:
        how = "Link with -Wl,--gc-sections"
    else:
        how = f"Compile with {_SPLIT} -fdata-sections, and link with -Wl,--gc-sections"
    largest = sorted(unused, key=lambda index: -items[index].size)
    yield Finding(
        rule="uncollected",
        subject=f"unused {listed(items[index].name for index in largest)}",
        freed=program.bytes_of(program.index.unreached),
        figure=Figure.AT_MOST,
        effort=Effort.SETTING,
        how=f"{how}. The linker script must KEEP the vector table",
    )
