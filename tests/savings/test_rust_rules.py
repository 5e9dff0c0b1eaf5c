"""Each rule for Rust: follow its advice, build again, and compare with `size`."""

import pytest

import sizer
from tests.savings.firmware import offered, steps

STORE = "home/.cargo/registry/src/index-0123456789abcdef"
# The calls that the macros of the log crate make, and nothing more of it.
LOG = """
    use core::sync::atomic::{AtomicUsize, Ordering};
    pub static MAX_LOG_LEVEL_FILTER: AtomicUsize = AtomicUsize::new(0);
    pub static mut SINK: Option<fn(core::fmt::Arguments, usize, &str)> = None;
    #[inline]
    pub fn max_level() -> usize { MAX_LOG_LEVEL_FILTER.load(Ordering::Relaxed) }
    pub mod __private_api {
        #[inline(never)]
        pub fn log(args: core::fmt::Arguments, level: usize, place: &(&str, &str, u32)) {
            unsafe { crate::SINK.map(|sink| sink(args, level, core::hint::black_box(place).0)) };
        }
    }
    pub const MOST: usize = if cfg!(off) { 0 } else if cfg!(info) { 3 } else { 5 };
    #[macro_export]
    macro_rules! log {
        ($level:expr, $($text:tt)+) => {
            if $level <= $crate::MOST && $level <= $crate::max_level() {
                let place = &(module_path!(), module_path!(), line!());
                $crate::__private_api::log(format_args!($($text)+), $level, place)
            }
        };
    }
"""


def checks(count):
    """Functions that can panic in the usual ways, and calls of them."""
    functions = "".join(
        f"""
        #[inline(never)]
        pub fn check{n}(values: &[u32], at: usize) -> u32 {{
            assert!(values.len() != {n + 7}, "frame {n} has the length that marks an error");
            let first = values.get({n}).expect("frame {n} is too short for its header");
            values[at] / first + values[at + {n}..].len() as u32
        }}"""
        for n in range(count)
    )
    calls = "".join(f"black_box(check{n}(black_box(&[]), black_box(1)));" for n in range(count))
    return functions, calls


def test_a_crate(rust_bench):
    crate = rust_bench.crate(
        f"{STORE}/digest-1.0.0/src/lib.rs",
        f"""
        static TABLE: [u32; 256] = [7; 256];
        #[inline(never)] fn round(mut x: u32) -> u32 {{ {steps("round", 60)} x }}
        #[inline] pub fn of(mut x: u32) -> u32 {{
            {steps("of", 20)} round(core::hint::black_box(&TABLE)[x as u8 as usize])
        }}""",
    )
    source = "fn main() {\n#[cfg(not(tidy))] black_box(digest::of(black_box(1)));\n}"
    before, after = rust_bench.rust(source, crate), rust_bench.rust(source, f"{crate} --cfg tidy")
    (saving,) = offered(before, "drop-library", "digest")
    line = (rust_bench.folder / "app.rs").read_text().count("\n")
    assert f"app.rs:{line}" in saving.at
    assert saving.bytes == sizer.why(before, "digest").retained
    rust_bench.holds(saving, before, after)


def test_debug_formatting(rust_bench):
    source = """
        #[derive(Debug)] enum Fault { Timeout { after: u32 }, Overrun(u8, u16), Parity, Noise }
        #[derive(Debug)] struct Status { fault: Option<Fault>, retries: u8, name: &'static str }
        fn main() {
            let status = Status { fault: None, retries: 1, name: "pump" };
            writeln!(Uart, "{} {:?}", 100 / black_box(1), black_box(&status));
        }
    """
    before, after = rust_bench.rust(source), rust_bench.rust(source, "-Zfmt-debug=none")
    (saving,) = offered(before, "debug-format")
    rust_bench.holds(saving, before, after)
    assert not offered(after, "debug-format")


@pytest.mark.parametrize(
    ("rule", "flags"),
    [("panic-messages", "--cfg silent"), ("panic-locations", "-Zlocation-detail=none")],
)
def test_panics(rust_bench, rule, flags):
    functions, calls = checks(12)
    source = f"{functions} fn main() {{ {calls} }}"
    before, after = rust_bench.rust(source), rust_bench.rust(source, flags)
    (saving,) = offered(before, rule)
    rust_bench.holds(saving, before, after)
    assert not offered(after, rule)


def test_path_prefixes(rust_bench):
    for n in range(6):
        rust_bench.write(
            f"{STORE}/frames-1.0.0/src/part{n}.rs",
            f"#[inline(never)] pub fn at(values: &[u8], n: usize) -> u8 {{ values[n] + {n} }}",
        )
    library = (f"{STORE}/frames-1.0.0/src/lib.rs", "".join(f"pub mod part{n};" for n in range(6)))
    calls = "".join(
        f"black_box(frames::part{n}::at(black_box(&[]), black_box(1)));" for n in range(6)
    )
    before = rust_bench.rust(f"fn main() {{ {calls} }}", rust_bench.crate(*library))
    (saving,) = offered(before, "path-prefixes")
    flags = saving.how.partition(": ")[2]
    after = rust_bench.rust(
        f"fn main() {{ {calls} }}", f"{rust_bench.crate(*library, flags)} {flags}"
    )
    rust_bench.holds(saving, before, after)
    assert not offered(after, "path-prefixes")


def test_log_levels(rust_bench):
    lines = "".join(
        f'log::log!({level}, "channel {n} now reads {{}} at level {level}", reading);\n'
        for level in range(1, 6)
        for n in range(6)
    )
    source = f"""
        fn main() {{
            black_box((&raw mut log::SINK, &log::MAX_LOG_LEVEL_FILTER));
            let reading = black_box(1u32);
            writeln!(Uart, "{{}}", 100 / reading);
            {lines}
        }}"""
    before, info, off = (
        rust_bench.rust(source, rust_bench.crate(f"{STORE}/log-0.4.0/src/lib.rs", LOG, flags))
        for flags in ("", "--cfg info", "--cfg off")
    )
    (below_info,) = offered(before, "log-level", "12 log lines below info")
    rust_bench.holds(below_info, before, info)
    (everything,) = offered(before, "log-level", "30 log lines")
    rust_bench.holds(everything, before, off)
    assert not offered(info, "log-level", "below info")
    assert not offered(off, "log-level")


def test_copies_of_a_generic(rust_bench):
    source = """
        trait Pin { fn level(&self) -> u32; }
        struct Numbered<const N: u32>;
        impl<const N: u32> Pin for Numbered<N> { fn level(&self) -> u32 { black_box(N) } }
        #[inline(never)] fn debounce(pin: &%s Pin) -> u32 { let mut x = pin.level(); %s x }
        fn main() { %s }
    """
    calls = "".join(f"black_box(debounce(&Numbered::<{n}>));" for n in range(5))
    before, after = (
        rust_bench.rust(source % (how, steps(1, 30), calls)) for how in ("impl", "dyn")
    )
    (saving,) = offered(before, "generic-copies", "5 copies of app::debounce")
    rust_bench.holds(saving, before, after)
    assert not offered(after, "generic-copies", "debounce")
