"""The full newlib, where newlib-nano would do."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.model.savings import Figure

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


def find(program: Program) -> Iterator[Finding]:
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
        if not to_files <= program.reach.freed(items=formatters - to_files, kept=kept):
            kept |= program.named(*_FOR_FILES)
        freed = program.without(items=formatters | state, kept=kept)
    else:
        freed = program.without(items=state | program.named(*_ALLOCATOR))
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
