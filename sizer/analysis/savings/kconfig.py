"""Savings from the Kconfig options of Zephyr and ESP-IDF."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from sizer.analysis.graph import Cut
from sizer.analysis.savings.pricing import (
    BuildOption,
    BuildToShrink,
    PricedEdit,
    Sdk,
    after_float_formats,
    whole_lines,
    with_arguments,
)
from sizer.model.savings import Effect, Figure
from sizer.model.settings import Setting

CONFIG_FILES: dict[Sdk, str] = {"zephyr": "prj.conf", "esp-idf": "sdkconfig.defaults"}


class KconfigOption(Struct, frozen=True, kw_only=True):
    """Lines for a project's configuration, and patterns for the code that goes with them.

    An option without patterns has no price until it is built.
    """

    sdk: Sdk
    rule: str
    lines: tuple[str, ...]
    effect: Effect
    cost: str = ""
    applies: Callable[[BuildToShrink], bool] = lambda build: True
    macros: str = ""  # matches the functions that its macros call. Their whole lines go
    macros_in: str = ""  # matches the only files in which they do
    arguments: str = ""  # the same, where the line's test stays
    files: str = ""  # matches the files whose functions go
    names: str = ""  # matches further functions and tables that go, inlined or not
    figure: Figure = Figure.ESTIMATE


def _is_on(*names: str) -> Callable[[BuildToShrink], bool]:
    return lambda build: build.is_set(*names)


_LOG_CALLS = r"z_(?:impl_z_)?log_msg2?_\w*create\w*$|z_log_minimal_\w+$|log_(?:[0-3n]|hexdump)$"
_LOG_MODES = ("DEFERRED", "IMMEDIATE")
_LOG_FILES = r"/subsys/logging/(?!log_minimal)|/shell_log_backend\.c$"
_LOG_TABLES = r"log_(?:const|dynamic|backend)_|shell_cmd_log$|\w*enable_logger|\w+_log_backend$"

# The sources are each SDK's Kconfig files and its guide to a smaller footprint.
OPTIONS = (
    KconfigOption(
        sdk="zephyr",
        rule="asserts",
        lines=("CONFIG_ASSERT=n",),
        effect=Effect.DIAGNOSTICS,
        cost="__ASSERT no longer checks anything",
        macros=r"assert_(?:post_action|print)$|z_spin_(?:\w*valid|lock_set_owner)$",
    ),
    KconfigOption(
        sdk="zephyr",
        rule="asserts",
        lines=("CONFIG_ASSERT_VERBOSE=n",),
        effect=Effect.DIAGNOSTICS,
        cost="A failed __ASSERT still stops the program, but prints no message",
        arguments=r"assert_print$",
    ),
    KconfigOption(
        sdk="zephyr",
        rule="log-level",
        lines=("CONFIG_LOG=n",),
        effect=Effect.DIAGNOSTICS,
        cost="No log lines, also none from a fault. printk still works",
        macros=_LOG_CALLS,
        files=_LOG_FILES,
        names=_LOG_TABLES,
    ),
    KconfigOption(
        sdk="zephyr",
        rule="log-level",
        lines=("CONFIG_LOG_MODE_MINIMAL=y",),
        effect=Effect.DIAGNOSTICS,
        cost="Log lines go straight to printk, without times, filters or other backends",
        # Before Zephyr 2.5 there was no choice of modes.
        applies=_is_on(*(f"CONFIG_LOG{n}_MODE_{m}" for n in ("", 2) for m in _LOG_MODES)),
        files=_LOG_FILES,
        names=_LOG_TABLES,
    ),
    KconfigOption(
        sdk="zephyr",
        rule="fault-dump",
        lines=("CONFIG_FAULT_DUMP=0",),
        effect=Effect.DIAGNOSTICS,
        cost="A fault no longer tells its cause",
        macros=_LOG_CALLS,
        macros_in=r"/arch/arm/core/.*/fault\.c$",
    ),
    KconfigOption(
        sdk="zephyr",
        rule="float-printf",
        lines=("CONFIG_CBPRINTF_FP_SUPPORT=n",),
        effect=Effect.NONE,
        names=r"encode_float(?:\.|$)",
    ),
    KconfigOption(
        sdk="zephyr",
        rule="shell",
        lines=("CONFIG_SHELL=n",),
        effect=Effect.REMOVES,
        cost="The shell and all its commands",
        files=r"/subsys/shell/",
        names=r"shell_cmd_|__init_\w*shell",
    ),
    KconfigOption(
        sdk="zephyr",
        rule="optimization",
        lines=("CONFIG_SIZE_OPTIMIZATIONS=y",),
        effect=Effect.NONE,
        cost="Code may be slower",
        applies=_is_on(
            "CONFIG_SPEED_OPTIMIZATIONS", "CONFIG_DEBUG_OPTIMIZATIONS", "CONFIG_NO_OPTIMIZATIONS"
        ),
    ),
    KconfigOption(
        sdk="zephyr",
        rule="lto",
        lines=("CONFIG_LTO=y", "CONFIG_ISR_TABLES_LOCAL_DECLARATION=y"),
        effect=Effect.NONE,
        cost="Longer builds",
        applies=_is_on("CONFIG_ISR_TABLES_LOCAL_DECLARATION_SUPPORTED"),
    ),
    KconfigOption(
        sdk="esp-idf",
        rule="asserts",
        lines=("CONFIG_COMPILER_OPTIMIZATION_ASSERTIONS_SILENT=y",),
        effect=Effect.DIAGNOSTICS,
        cost="A failed assert aborts without a message",
        arguments=r"__assert_func$",
        figure=Figure.AT_MOST,  # the texts of prebuilt libraries stay
    ),
    KconfigOption(
        sdk="esp-idf",
        rule="error-names",
        lines=("CONFIG_ESP_ERR_TO_NAME_LOOKUP=n",),
        effect=Effect.DIAGNOSTICS,
        cost="esp_err_to_name no longer knows the errors' names",
        names=r"esp_err_msg_table$",
    ),
    KconfigOption(
        sdk="esp-idf",
        rule="checks",
        lines=("CONFIG_COMPILER_OPTIMIZATION_CHECKS_SILENT=y",),
        effect=Effect.DIAGNOSTICS,
        cost="ESP_RETURN_ON_ERROR and its like log nothing",
        applies=lambda build: bool(build.kconfig) and (build.clues.idf_version or (0, 0)) >= (4, 4),
    ),
    KconfigOption(
        sdk="esp-idf",
        rule="optimization",
        lines=("CONFIG_COMPILER_OPTIMIZATION_SIZE=y",),
        effect=Effect.NONE,
        cost="Code may be slower, and is harder to debug",
        applies=lambda build: bool(build.not_for_size or build.kconfig),
    ),
)


def edit_of(sdk: Sdk, *lines: str) -> str:
    how = f"In {CONFIG_FILES[sdk]}, set {' and '.join(lines)}"
    also = ". An sdkconfig that exists wins, so choose the same in idf.py menuconfig"
    return f"{how}{also}" if sdk == "esp-idf" else how


def held_to_settings(build: BuildToShrink, edits: Iterable[PricedEdit]) -> Iterator[PricedEdit]:
    """Without those that set an option to what it is. The others get the lines that set it now."""
    for edit in edits:
        if not (build.kconfig and edit.options and edit.options[0].kind == "kconfig"):
            yield edit
            continue
        name, _, value = edit.options[0].words[0].partition("=")
        present = build.kconfig.get(name, Setting("kconfig", None))
        # Among an ELF file's symbols, y is 1.
        if (present.value or "n") not in ((value, "1") if value == "y" else (value,)):
            yield replace(edit, at=tuple(each.at for each in present.requests if each.at))


def priced_options(build: BuildToShrink) -> Iterator[PricedEdit]:
    for option in _options_of(build):
        if _has_price(option):
            yield _edit(build, option, build.without(_cut(build, option)))


def unpriced_options(build: BuildToShrink) -> list[PricedEdit]:
    """Those that only a build can price."""
    edits = (_edit(build, option, {}) for option in _options_of(build) if not _has_price(option))
    return list(held_to_settings(build, edits))


def _options_of(build: BuildToShrink) -> list[KconfigOption]:
    return [option for option in OPTIONS if option.sdk == build.sdk and option.applies(build)]


def _has_price(option: KconfigOption) -> bool:
    return any((option.macros, option.arguments, option.files, option.names))


def _edit(build: BuildToShrink, option: KconfigOption, freed: dict[int, int]) -> PricedEdit:
    name = option.lines[0].partition("=")[0]
    edit = PricedEdit(
        rule=option.rule,
        subject=name,
        freed=freed,
        figure=option.figure,
        effect=option.effect,
        how=edit_of(option.sdk, *option.lines),
        cost=option.cost,
        choice=option.rule,
        options=(BuildOption("kconfig", option.lines),),
    )
    return after_float_formats(build, edit) if option.rule == "float-printf" else edit


def _cut(build: BuildToShrink, option: KconfigOption) -> Cut:
    calls = build.index.rows_into(build.matching(option.macros))
    if option.macros_in:
        callers = build.in_files(option.macros_in)
        calls = [row for row in calls if build.graph.sources[row] in callers]
    lines = whole_lines(build, calls, wrappers=option.macros)
    printing = build.editable_uses(build.matching(option.arguments))
    # Zephyr still passes the file to the function that stops the program.
    files = dict(build.clues.paths) if option.sdk == "zephyr" else {}
    arguments = with_arguments(build, printing, kept=files)
    return Cut(
        rows={*lines.rows, *arguments.rows},
        items=build.in_files(option.files) | build.matching(option.names),
        calls=build.inlined(re.compile(option.names).match) if option.names else (),
        parts=Counter(lines.parts) + Counter(arguments.parts),
    )
