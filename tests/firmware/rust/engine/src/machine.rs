//! The stack machine.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::Fault;
use crate::device::Device;
use crate::op::Op;

/// Initialised and mutable, so it is in `.data`.
pub static SEED: AtomicU32 = AtomicU32::new(0x1234_5679);

/// A quarter of a sine wave: a table with a name.
pub static SINE: [i16; 17] = [
    0, 98, 195, 290, 383, 471, 556, 634, 707, 773, 831, 882, 924, 957, 981, 995, 1000,
];

#[derive(Default)]
pub struct Machine {
    pub stack: [i32; 16],
    pub memory: [i32; 24],
    pub depth: usize,
    pub counter: usize,
    pub running: bool,
}

impl Machine {
    #[inline(never)]
    pub fn push(&mut self, value: i32) -> Result<(), Fault> {
        *self.stack.get_mut(self.depth).ok_or(Fault::Overflow)? = value;
        self.depth += 1;
        Ok(())
    }

    #[inline(never)]
    pub fn pop(&mut self) -> Result<i32, Fault> {
        self.depth = self.depth.checked_sub(1).ok_or(Fault::Underflow)?;
        Ok(self.stack[self.depth])
    }

    fn peek(&self, below: u8) -> Result<i32, Fault> {
        let index = self.depth.checked_sub(usize::from(below) + 1);
        Ok(self.stack[index.ok_or(Fault::Underflow)?])
    }

    #[inline(always)]
    fn binary(&mut self, apply: impl Fn(i32, i32) -> i32) -> Result<(), Fault> {
        let (right, left) = (self.pop()?, self.pop()?);
        self.push(apply(left, right))
    }

    #[inline(never)]
    pub fn step(&mut self, op: Op, arg: u8, device: &mut dyn Device) -> Result<(), Fault> {
        match op {
            Op::Halt => self.running = false,
            Op::Push => self.push(arg.into())?,
            Op::Drop => _ = self.pop()?,
            Op::Dup => self.push(self.peek(arg)?)?,
            Op::Add => self.binary(i32::wrapping_add)?,
            Op::Sub => self.binary(i32::wrapping_sub)?,
            Op::Mul => self.binary(i32::wrapping_mul)?,
            Op::Load => self.push(self.memory[usize::from(arg)])?,
            Op::Store => self.memory[usize::from(arg)] = self.pop()?,
            Op::Jump => self.counter = arg.into(),
            Op::Sine => self.push(SINE[usize::from(arg)].into())?,
            Op::Send => device.write(self.pop()?),
            Op::Receive => self.push(device.read())?,
            Op::Seed => SEED.store(arg.into(), Relaxed),
            #[cfg(feature = "variants")]
            Op::And => self.binary(|a, b| a & b)?,
            #[cfg(feature = "variants")]
            Op::Or => self.binary(|a, b| a | b)?,
            #[cfg(feature = "variants")]
            Op::Xor => self.binary(|a, b| a ^ b)?,
            #[cfg(feature = "variants")]
            Op::Min => self.binary(i32::min)?,
            #[cfg(feature = "variants")]
            Op::Max => self.binary(i32::max)?,
            #[cfg(feature = "variants")]
            Op::Clear => self.depth = 0,
            #[cfg(feature = "variants")]
            Op::Skip => self.counter += usize::from(arg),
            #[cfg(feature = "variants")]
            Op::Zero => self.memory[usize::from(arg)] = 0,
            #[cfg(feature = "variants")]
            Op::Signal => device.write(arg.into()),
        }
        Ok(())
    }
}
