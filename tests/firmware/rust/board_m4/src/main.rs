//! Runs the engine on a Cortex-M4F, with programs read from a memory-mapped serial port.
#![no_std]
#![no_main]

use core::fmt::Write;
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicU32, Ordering};

use cortex_m_rt::{entry, exception};

const SERIAL_DATA: *mut u32 = 0x4000_4404 as *mut u32;

static TICKS: AtomicU32 = AtomicU32::new(0);

struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        for byte in text.bytes() {
            unsafe { SERIAL_DATA.write_volatile(byte.into()) };
        }
        Ok(())
    }
}

fn receive() -> u8 {
    unsafe { SERIAL_DATA.read_volatile() as u8 }
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let _ = writeln!(Console, "{info}");
    loop {}
}

#[exception]
fn SysTick() {
    TICKS.fetch_add(1, Ordering::Relaxed);
}

#[entry]
fn main() -> ! {
    let mut program = [0; 96];
    loop {
        let received = &mut program[..usize::from(receive())];
        received.fill_with(receive);
        engine::serve(received, &mut Console);
        let _ = writeln!(Console, "uptime: {} ticks", TICKS.load(Ordering::Relaxed));
    }
}
