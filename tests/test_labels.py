"""Names as people read them."""

import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import sizer
from sizer.analysis.labels import labelled_reference
from sizer.analysis.selection import Names, Subject
from sizer.analysis.stack.functions import Functions
from sizer.model.labels import label_of
from sizer.model.labels.shortening import shortened
from sizer.render.document import Bar, Column, Document, Line, Name, Table
from sizer.render.formats.text import draw_text
from tests.builds import built, rust, thumb, under
from tests.paths import elf

BODY = "app::ota::__update_task::__update_task_inner_function::{closure}"
POLL = f"<embassy_executor::raw::TaskStorage<{BODY}>>::poll"
MAIN = "app::__main::____embassy_main_task::____embassy_main_task_inner_function::{closure}"
STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>"


@pytest.mark.parametrize(
    ("name", "label"),
    [
        (POLL, "task app::ota::update"),
        (
            "<embassy_executor::raw::TaskStorage<app::__log_task<hal::Uart<u8>>::{closure}>>::poll",
            "task app::log",
        ),
        (f"jump table in {POLL}", "jump table in task app::ota::update"),
        (f"<embassy_executor::raw::TaskStorage<{MAIN}>>::poll", "task app::main"),
        ("app::__blink_task::{{closure}}", "task app::blink"),
        (f"{BODY}::{{closure}}", "closure in task app::ota::update"),
        (f"{BODY}::BUFFER", "app::ota::update::BUFFER"),
        ("<app::Peer>::send::{closure}::{closure}", "closure in app::Peer::send"),
        ("core::ptr::drop_in_place::<app::Request>", "drop of app::Request"),
        ("app::__cortex_m_rt_TIM3", "interrupt app::TIM3"),
        ("app::__cortex_m_rt_main", "app::main"),
        ("app::io::__esp_hal_internal_on_edge", "interrupt app::io::on_edge"),
        (
            "<rtic::export::executor::AsyncTaskExecutor<fw::app::blink::{closure}>>::poll",
            "task fw::app::blink",
        ),
        ("fw::app::__rtic_internal_blink_spawn", "spawn of task fw::app::blink"),
        ("fw::app::__rtic_internal_shared_resource_led", "shared resource fw::app::led"),
        ("app::run(int)::{lambda(int)#1}::operator()(int) const", "lambda in app::run"),
        ("app::run(int)::'lambda'(int)::operator()(int) const", "lambda in app::run"),
        (
            f"std::vector<{STRING}, std::allocator<{STRING}>>::clear()",
            "std::vector<std::string>::clear()",
        ),
        ("_GLOBAL__sub_I__ZN5Motor4stopEv", "static constructors near Motor"),
        ("__vector_16", "interrupt 16"),
        ("<app::Peer as core::fmt::Debug>::fmt", "<app::Peer as core::fmt::Debug>::fmt"),
        ('"app::run::{closure}"', '"app::run::{closure}"'),
    ],
)
def test_the_label_of_a_name(name, label):
    assert label_of(name) == label


def test_an_async_function_is_told_from_a_closure_only_by_dwarf():
    assert label_of("app::serve::{closure}", is_async=True) == "async app::serve"


@pytest.mark.parametrize("length", [30, 45, 60])
@pytest.mark.parametrize(
    ("name", "own"),
    [
        (
            "<serde_json::de::Deserializer<serde_json::read::SliceRead> as "
            "serde::de::Deserializer>::deserialize_struct::<app::api::Command>",
            "app::api::Command",
        ),
        (
            "<esp_sync::Mutex<esp_hal::clocks::ClockTree>>::with::<(), app::tick::{closure}>",
            "app::tick",
        ),
        (
            "<<app::Request as serde::de::Deserialize>::deserialize::__Visitor as "
            "serde::de::Visitor>::visit_enum",
            "visit_enum",
        ),
        (
            "void std::vector<Sensor>::_M_realloc_insert<Sensor const&>("
            "__gnu_cxx::__normal_iterator<Sensor*, std::vector<Sensor>>, Sensor const&)",
            "Sensor",
        ),
        ("jump table in app::drivers::display::panel::controller::ili9341::write_row", "write_row"),
    ],
)
def test_a_shortened_name_keeps_the_users_part(name, own, length):
    assert own in shortened(name, length)


PIECES = ["a", "Bcd", "::", "<", ">", "(", ")", " as ", ", ", "{closure}", "table in ", "operator<"]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.integers(1, 60))
def test_any_text_is_made_to_fit_unless_it_is_as_short_as_can_be(text, length):
    short = shortened(label_of(text), length)
    assert len(short) <= max(length, len(shortened(label_of(text), 0)))


@pytest.mark.parametrize(
    ("text", "length", "short"),
    [
        ("core::cell::BorrowMutError::fmt", 12, "…::BorrowMutError::fmt"),
        ("compiler_builtins", 16, "compiler_builtins"),
        (
            "core::fmt::float::float_to_decimal_common_exact<f32>",
            24,
            "…::float_to_decimal_common_exact",
        ),
        (
            "panic location in core::num::flt2dec::digits_to_dec_str",
            30,
            "panic … digits_to_dec_str",
        ),
        ("app::console::run → app::link::serve", 30, "app::…::run → app::…::serve"),
        ("crates/signal-processing/src/filter.rs:12", 24, "…/src/filter.rs:12"),
        ('"the sensor did not answer in time"', 24, '"the sensor … in time"'),
        ('"the sensor did not answer in ti…"', 24, '"the sensor did not …"'),
        ('"…/sensor-0.5.0/src/print.rs"', 28, '"…/src/print.rs"'),
        ('67 strings "000102030405060708…" …', 24, "67 strings …"),
        ("panic location in usb::BosWriter::capability", 30, "panic … BosWriter::capability"),
        ('"00010203040506070809"', 14, '"00010203040…"'),
    ],
)
def test_only_a_string_is_cut_inside_a_word(text, length, short):
    assert shortened(text, length) == short


@pytest.mark.parametrize("length", [0, 12, 20, 30, 45])
def test_every_word_of_a_shortened_name_is_whole(length):
    names = {label_of(item.name) for item in built("m4-float")._measured.items}
    for name in (name for name in names if not name.startswith('"')):
        words = set(re.findall(r"\w+", shortened(name, length)))
        assert words and words <= set(re.findall(r"\w+", name)), name


def test_a_shortened_name_can_be_typed_back():
    whole = max((item.name for item in built("m4-float")._measured.items), key=len)
    short = shortened(label_of(whole), 30)
    assert "…" in short
    assert whole in sizer.why(built("m4-float"), short).matches


def test_tasks_with_legacy_names_are_told_apart_by_the_body_that_each_runs(tmp_path):
    poll = "embassy_executor::raw::TaskStorage$LT$F$GT$::poll"
    blink, serve = (
        rust(f"app::__{task}_task::_$u7b$$u7b$closure$u7d$$u7d$") for task in ("blink", "serve")
    )
    one = {rust(poll): [blink], blink: []}
    base = thumb(tmp_path, one, name="base.elf")
    head = thumb(tmp_path, one | {rust(poll, 2): [serve], serve: []}, name="head.elf")
    (row,) = under(sizer.diff(base, head, by="crate,symbol").rows, "embassy_executor")
    name = "embassy_executor::raw::TaskStorage<app::__serve_task::{{closure}}>::poll"
    assert (row.name, row.label) == (name, "task app::serve")
    polls = under(sizer.report(head, by="crate,symbol").rows, "embassy_executor")
    assert {row.label for row in polls} == {"task app::blink", "task app::serve"}
    assert sizer.why(head, name).matches == (name,)


def with_functions(*names, async_bodies=()):
    """Names for a build with DWARF whose first functions are called so."""
    snapshot = built("m4-base")._measured
    items = list(snapshot.items)
    code = [n for n, item in enumerate(items) if item.kind == "code" and item.origin == "rust"]
    for index, name in zip(code, names, strict=False):
        items[index] = replace(items[index], name=name, aliases=())
    source = replace(snapshot.source, async_bodies=list(async_bodies))
    return replace(snapshot, items=items, source=source), code[: len(names)]


@pytest.mark.parametrize("typed", ["app::ota::update", "task app::ota::update"])
@pytest.mark.parametrize("body", [POLL, BODY, "app::ota::__update_task::{{closure}}"])
def test_a_task_is_found_by_its_path_and_by_its_label(typed, body):
    snapshot, (stub, task) = with_functions("app::ota::update", body)
    names, expected = Names(snapshot), {task} if typed.startswith("task") else {stub, task}
    assert names.items_named(typed) == expected
    assert {span.item for span in names.find(typed).spans} == expected
    assert {span.item for span in names.select(Subject.SYMBOL, typed)} == expected
    functions = Functions(snapshot)
    for nodes in functions.matching(typed), functions.typed(typed):
        assert {functions.calls.items[node] for node in nodes} == expected


@pytest.mark.parametrize("closure", ["{closure}", "{{closure}}"])
def test_a_closure_answers_to_its_function_only_if_it_may_be_async(closure):
    snapshot, (body, other) = with_functions(
        f"app::serve::{closure}", f"app::run::{closure}", async_bodies=["app::serve::{closure}"]
    )

    def selected(pattern, basis):
        return {span.item for span in Names(snapshot, basis).select(Subject.SYMBOL, pattern)}

    assert selected("app::serve", "dwarf") == selected("async app::serve", "dwarf") == {body}
    assert selected("app::run", "dwarf") == set()
    assert selected("app::run", "plain") == {other}


def test_a_vtable_is_labelled_by_its_methods():
    rows = under(sizer.report(built("m4-leak-v0"), by="kind,symbol").rows, "vtable")
    assert any((row.label or "").endswith(" as core::fmt::Write>") for row in rows)


def test_a_row_with_part_of_a_function_gives_its_whole_size():
    whole = {row.name: row.bytes for row in sizer.report(built("m4-base"), by="symbol").rows}
    parts = under(sizer.report(built("m4-base"), by="crate,symbol").rows, "checksum")
    assert [row.whole for row in parts] == [whole[row.name] for row in parts]


def test_a_table_is_not_named_after_a_closure_that_searches_any_table():
    rows = sizer.report(elf("m4-leak"), by="symbol", filter="table in opcodes::float_code").rows
    assert [row.label for row in rows if row.kind == "table"] == [None]


def test_newlib_nanos_snprintf_has_the_name_that_was_written(tmp_path, program):
    source = '#include <stdio.h>\nchar b[9];\nint main(int n) { return snprintf(b, 9, "%d", n); }\n'
    (tmp_path / "main.c").write_text(source)
    flags = "-mcpu=cortex-m4 -mthumb -Os --specs=nano.specs --specs=nosys.specs main.c -o fw.elf"
    subprocess.run([program("arm-none-eabi-gcc"), *flags.split()], cwd=tmp_path, check=True)
    shown = {row.label or row.name for row in sizer.report(tmp_path / "fw.elf", by="symbol").rows}
    assert shown & {"snprintf", "sniprintf"} == {"snprintf"}


def test_a_reference_from_an_async_function_is_labelled_so():
    snapshot = built("m4-base")._measured
    source = replace(snapshot.source, async_bodies=["app::serve::{closure}"])
    ends = "app::serve::{closure}", "app::run::{closure}"
    through = labelled_reference(replace(snapshot, source=source), *ends, None)
    assert (through.from_label, through.to_label) == ("async app::serve", None)


def test_a_narrow_table_folds_a_cell_and_drops_its_bars_before_it_cuts_a_word():
    ends = (Name("app::radio::send_with_retries"), " → ", Name("crc::checksum_of_whole_frame"))
    columns = (Column("size", True), Column("reference"), Column(""))
    table = Table(columns, (Line(("64 B", ends, Bar(1.0))),), titled=False)
    assert draw_text(Document("", (table,)), 40).splitlines() == [
        "64 B  app::radio::send_with_retries",
        "        → …::checksum_of_whole_frame",
    ]
