//! A power meter with formatting, vtables, panics and statics. `build.py` makes its objects.
#![no_std]
#![no_main]

use core::fmt::{self, Write};
use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

struct Uart;

impl Write for Uart {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            unsafe { (0x4000_4404 as *mut u8).write_volatile(byte) };
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy)]
enum Event {
    Idle,
    Load(u16),
    Surge { volts: u16, phase: u8 },
    Outage,
    Tamper(&'static str),
}

trait Tariff: Sync {
    fn price(&self, hour: usize) -> u32;
    fn name(&self) -> &'static str;
}

struct Flat(u32);
struct Hourly(&'static [u16]);

impl Tariff for Flat {
    fn price(&self, _: usize) -> u32 {
        self.0
    }
    fn name(&self) -> &'static str {
        "flat"
    }
}

impl Tariff for Hourly {
    fn price(&self, hour: usize) -> u32 {
        self.0[hour].into()
    }
    fn name(&self) -> &'static str {
        "hourly"
    }
}

static TARIFFS: [&dyn Tariff; 3] = [&Flat(21), &Hourly(&[9, 9, 14, 30, 26, 12]), &Flat(34)];
static TOTAL: AtomicU32 = AtomicU32::new(0);
static ALARMS: AtomicU32 = AtomicU32::new(3);
static PEAKS: [AtomicU32; 8] = [const { AtomicU32::new(0) }; 8];

#[inline(never)]
fn read<T: From<u8>>() -> T {
    unsafe { (0x4001_2040 as *const u8).read_volatile() }.into()
}

#[inline(never)]
fn event() -> Event {
    match read::<u8>() {
        0 => Event::Idle,
        1 => Event::Load(read()),
        2 => Event::Surge { volts: read(), phase: read() },
        3 => Event::Tamper("cover"),
        4 => Event::Tamper("magnet"),
        5 => Event::Load(read::<u16>() * 3),
        _ => Event::Outage,
    }
}

#[inline(never)]
fn bill(watts: u16) -> fmt::Result {
    let tariff = TARIFFS[read::<usize>()];
    let cost = tariff.price(read()) * u32::from(watts) / read::<u32>();
    PEAKS[read::<usize>()].store(cost, Relaxed);
    let peak = PEAKS.iter().map(|each| each.load(Relaxed)).max().unwrap_or(0);
    TOTAL.store(TOTAL.load(Relaxed) + cost, Relaxed);
    writeln!(Uart, "{:>8} {cost:#06x} of {peak}", tariff.name())
}

#[unsafe(no_mangle)]
extern "C" fn main() -> ! {
    loop {
        let _ = match black_box(event()) {
            Event::Idle => Ok(()),
            Event::Load(watts) => bill(watts),
            other => {
                ALARMS.store(ALARMS.load(Relaxed) + 1, Relaxed);
                writeln!(Uart, "{other:#?}")
            }
        };
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    let _ = writeln!(Uart, "{info}");
    loop {}
}
