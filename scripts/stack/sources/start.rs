// What every Rust program starts with. Only those that format keep the line that is marked so.
#![no_std]
#![no_main]
#![allow(warnings, static_mut_refs)]
use core::{
    cell::Cell, fmt::{self, Write}, hint::black_box, mem::{self, MaybeUninit}, pin::{Pin, pin}, ptr,
    sync::atomic::{AtomicPtr, Ordering}, task::*,
};

type Action = fn(u32) -> u32;
const PORT: *mut u32 = 0x4000_0000 as _;
fn read() -> u32 { unsafe { PORT.read_volatile() } }
fn write(value: u32) { unsafe { PORT.write_volatile(value) } }
fn end() -> ! { loop { unsafe { PORT.add(1).write_volatile(0) } } }

/// 0, 1 and 2, in an order that the compiler cannot know.
fn each() -> impl Iterator<Item = usize> {
    let first = read() as usize % 3;
    (0..3).map(move |i| (first + i) % 3)
}

#[inline(always)]
fn locals<const N: usize>() { black_box(&mut MaybeUninit::<[u8; N]>::uninit()); }

struct Uart;
impl Write for Uart {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() { write(byte.into()) }
        Ok(())
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    write!(Uart, "{info}"); // formats
    loop {}
}

unsafe extern "C" {
    static mut _sidata: u32; static mut _sdata: u32; static mut _edata: u32;
    static mut _sbss: u32; static mut _ebss: u32;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Reset() -> ! {
    let (mut from, mut to) = (&raw mut _sidata, &raw mut _sdata);
    while to < &raw mut _edata {
        to.write_volatile(from.read_volatile());
        (from, to) = (from.wrapping_add(1), to.wrapping_add(1));
    }
    to = &raw mut _sbss;
    while to < &raw mut _ebss { to.write_volatile(0); to = to.wrapping_add(1); }
    core::sync::atomic::compiler_fence(Ordering::SeqCst);
    write(application(read()));
    end()
}
#[unsafe(no_mangle)] extern "C" fn Fault() { loop { write(0) } }
#[unsafe(no_mangle)] extern "C" fn SysTick() { write(1) }

#[cfg(target_arch = "arm")]
core::arch::global_asm!(".section .vectors, \"a\"", ".type vectors, %object", "vectors:",
    ".word _top, {0}, {1}, {1}, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, {2}", ".size vectors, 64", ".text",
    sym Reset, sym Fault, sym SysTick);
#[cfg(target_arch = "riscv32")]
core::arch::global_asm!(".section .init, \"ax\"", ".global _start", ".type _start, @function",
    "_start: lla sp, _top", "tail {0}", ".size _start, . - _start", ".text", sym Reset);
