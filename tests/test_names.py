import cxxfilt
import pytest

import sizer
from sizer.model.groups import group_of_name
from sizer.model.names import generic_of, name_pattern
from sizer.readers.names import SymbolName, parse_name
from tests.builds import built, rust, sizes

DISPLAY = "_$LT$app..net..Peer$u20$as$u20$core..fmt..Display$GT$::fmt"


@pytest.mark.parametrize(
    ("symbol", "text", "module"),
    [
        (rust("app::net::send"), "app::net::send", "app::net"),
        (rust("app::net::send") + ".llvm.1234567", "app::net::send", "app::net"),
        (rust("app::COUNT") + ".0", "app::COUNT", "app"),
        (rust("app::net::Peer::new"), "app::net::Peer::new", "app::net"),
        (rust("app::run::_$u7b$$u7b$closure$u7d$$u7d$"), "app::run::{{closure}}", "app"),
        (rust(DISPLAY), "<app::net::Peer as core::fmt::Display>::fmt", "app::net"),
        (
            rust("_$LT$u32$u20$as$u20$wire..ser..Put$GT$::put"),
            "<u32 as wire::ser::Put>::put",
            "wire::ser",
        ),
        (
            rust("_$LT$$RF$T$u20$as$u20$core..fmt..Debug$GT$::fmt"),
            "<&T as core::fmt::Debug>::fmt",
            "core::fmt",
        ),
        (
            rust("_$LT$alloc..vec..Vec$LT$T$GT$$u20$as$u20$wire..Put$GT$::put"),
            "<alloc::vec::Vec<T> as wire::Put>::put",
            "wire",
        ),
        (
            rust("core::ptr::drop_in_place$LT$alloc..vec..Vec$LT$app..net..Peer$GT$$GT$"),
            "core::ptr::drop_in_place<alloc::vec::Vec<app::net::Peer>>",
            "app::net",
        ),
        ("_RNvNtCs1_3app3net4send", "app::net::send", "app::net"),
        ("_RNCNvCs1_3app3runs0_0B3_.llvm.99", "app::run::{closure}", "app"),
        ("_RINvNtCs1_4core5slice4sortmECs2_3app", "core::slice::sort::<u32>", "core::slice"),
        # The impl is in `glue`, which neither the type nor the trait tells.
        (
            "_RNvXNtCs3_4glue2ioNtCs1_3app4PeerNtCs2_4wire3Put3put",
            "<app::Peer as wire::Put>::put",
            "glue::io",
        ),
        ("_RNvYNtCs1_3app4PeerNtCs2_4wire3Put5flush", "<app::Peer as wire::Put>::flush", "wire"),
    ],
)
def test_rust_names_lose_their_hashes_and_give_their_module(symbol, text, module):
    assert parse_name(symbol) == SymbolName(text, "rust", module)


@pytest.mark.parametrize(
    ("symbol", "text"),
    [
        ("_RL", "_RL"),
        ("count.3", "count"),
        ("parse.constprop.0.isra.0", "parse"),
        ("OUTLINED_FUNCTION_41", "[outlined code]"),
        ("__ram_copy_veneer", "thunk to ram_copy"),
        (f"__Thumbv7ABSLongThunk_{rust('app::tick')}", "thunk to app::tick"),
        (".Lanon.0123456789abcdef.7", ""),
        ("__func__.12", ""),
        ("_Znot_a_name", "_Znot_a_name"),
    ],
)
def test_other_names_are_the_same_in_every_build(symbol, text):
    assert parse_name(symbol).text == text


@pytest.mark.parametrize(
    ("symbol", "text"),
    [
        ("_ZN2io4RingINS_4SlotIiEEE4pushEPKc.part.0", "io::Ring<io::Slot<int>>::push(char const*)"),
        ("_ZZ4mainENKUlvE_clEv", "main::'lambda'()::operator()() const"),
        ("_Z1fDn", "f(std::nullptr_t)"),
        ("_ZGTtN2io4Ring5clearEv", "transaction clone for io::Ring::clear()"),
        ("_ZltIcEb1AS0_", "bool operator< <char>(A, A)"),
        ("_ZlsIcEb1AS0_", "bool operator<< <char>(A, A)"),
    ],
)
def test_cxx_names_do_not_depend_on_the_host(monkeypatch, symbol, text):
    monkeypatch.setattr(cxxfilt, "demangle", lambda symbol: "as this host spells it")
    assert parse_name(symbol).text == text


def test_the_host_is_asked_about_a_name_that_llvm_cannot_read(monkeypatch):
    def missing(symbol):
        raise cxxfilt.LibraryNotFound

    monkeypatch.setattr(cxxfilt, "demangle", lambda symbol: "A<B<int> >::f()")
    assert parse_name("_Z9").text == "A<B<int>>::f()"
    monkeypatch.setattr(cxxfilt, "demangle", missing)
    assert parse_name("_Z9").text == "_Z9"


@pytest.mark.parametrize(
    ("name", "generic"),
    [
        ("core::slice::sort::<u32, fn(u8) -> u8>", "core::slice::sort"),
        ("<heapless::Vec<u8, 4>>::push", "heapless::Vec::push"),
        ("heapless::Vec<T,_>::push", "heapless::Vec::push"),
        ("<a::B<C<D>> as e::F<G>>::h", "<a::B as e::F>::h"),
        ("a::<impl b::C<T> for D>::e", "a::<impl b::C for D>::e"),
        ("io::Ring<int>::operator<<(int)", "io::Ring::operator<<(int)"),
    ],
)
def test_instances_of_a_generic_have_one_name(name, generic):
    assert generic_of(name) == generic


def test_brackets_in_a_pattern_are_text():
    assert name_pattern("<[u8] as *>::fmt").match("<[u8] as core::fmt::Debug>::fmt")
    assert not name_pattern("[ab]").match("a")


@pytest.mark.parametrize(
    ("group", "names"),
    [
        (
            "soft-float",
            "__addsf3 __aeabi_dmul __aeabi_ui2d __aeabi_cdcmple __extendhfsf2 __truncsfbf2",
        ),
        (
            "soft-float",
            "__gnu_h2f_ieee __floatundidf __fixunsdfsi compiler_builtins::float::add::add",
        ),
        (
            "panics",
            "core::panicking::panic_fmt core::slice::index::slice_index_fail rust_begin_unwind",
        ),
        ("formatting", "core::fmt::write _vfprintf_r snprintf"),
        ("unwinding", "_Unwind_Resume __gxx_personality_v0 __aeabi_unwind_cpp_pr0"),
        (None, "__udivdi3 __aeabi_idiv __aeabi_memcpy sinf app::float::parse"),
    ],
)
def test_built_in_groups(group, names):
    assert {group_of_name(name) for name in names.split()} == {group}


@pytest.mark.parametrize("build", ["m4-leak", "m4-leak-v0"])
def test_either_mangling_counts_the_instances_of_a_generic(build):
    rows = {row.name: row for row in sizer.report(built(build), by="generic").rows}
    assert rows["engine::spread"].count == 3
    assert sizes(rows.values())["opcodes::float_code"] == 66
