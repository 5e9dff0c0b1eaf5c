//! Statics of many shapes, and a task laid out as embassy's macro lays it out.
#![no_std]
#![allow(dead_code, static_mut_refs)]
use core::cell::{RefCell, UnsafeCell};
use core::future::{pending, Future};
use core::hint::black_box;
use core::mem::{size_of, MaybeUninit};
use core::pin::Pin;
use core::task::{Context, Waker};

#[repr(C)]
pub struct Config { name: &'static str, retries: u8, key: [u32; 4] }
pub enum Link { Down, Scanning { found: [u8; 40] }, Up([u8; 64], u8) }

static mut CONFIG: UnsafeCell<MaybeUninit<Option<Config>>> = UnsafeCell::new(MaybeUninit::uninit());
static mut LINK: Link = Link::Down;
static mut COUNTS: RefCell<(u64, [u8; 24])> = RefCell::new((0, [0; 24]));

#[repr(C)]
pub struct TaskStorage<F> { raw: [u64; 3], future: MaybeUninit<UnsafeCell<F>> }
pub struct TaskPool<F, const N: usize> { pool: [TaskStorage<F>; N] }
#[repr(C, align(8))]
pub struct TaskPoolHolder<const SIZE: usize> { data: UnsafeCell<[MaybeUninit<u8>; SIZE]> }

const fn pool_size<F>(_: &impl Fn() -> F) -> usize { size_of::<TaskPool<F, 2>>() }

#[inline(never)]
fn spawn<F: Future>(pool: &mut TaskPool<F, 2>, future: F) {
    let future = pool.pool[0].future.write(UnsafeCell::new(future)).get_mut();
    let _ = unsafe { Pin::new_unchecked(future) }.poll(&mut Context::from_waker(Waker::noop()));
}

async fn hold(bytes: &mut [u8]) { pending::<()>().await; black_box(bytes); }
async fn download() { let mut sector = [0u8; 4096]; hold(&mut sector).await; }
async fn verify() { let mut digest = [0u8; 1000]; hold(&mut digest).await; }

fn __update_task() -> impl Future {
    async fn __update_task_inner_function() {
        let mut rx = [0u8; 512];
        black_box(&mut rx);
        download().await;
        verify().await;
        black_box(&mut rx);
        black_box([0u8; 2000]); // never held across an await
    }
    __update_task_inner_function()
}

fn update() {
    const SIZE: usize = pool_size(&__update_task);
    static mut POOL: TaskPoolHolder<SIZE> =
        TaskPoolHolder { data: UnsafeCell::new([MaybeUninit::uninit(); SIZE]) };
    spawn(unsafe { &mut *POOL.data.get().cast() }, __update_task());
}

#[no_mangle]
pub extern "C" fn start() {
    update();
    unsafe { black_box((&mut CONFIG, &mut LINK, &mut COUNTS)) };
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
