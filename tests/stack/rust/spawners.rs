//! A thread executor and an interrupt executor, with the names and types that embassy's have.
// flags: --crate-name embassy_executor -Copt-level=s -Cdebuginfo=1, for thumbv7m
// Each build adds `--cfg` with its name: local, asks, sent or two.
#![no_std]
#![no_main]
use core::{hint::black_box, marker::PhantomData, mem::MaybeUninit};
use raw::{Executor, Header, TaskPool};

mod raw {
    use super::*;
    pub struct Header { next: *mut Header, poll: fn(*mut Header) }
    pub struct Executor(pub *mut Header);
    impl Executor {
        #[inline(never)]
        pub fn poll(&self) {
            let mut task = self.0;
            while !task.is_null() { unsafe { ((*task).poll)(task); task = (*task).next } }
        }
        pub fn add(&mut self, task: *mut Header) { unsafe { (*task).next = self.0 }; self.0 = black_box(task) }
    }
    pub trait Task { fn run(); }
    pub struct TaskStorage<F>(PhantomData<F>);
    impl<F: Task> TaskStorage<F> { fn poll(_: *mut Header) { F::run() } }
    pub struct TaskPool<F, const N: usize>(pub PhantomData<F>);
    impl<F: Task, const N: usize> TaskPool<F, N> {
        pub fn _spawn_async_fn<S>(self, _: S) -> Token<S> {
            let task = black_box(0x2000_1000 as *mut Header);
            unsafe { (&raw mut (*task).poll).write_volatile(TaskStorage::<F>::poll) };
            Token(task, PhantomData)
        }
    }
}

struct Token<S>(*mut Header, PhantomData<S>);
struct Spawner(*mut Executor);
struct SendSpawner(*mut Executor);
impl Spawner {
    fn spawn<S>(&self, token: Token<S>) { unsafe { (*self.0).add(token.0) } }
    #[cfg(asks)]
    fn for_current_executor() -> Self { Self(black_box(0x2000_0010 as _)) }
}
impl SendSpawner { fn spawn<S>(&self, token: Token<S>) { unsafe { (*self.0).add(token.0) } } }
struct InterruptExecutor(*mut Executor);
impl InterruptExecutor { fn on_interrupt(&self) { unsafe { (*self.0).poll() }; black_box(()) } }

macro_rules! task {
    ($name:ident, $bytes:expr) => {
        struct $name;
        impl raw::Task for $name { fn run() { black_box(&mut MaybeUninit::<[u8; $bytes]>::uninit()); } }
    };
}
task!(Local, if cfg!(any(local, asks)) { 5000 } else { 496 });
task!(Sent, 4000);
task!(Small, 1000);
const INSTANCES: usize = if cfg!(two) { 2 } else { 1 };

#[unsafe(no_mangle)]
extern "C" fn Reset() -> ! {
    let (thread, handler) = (Spawner(0x2000_0000 as _), SendSpawner(0x2000_0010 as _));
    #[cfg(asks)]
    let thread = Spawner::for_current_executor();
    thread.spawn(TaskPool::<Local, 2>(PhantomData)._spawn_async_fn(|| 0));
    handler.spawn(TaskPool::<Sent, INSTANCES>(PhantomData)._spawn_async_fn(|| 1));
    handler.spawn(TaskPool::<Small, 1>(PhantomData)._spawn_async_fn(|| 2));
    loop { unsafe { (*thread.0).poll() } }
}

#[unsafe(no_mangle)]
extern "C" fn SysTick() { InterruptExecutor(0x2000_0010 as _).on_interrupt() }

core::arch::global_asm!(".section .vector_table, \"a\"", ".word _stack_top, Reset", ".fill 13, 4, 0", ".word SysTick");

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
