"""Log lines below a level: their text, their code, and what only they format."""

import re
from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.analysis.savings.statements import statements
from sizer.model.clues import LogLevel
from sizer.model.names import is_log_call
from sizer.model.savings import Figure

# What ESP-IDF's macros put before each message, perhaps after a colour.
_IDF_MESSAGE = re.compile(r'"(?:\\e\[[\d;]+m)?([EWIDV]) \(%')
_IDF_LEVELS = dict(zip("EWIDV", LogLevel, strict=True))
_IDF_WRITERS = ("esp_log_write", "esp_log")
_WORTH_A_LEVEL = 1.1  # a stricter level is listed if it saves this much more


def find(program: Program) -> Iterator[Finding]:
    calls = program.rows_into(program.named(*filter(is_log_call, program.symbols)))
    levels = _rust_levels(program, calls) if program.has_rust else _idf_levels(program)
    choices = {
        kept.name.lower(): [row for row, level in levels.items() if level > kept]
        for kept in (LogLevel.INFO, LogLevel.WARN, LogLevel.ERROR)
    }
    choices["off"] = calls
    milder = 0
    for kept, rows in choices.items():
        if rows and (finding := _finding(program, rows, kept)).bytes > _WORTH_A_LEVEL * milder:
            milder = finding.bytes
            yield finding


def _finding(program: Program, rows: list[int], kept: str) -> Finding:
    lines = statements(program, rows, program.named("log::MAX_LOG_LEVEL_FILTER"), whole_lines=True)
    if program.has_rust:
        how = f'In Cargo.toml, give the log crate features = ["release_max_level_{kept}"]'
    else:
        how = (
            f"In sdkconfig, set CONFIG_LOG_DEFAULT_LEVEL_{kept.upper()}=y and "
            "CONFIG_LOG_MAXIMUM_EQUALS_DEFAULT=y"
        )
    return Finding(
        rule="log-level",
        subject=f"{len(rows):,} log lines" + ("" if kept == "off" else f" below {kept}"),
        freed=program.without(lines.rows, parts=lines.code),
        figure=Figure.ESTIMATE,
        effort=Effort.DIAGNOSTICS,
        how=how,
        cost="These lines cannot be turned on at run time",
    )


def _rust_levels(program: Program, calls: list[int]) -> dict[int, LogLevel]:
    """For each call whose level is known, that level."""
    known = {(call.item, call.site): call.level for call in program.clues.log_calls}
    places = {row: (program.graph.sources[row], program.graph.sites[row]) for row in calls}
    return {row: known[place] for row, place in places.items() if place in known}


def _idf_levels(program: Program) -> dict[int, LogLevel]:
    """For each call that writes a log line, the level in the last message before it."""
    graph, levels = program.graph, {}
    calls = set(program.rows_into(program.named(*_IDF_WRITERS)))
    for function in {graph.sources[row] for row in calls}:
        level = None
        for row in graph.rows_from(function):
            if row in calls and level:
                levels[row], level = level, None
            elif message := _IDF_MESSAGE.match(program.items[graph.targets[row]].name):
                level = _IDF_LEVELS[message[1]]
    return levels
