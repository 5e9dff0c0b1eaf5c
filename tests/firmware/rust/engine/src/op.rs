//! The instruction set.

use core::fmt;

#[derive(Clone, Copy)]
pub enum Op {
    Halt,
    Push,
    Drop,
    Dup,
    Add,
    Sub,
    Mul,
    Load,
    Store,
    Jump,
    Sine,
    Send,
    Receive,
    Seed,
    #[cfg(feature = "variants")]
    And,
    #[cfg(feature = "variants")]
    Or,
    #[cfg(feature = "variants")]
    Xor,
    #[cfg(feature = "variants")]
    Min,
    #[cfg(feature = "variants")]
    Max,
    #[cfg(feature = "variants")]
    Clear,
    #[cfg(feature = "variants")]
    Skip,
    #[cfg(feature = "variants")]
    Zero,
    #[cfg(feature = "variants")]
    Signal,
}

impl Op {
    #[inline(never)]
    pub fn decode(byte: u8) -> Option<Op> {
        Some(match byte {
            0 => Op::Halt,
            1 => Op::Push,
            2 => Op::Drop,
            3 => Op::Dup,
            4 => Op::Add,
            5 => Op::Sub,
            6 => Op::Mul,
            7 => Op::Load,
            8 => Op::Store,
            9 => Op::Jump,
            10 => Op::Sine,
            11 => Op::Send,
            12 => Op::Receive,
            13 => Op::Seed,
            #[cfg(feature = "variants")]
            14 => Op::And,
            #[cfg(feature = "variants")]
            15 => Op::Or,
            #[cfg(feature = "variants")]
            16 => Op::Xor,
            #[cfg(feature = "variants")]
            17 => Op::Min,
            #[cfg(feature = "variants")]
            18 => Op::Max,
            #[cfg(feature = "variants")]
            19 => Op::Clear,
            #[cfg(feature = "variants")]
            20 => Op::Skip,
            #[cfg(feature = "variants")]
            21 => Op::Zero,
            #[cfg(feature = "variants")]
            22 => Op::Signal,
            _ => return None,
        })
    }

    /// Each arm computes something else, so that this is a jump table and not a look-up.
    #[inline(never)]
    pub fn cost(self, arg: u32) -> u32 {
        match self {
            Op::Halt => arg & 1,
            Op::Push => arg + 2,
            Op::Drop => arg >> 4,
            Op::Dup => arg | 3,
            Op::Add => arg ^ 5,
            Op::Sub => arg.count_ones(),
            Op::Mul => arg * 3,
            Op::Load => arg / 3,
            Op::Store => arg % 7,
            Op::Jump => arg << 1,
            Op::Sine => arg.min(9),
            Op::Send => arg.max(40),
            Op::Receive => arg * arg,
            Op::Seed => 255 - arg,
            #[cfg(feature = "variants")]
            Op::And => arg & 6,
            #[cfg(feature = "variants")]
            Op::Or => arg | 12,
            #[cfg(feature = "variants")]
            Op::Xor => arg ^ 21,
            #[cfg(feature = "variants")]
            Op::Min => arg.min(30),
            #[cfg(feature = "variants")]
            Op::Max => arg.max(4),
            #[cfg(feature = "variants")]
            Op::Clear => arg >> 2,
            #[cfg(feature = "variants")]
            Op::Skip => arg + 17,
            #[cfg(feature = "variants")]
            Op::Zero => arg * 5,
            #[cfg(feature = "variants")]
            Op::Signal => arg / 5,
        }
    }

    #[inline(never)]
    pub fn describe(self, arg: u8, out: &mut dyn fmt::Write) -> fmt::Result {
        match self {
            Op::Halt => out.write_str("halt"),
            Op::Push => write!(out, "push {arg}"),
            Op::Drop => out.write_str("drop"),
            Op::Dup => write!(out, "dup {arg}"),
            Op::Add => out.write_str("add"),
            Op::Sub => out.write_str("sub"),
            Op::Mul => out.write_str("mul"),
            Op::Load => write!(out, "load {arg}"),
            Op::Store => write!(out, "store {arg}"),
            Op::Jump => write!(out, "jump {arg}"),
            Op::Sine => write!(out, "sine {arg}"),
            Op::Send => out.write_str("send"),
            Op::Receive => out.write_str("receive"),
            Op::Seed => write!(out, "seed {arg}"),
            #[cfg(feature = "variants")]
            Op::And => out.write_str("and"),
            #[cfg(feature = "variants")]
            Op::Or => out.write_str("or"),
            #[cfg(feature = "variants")]
            Op::Xor => out.write_str("xor"),
            #[cfg(feature = "variants")]
            Op::Min => out.write_str("min"),
            #[cfg(feature = "variants")]
            Op::Max => out.write_str("max"),
            #[cfg(feature = "variants")]
            Op::Clear => out.write_str("clear"),
            #[cfg(feature = "variants")]
            Op::Skip => write!(out, "skip {arg}"),
            #[cfg(feature = "variants")]
            Op::Zero => write!(out, "zero {arg}"),
            #[cfg(feature = "variants")]
            Op::Signal => write!(out, "signal {arg}"),
        }
    }
}
