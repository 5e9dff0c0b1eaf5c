//! Devices, which the machine calls through vtables.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::machine::SEED;

pub trait Device {
    fn read(&mut self) -> i32;
    fn write(&mut self, value: i32);
}

pub struct Noise;

impl Device for Noise {
    fn read(&mut self) -> i32 {
        let next = checksum::mix(SEED.load(Relaxed), 0x9e37);
        SEED.store(next, Relaxed);
        next as i32
    }

    fn write(&mut self, value: i32) {
        SEED.fetch_xor(value as u32, Relaxed);
    }
}

/// Zeroed, so it is in `.bss`.
static HISTORY: [AtomicU32; 64] = [const { AtomicU32::new(0) }; 64];

pub struct Recorder {
    pub position: usize,
}

impl Device for Recorder {
    fn read(&mut self) -> i32 {
        self.position = self.position.wrapping_sub(1);
        HISTORY[self.position].load(Relaxed) as i32
    }

    fn write(&mut self, value: i32) {
        HISTORY[self.position].store(value as u32, Relaxed);
        self.position += 1;
    }
}

impl Drop for Recorder {
    #[inline(never)]
    fn drop(&mut self) {
        for slot in HISTORY.iter().skip(self.position) {
            slot.store(0, Relaxed);
        }
    }
}
