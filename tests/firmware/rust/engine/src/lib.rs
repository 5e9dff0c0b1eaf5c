//! A tiny virtual machine. Cargo.toml says what each feature changes.
#![no_std]

mod device;
#[cfg(feature = "float")]
mod float;
mod machine;
mod op;

use core::fmt::{self, Write};

use device::{Device, Noise, Recorder};
use machine::Machine;
use op::Op;

#[cfg(not(feature = "edited"))]
const OVERFLOW: &str = "the stack is full: pop a value first";
#[cfg(feature = "edited")]
const OVERFLOW: &str = "the stack is full: drop a word first";

pub enum Fault {
    Overflow,
    Underflow,
    BadOpcode(u8),
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Fault::Overflow => out.write_str(OVERFLOW),
            Fault::Underflow => out.write_str("the stack is empty"),
            Fault::BadOpcode(byte) => write!(out, "no operation has the code {byte:#04x}"),
        }
    }
}

/// Look up the code of a named operation. Bank 1 holds the float operations.
#[inline(never)]
#[cfg_attr(not(feature = "leak"), allow(unused_variables))]
pub fn resolve(bank: u8, name: &[u8]) -> Option<u16> {
    // The bank is known only at run time, so this keeps the float table linked.
    #[cfg(feature = "leak")]
    if bank == 1
        && let Some(code) = opcodes::float_code(name)
    {
        return Some(code);
    }
    opcodes::int_code(name.trim_ascii())
}

/// Explain a request for float arithmetic. Only a build with `float` should need the text.
#[cfg(feature = "diag")]
#[inline(never)]
fn diagnose(out: &mut dyn Write) -> fmt::Result {
    out.write_str("float operand is not finite: check the scale of the inputs before dividing\n")
}

/// A generic function with three instances.
#[inline(never)]
fn spread<T: Copy + Into<i64>>(values: &[T]) -> u32 {
    let (mut low, mut high) = (i64::MAX, i64::MIN);
    for &value in values {
        low = low.min(value.into());
        high = high.max(value.into());
    }
    high.abs_diff(low) as u32
}

#[inline(never)]
fn execute(
    machine: &mut Machine,
    program: &[u8],
    device: &mut dyn Device,
    trace: &mut dyn FnMut(Op, u8),
) -> Result<(), Fault> {
    machine.running = true;
    while machine.running {
        let (byte, arg) = (program[machine.counter], program[machine.counter + 1]);
        machine.counter += 2;
        let op = Op::decode(byte).ok_or(Fault::BadOpcode(byte))?;
        trace(op, arg);
        machine.step(op, arg, device)?;
    }
    Ok(())
}

#[inline(never)]
fn run(program: &[u8], record: bool, out: &mut dyn Write) -> fmt::Result {
    let mut machine = Machine::default();
    let mut recorder = Recorder { position: 0 };
    let device: &mut dyn Device = if record { &mut recorder } else { &mut Noise };
    let mut cycles = 0;
    let mut trace = |op: Op, arg: u8| {
        cycles += op.cost(arg.into());
        let _ = op.describe(arg, out);
    };
    if let Err(fault) = execute(
        &mut machine,
        program,
        core::hint::black_box(device),
        &mut trace,
    ) {
        return writeln!(out, "fault at {}: {fault}", machine.counter);
    }
    #[cfg(feature = "float")]
    {
        machine.memory[0] = float::single(machine.stack[0], machine.stack[1]);
        machine.memory[1] = float::double(machine.stack[2], machine.stack[3]);
    }
    let sine = &machine::SINE[..machine.depth];
    let range = spread(&machine.memory) ^ spread(program) ^ spread(sine);
    let sum = checksum::fletcher16(program);
    writeln!(out, "done in {cycles} cycles, range {range}, sum {sum:04x}")
}

/// Answer one request: a name to look up, or a program to run.
#[inline(never)]
pub fn serve(request: &[u8], out: &mut dyn Write) {
    let _ = match request {
        [b'?', bank, name @ ..] => match resolve(*bank, name) {
            Some(code) => writeln!(out, "code {code}"),
            None => out.write_str("unknown operation name\n"),
        },
        #[cfg(feature = "diag")]
        [b'!', ..] => diagnose(out),
        [mode, program @ ..] => run(program, *mode == b'r', out),
        [] => Ok(()),
    };
}
