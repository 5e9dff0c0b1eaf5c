"""Undo what rustc and the macros of embedded frameworks do to the names that a user wrote."""

import re

from sizer.model.names import generic_of

# Each applies anywhere in a name, also inside type arguments, and in this order.
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\{\{(\w+)\}\}", r"{\1}"),  # legacy mangling doubles the braces
        # #[embassy_executor::task]
        (r"(::__\w+_task)<[^{}]*>(?=::\{closure\})", r"\1"),  # older ones can be generic
        (r"::__(\w+)_task(?:::__\1_task_inner_function)?::\{closure\}", r"::\1::{task}"),
        (r"::__(\w+)_task::__\1_task_inner_function\b", r"::\1"),
        (r"::\{task\}(?=::\w)", ""),
        # The entry point, under cortex-m-rt, riscv-rt, xtensa-lx-rt and embassy
        (r"(?:::__main)?::__(?:embassy|cortex_m_rt|risc_v_rt_|xtensa_lx_rt)_main\b", "::main"),
        # #[derive(Serialize, Deserialize)] hides its code in a constant without a name.
        (r"::_::<impl [\w:]+(?:<'\w+>)? for [\w:]+::(\w+)>", r"::\1"),
    )
)

_CLOSURES = r"(?:::\{closure\})+"
_PATH = r"((?:\w+::)+)"

# The first that matches the whole name gives the label.
_FORMS = tuple(
    (re.compile(pattern), label)
    for pattern, label in (
        (r"<?embassy_executor::raw::TaskStorage<(.+)::\{task\}>>?::poll", r"task \1"),
        (r"<?rtic::(?:\w+::)*AsyncTaskExecutor<(.+)::\{closure\}>>?::poll", r"task \1"),
        (r"(.+)::\{task\}", r"task \1"),
        (rf"(.+)::\{{task\}}{_CLOSURES}", r"closure in task \1"),
        (rf"<core::future::poll_fn::PollFn<(.+?){_CLOSURES}> as \S+>::poll", r"poll_fn in \1"),
        (rf"{_PATH}__cortex_m_rt_(\w+?)(?:_trampoline)?", r"interrupt \1\2"),
        (rf"{_PATH}__esp_hal_internal_(\w+)", r"interrupt \1\2"),
        (rf"{_PATH}__rtic_internal_(shared|local)_resource_(\w+)", r"\2 resource \1\3"),
        (rf"{_PATH}__rtic_internal_local_(\w+)", r"local resource \1\2"),
        (rf"{_PATH}__rtic_internal_(\w+)_EXEC", r"executor of task \1\2"),
        (rf"{_PATH}__rtic_internal_(\w+)_(?:FQ|INPUTS)", r"queue of task \1\2"),
        (rf"{_PATH}__rtic_internal_(\w+?)_(spawn(?:_after|_at)?|waker)", r"\3 of task \1\2"),
    )
)

# Code that rustc writes around a type. The label is these words, and then the type's own label.
_WRAPPERS = tuple(
    (re.compile(pattern), words)
    for pattern, words in (
        (r"core::ptr::drop_(?:in_place|glue)(?:::)?<(.{2,})>", "drop of"),
        (r"<(.+) as core::ops::function::Fn\w*<.*>>::call\w*::\{shim:vtable\}", "vtable shim for"),
        (r"<(?:&mut |&)?(.+\}) as core::ops::function::Fn\w*<.*>>::call\w*", "call of"),
    )
)
_CLOSURE = re.compile(rf"(.+?)({_CLOSURES})")
_INHERENT = re.compile(r"^<([\w:]+)>(?=::)")


def rust_label(name: str, is_async: bool) -> str:
    if "::" not in name:
        return name
    for pattern, replacement in _REWRITES:
        name = pattern.sub(replacement, name)
    for pattern, words in _WRAPPERS:
        if wrapped := pattern.fullmatch(name):
            return f"{words} {_unwrapped(wrapped[1], is_async)}"
    return _unwrapped(name, is_async)


def _unwrapped(name: str, is_async: bool) -> str:
    for pattern, label in _FORMS:
        if form := pattern.fullmatch(name):
            return form.expand(label)
    if closure := _CLOSURE.fullmatch(name):
        function = _INHERENT.sub(r"\1", closure[1])
        if not is_async:
            return f"closure in {function}"
        is_whole_body = closure[2].count("::") == 1
        return f"async {function}" if is_whole_body else f"async block in {function}"
    return name


def closure_path(name: str) -> str:
    """The one spelling of a closure under both manglings, whatever its type arguments."""
    return generic_of(name).replace("{{closure}}", "{closure}")
