"""Built-in groups: run-time support that no one asks for by name."""

import re
from functools import lru_cache

NO_GROUP = "[other]"
# newlib-nano refers to these weakly, so only -u links them.
LINKED_ON_REQUEST = ("_printf_float", "_scanf_float")

_FLOAT_MODE = r"(?:[sdtxhb]f)"
_SOFT_FLOAT = (
    rf"__(?:add|sub|mul|div|neg|powi|cmp|unord|eq|ne|ge|gt|le|lt)(?:{_FLOAT_MODE}|[sdtx]c)[23]$"
    rf"|__(?:extend|trunc){_FLOAT_MODE}{{2}}2$"
    rf"|__fix(?:uns)?{_FLOAT_MODE}[sdt]i$|__float(?:uns?)?[sdt]i{_FLOAT_MODE}$"
    r"|__aeabi_(?:c?[df]r?(?:add|sub|mul|div|neg|cmp\w+)|[dfh]2\w+|u?[il]2[df])$"
    r"|__gnu_(?:[dfh]2[fh]_\w+|float2h_internal)$|__(?:wrap_)?(?:un)?pack_[df]$"
    r"|<?compiler_builtins::float::|<?half::.*(?:_to_b?f\d+|from_f\d+|to_f\d+)"
)
_PANICS = (
    r"<?(?:core|std)::(?:panicking|panic)::|core::\w+::(?:unwrap|expect)_failed"
    r"|core::[\w:]*(?:_fail(?:_rt)?|::panic_\w+|::do_panic)\b|(?:__rustc::)?rust_begin_unwind"
    r"|alloc::\w+::(?:capacity_overflow|handle_alloc_error|handle_error)|panic_\w+::|esp_backtrace::"
    r"|__assert(?:_func|_fail)?$|abort$|(?:esp_)?panic_\w+$"
)
_FORMATTING = (
    r"<?(?:core|alloc)::(?:fmt|num::(?:imp::)?(?:flt2dec|fmt|bignum|diy_float))::"
    r"|.*(?: as |<impl )core::fmt::\w+\b|_*\w{0,4}i?printf\w{0,8}$|_l?dtoa_r$"
)
_UNWINDING = (
    r"_+Unwind_|__(?:gnu_[Uu]nwind|aeabi_unwind|gxx_personality|gcc_personality)|unwinding::"
    r"|__cxa_(?:\w*(?:throw|catch|cleanup|exception|unexpected)|type_match)|rust_eh_personality"
    r"|(?:unwind_phase2|search_EIT_table|get_eit_entry|uw_\w+$|execute_(?:cfa_program|stack_op))"
)
_HEAP = (
    r"(?:_|__wrap_|__real_)?(?:[mc]alloc|realloc|free|memalign|aligned_alloc|sbrk)(?:_r)?$"
    r"|__malloc_\w+$|operator new(?:\[\])?\((?![^,]*, void\*\))|(?:pvPortMalloc|vPortFree)$"
    r"|(?:heap_caps|multi_heap|tlsf|sys_heap|k_heap|umm)_\w+$|k_(?:[mc]alloc|free)$"
    r"|(?:__rustc::)?__(?:rust|rdl|rg)_(?:de|re)?alloc(?:_zeroed)?$|<?alloc::(?:alloc|raw_vec)::"
    r"|.*(?: as |<impl )core::alloc::(?:global::GlobalAlloc|Allocator)\b"
    r"|<?(?:embedded_alloc|esp_alloc|linked_list_allocator|rlsf|talc|alloc_cortex_m)::"
)
_PATTERNS = {
    "soft-float": re.compile(_SOFT_FLOAT),
    "unwinding": re.compile(_UNWINDING),
    "panics": re.compile(_PANICS),
    "formatting": re.compile(_FORMATTING),
    "heap": re.compile(_HEAP),
}
GROUPS = tuple(sorted(_PATTERNS))

_BY_KIND = {"unwind": "unwinding", "panic-location": "panics"}
_RUNTIME = re.compile(
    rf"{_SOFT_FLOAT}|__aeabi_(?:u?[il]|mem|u(?:read|write))\w+$|__gnu_(?:thumb1_case|u?ldivmod)"
    r"|__[a-z]+[qhsdt]i[234]$"
)


# What a compiler calls where the core has no instruction, with the words of C and of Rust for it.
DOUBLE_HELPERS = (
    r"__aeabi_(?:c?d\w+|\w+2d)$"
    r"|__(?:[a-z]+df[23]|truncdfsf2|fix(?:uns)?df[sd]i|float(?:un)?[sd]idf)$"
)
LONG_DIVISION_HELPERS = r"__aeabi_u?ldivmod$|__u?(?:div|mod|divmod)di[34]$"
_OPERATIONS = (
    (re.compile(DOUBLE_HELPERS), "double arithmetic", "f64 arithmetic"),
    (re.compile(LONG_DIVISION_HELPERS), "64-bit division", "64-bit division"),
    (re.compile(_SOFT_FLOAT), "float arithmetic", "float arithmetic"),
)


def operation_of(name: str, is_rust: bool) -> str | None:
    """What the source does where a compiler calls this helper."""
    helper = name.rpartition("::")[2]
    found = (rust if is_rust else c for helpers, c, rust in _OPERATIONS if helpers.match(helper))
    return next(found, None) if helper.startswith("__") else None


def is_compiler_runtime(name: str) -> bool:
    """Whether this is one of the helpers that libgcc or compiler_builtins provides."""
    return name.startswith("__") and _RUNTIME.match(name) is not None


def group_of_kind(kind: str) -> str | None:
    return _BY_KIND.get(kind)


@lru_cache(maxsize=1 << 16)
def group_of_name(name: str) -> str | None:
    return next((group for group, pattern in _PATTERNS.items() if pattern.match(name)), None)
