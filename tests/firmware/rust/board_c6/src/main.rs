//! Runs the engine on an ESP32-C6, with programs read from the UART.
#![no_std]
#![no_main]

use core::fmt::Write;
use core::panic::PanicInfo;

use esp_hal::gpio::{Level, Output, OutputConfig};
use esp_hal::uart::{Config, Uart};

esp_bootloader_esp_idf::esp_app_desc!();

/// Writes straight to the FIFO of UART0, so that a panic needs no driver.
struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        for byte in text.bytes() {
            unsafe { (0x6000_0000 as *mut u32).write_volatile(byte.into()) };
        }
        Ok(())
    }
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let _ = writeln!(Console, "{info}");
    esp_hal::system::software_reset()
}

#[esp_hal::main]
fn main() -> ! {
    let peripherals = esp_hal::init(esp_hal::Config::default());
    let mut led = Output::new(peripherals.GPIO8, Level::Low, OutputConfig::default());
    let Ok(mut uart) = Uart::new(peripherals.UART0, Config::default()) else {
        panic!("the UART did not start");
    };
    let mut program = [0; 96];
    loop {
        if let Ok(length) = uart.read(&mut program) {
            engine::serve(&program[..length], &mut Console);
            led.toggle();
        }
    }
}
