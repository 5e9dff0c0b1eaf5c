"""One file for each rule. Its `find` gives the rule's findings, and none if it does not apply."""

from collections.abc import Callable, Iterable

from sizer.analysis.savings.program import Finding, Program
from sizer.analysis.savings.rules import (
    asserts,
    debug_format,
    double_math,
    drop_library,
    drop_reference,
    exceptions,
    float_format,
    float_printf,
    full_newlib,
    generic_copies,
    identical_functions,
    large_buffers,
    log_level,
    panic_locations,
    panic_messages,
    path_prefixes,
    rtti,
    uncollected,
    zero_data,
)

RULES: tuple[Callable[[Program], Iterable[Finding]], ...] = (
    drop_library.find,
    drop_reference.find,
    debug_format.find,
    float_format.find,
    panic_messages.find,
    panic_locations.find,
    path_prefixes.find,
    log_level.find,
    generic_copies.find,
    float_printf.find,
    full_newlib.find,
    exceptions.find,
    rtti.find,
    double_math.find,
    asserts.find,
    uncollected.find,
    zero_data.find,
    identical_functions.find,
    large_buffers.find,
)
