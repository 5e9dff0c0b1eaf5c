"""Make up Rust programs, as `c_programs` does, with trait objects, closures and futures."""

import random

_PRELUDE = r"""
#![no_std]
#![no_main]
#![allow(dead_code, unused)]
use core::{fmt::{self, Write}, future::poll_fn, hint::black_box, pin::{Pin, pin}, task::*};
const PORT: *mut u32 = 0x4000_0000 as _;
fn read() -> u32 { unsafe { PORT.read_volatile() } }
fn end() -> ! { loop { unsafe { PORT.add(1).write_volatile(0) } } }
#[inline(always)]
fn locals<const N: usize>() -> u32 {
    let mut words = core::mem::MaybeUninit::<[u32; N]>::uninit();
    black_box(&mut words);
    read()
}
#[unsafe(no_mangle)]
extern "C" fn Reset() -> ! { black_box(f0_0(read())); end() }
#[cfg(target_arch = "arm")]
core::arch::global_asm!(".section .vectors, \"a\"", ".word _top, Reset");
#[cfg(target_arch = "riscv32")]
core::arch::global_asm!(".section .init, \"ax\"", ".global _start", ".type _start, @function",
    "_start: la sp, _top", "tail Reset", ".size _start, . - _start");
"""
_QUIET = "#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { end() }"
_PRINTING = r"""
struct Uart;
impl Write for Uart {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(|byte| unsafe { PORT.write_volatile(byte.into()) });
        Ok(())
    }
}
#[derive(Debug)] enum Mode { Idle, Heat(i16), Fault { code: u8 } }
#[derive(Debug)] struct Zone { name: &'static str, mode: Mode, limits: [u16; 2] }
#[derive(Debug)] struct House { zone: Option<Zone>, on: bool }
struct Degrees(u32);
impl fmt::Display for Degrees {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{} C", self.0 / 10, self.0 % 10)
    }
}
fn zone(x: u32) -> Zone {
    black_box(Zone { name: "hall", mode: Mode::Heat(x as i16), limits: [1, 2] })
}
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! { write!(Uart, "{info}"); end() }
"""
_LOCALS = (0, 0, 1, 3, 6, 10, 18, 25, 45, 75, 130, 280, 530, 1100)
_LEAVES = (
    "x.rotate_left(3)",
    "(((read() as u64) << 32 | x as u64) / ((read() as u64) << 8 | 1)) as u32",
    "(read() as f64 / (read() | 1) as f64 * 3.5) as u32",
    "{ let mut a = [read(), x, read(), 7, read()]; black_box(&mut a[..]).reverse(); a[0] }",
)
_PRINTS = (
    'write!(Uart, "{x} {:#010x}", read()).is_ok() as u32',
    'write!(Uart, "[{:>8}] {}", x, Degrees(x)).is_ok() as u32',
    'write!(Uart, "{:?}", zone(x)).is_ok() as u32',
    'write!(Uart, "{:#?}", zone(x)).is_ok() as u32',
    'write!(Uart, "{:#?}", House { zone: Some(zone(x)), on: true }).is_ok() as u32',
    'write!(Uart, "{:.2}", x as f32 / 7.0).is_ok() as u32',
)


def _direct(name, callees):
    return "", " ^ ".join(f"{callee}(x)" for callee in callees)


def _tail(name, callees):
    return "", f"{callees[0]}({_direct(name, callees[1:])[1]})"


def _matched(name, callees):
    arms = "".join(f"{n} => {callees[n % len(callees)]}(x ^ {n}), " for n in range(6))
    return "", f"(0..6).fold(x, |x, n| match black_box(n) {{ {arms}_ => x }})"


def _table(name, callees):
    count = len(callees)
    table = f"static {name.upper()}: [fn(u32) -> u32; {count}] = [{', '.join(callees)}];"
    return table, f"(0..{count}).fold(x, |x, n| {name.upper()}[black_box(n) % {count}](x))"


def _objects(name, callees):
    trait = name.upper() + "Part"
    parts = [f"trait {trait} {{ fn id(&self) -> u32; fn run(&self, x: u32) -> u32; }}"]
    for n, callee in enumerate(callees):
        methods = (
            f"fn id(&self) -> u32 {{ {n} }} fn run(&self, x: u32) -> u32 {{ {callee}(x) + 1 }}"
        )
        parts.append(f"struct {trait}{n}; impl {trait} for {trait}{n} {{ {methods} }}")
    parts.append(
        f"#[inline(never)] fn {name}_run(part: &dyn {trait}, x: u32) -> u32 "
        "{ locals::<5>() ^ part.run(x) ^ part.id() }"
    )
    calls = (f"{name}_run(&{trait}{n}, x)" for n in range(len(callees)))
    return "\n".join(parts), " ^ ".join(calls)


def _closures(name, callees):
    helper = (
        f"#[inline(never)] fn {name}_twice(act: &mut dyn FnMut(u32) -> u32) -> u32 "
        "{ act(read()) ^ act(1) }"
    )
    return helper, " ^ ".join(f"{name}_twice(&mut |y| {callee}(x ^ y))" for callee in callees)


def _futures(name, callees):
    futures = ", ".join(f"pin!(async {{ black_box({callee}(x)); }})" for callee in callees)
    return "", (
        f"{{ let mut all: [Pin<&mut dyn Future<Output = ()>>; {len(callees)}] = [{futures}]; "
        "for task in black_box(&mut all) { "
        "task.as_mut().poll(&mut Context::from_waker(Waker::noop())); } x }"
    )


_WAYS = (_direct, _direct, _tail, _matched, _table, _objects, _closures)


def rust_program(seed: int, prints: bool = False) -> str:
    choose = random.Random(seed)
    layers = [[f"f{n}_{i}" for i in range(choose.randint(3, 4) if n else 1)] for n in range(4)]
    parts = [_PRELUDE, _PRINTING if prints else _QUIET]
    for depth, layer in enumerate(layers):
        for name in layer:
            if depth == len(layers) - 1:
                before, body = "", choose.choice(_PRINTS if prints else _LEAVES)
            else:
                callees = choose.sample(layers[depth + 1], choose.randint(2, 3))
                way = choose.choice((*_WAYS, _futures, _futures) if depth == 0 else _WAYS)
                before, body = way(name, callees)
            size = choose.choice(_LOCALS[:-4] if prints else _LOCALS)
            own = f"let x = x ^ locals::<{size}>(); " if size else ""
            parts += (before, f"#[inline(never)] fn {name}(x: u32) -> u32 {{ {own}{body} }}")
    return "\n".join(parts)
