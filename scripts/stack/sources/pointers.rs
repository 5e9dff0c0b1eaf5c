// Ways to pass function pointers in Rust. programs.py explains the notation.

//// argument
HELPER fn SELF_with(act: Action, x: u32) -> u32 { locals::<20>(); act(x) ^ 1 }
FUNCTION { OWN; SELF_with(A, x) ^ SELF_with(B, x) ^ SELF_with(C, x) }

//// returned
#[inline(never)]
fn SELF_find(key: usize) -> Option<Action> {
    match key { 0 => Some(A), 1 => Some(B), 2 => Some(C), _ => None }
}
FUNCTION { OWN; each().filter_map(SELF_find).fold(x, |x, act| act(x)) }

//// table
static SELF_TABLE: [(&str, Action); 3] = [("get", A), ("set", B), ("help", C)];
FUNCTION { OWN; each().fold(x, |x, i| SELF_TABLE[i].1(x ^ SELF_TABLE[i].0.len() as u32)) }

//// slice
#[inline(never)] fn SELF_all(acts: &[Action], x: u32) -> u32 { acts.iter().fold(x, |x, act| act(x)) }
FUNCTION { OWN; SELF_all(&[A, B], x) ^ SELF_all(&[if read() > 0 { C } else { A }], x) }

//// static_mut
static mut SELF_HOOK: Option<Action> = Some(A);
#[inline(never)] fn SELF_fire(x: u32) -> u32 { unsafe { SELF_HOOK }.map_or(0, |act| act(x)) }
HELPER fn SELF_set(act: Action) { unsafe { SELF_HOOK = Some(act) } }
FUNCTION { OWN; let x = SELF_fire(x); SELF_set(B); let x = SELF_fire(x); SELF_set(C); SELF_fire(x) }

//// atomic
static SELF_HOOK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());
#[inline(never)]
fn SELF_fire(x: u32) -> u32 {
    unsafe { mem::transmute::<_, Action>(SELF_HOOK.load(Ordering::Acquire))(x) ^ 1 }
}
HELPER fn SELF_set(act: Action) { SELF_HOOK.store(act as *mut (), Ordering::Release) }
FUNCTION { OWN; SELF_set(A); let x = SELF_fire(x); SELF_set(B); C(SELF_fire(x)) }

//// integer
#[inline(never)] fn SELF_run(address: usize, x: u32) -> u32 { unsafe { mem::transmute::<_, Action>(address)(x) } }
FUNCTION { OWN; let all = [A as usize, B as usize, C as usize]; each().fold(x, |x, i| SELF_run(all[i], x)) }

//// enumeration
enum SELF_Event { Number(u32), Call(Action), Chain { tag: u8, first: Action, then: Action } }
#[inline(never)]
fn SELF_handle(event: &SELF_Event) -> u32 {
    match *event {
        SELF_Event::Number(n) => n,
        SELF_Event::Call(act) => act(read()),
        SELF_Event::Chain { tag, first, then } => then(first(tag.into())),
    }
}
FUNCTION {
    OWN;
    let events = [SELF_Event::Number(x), SELF_Event::Call(A), SELF_Event::Chain { tag: 1, first: B, then: C }];
    each().fold(x, |x, i| x ^ SELF_handle(&events[i]))
}

//// queue
struct SELF_Queue { jobs: [MaybeUninit<(Action, [u32; 6])>; 4], count: usize }
static mut SELF_QUEUE: SELF_Queue = SELF_Queue { jobs: [MaybeUninit::uninit(); 4], count: 0 };
impl SELF_Queue {
    #[inline(never)] fn push(&mut self, job: (Action, [u32; 6])) { self.jobs[self.count].write(job); self.count += 1; }
    #[inline(never)]
    fn pop(&mut self) -> Option<(Action, [u32; 6])> {
        self.count = self.count.checked_sub(1)?;
        Some(unsafe { self.jobs[self.count].assume_init() })
    }
}
FUNCTION {
    OWN;
    let (queue, mut x) = (unsafe { &mut SELF_QUEUE }, x);
    for act in [A as Action, B, C] { queue.push((act, [x; 6])) }
    while let Some((act, data)) = queue.pop() { x ^= act(data[5]) }
    x
}

//// packed
#[repr(C, packed)] struct SELF_Entry { id: u8, act: Action }
static SELF_TABLE: [SELF_Entry; 3] =
    [SELF_Entry { id: 1, act: A }, SELF_Entry { id: 2, act: B }, SELF_Entry { id: 3, act: C }];
FUNCTION { OWN; each().fold(x, |x, i| ({ SELF_TABLE[i].act })(x ^ SELF_TABLE[i].id as u32)) }

//// linker_table
#[used] #[unsafe(link_section = ".records.SELF.0")] static SELF_START: [Action; 0] = [];
#[used] #[unsafe(link_section = ".records.SELF.1")] static SELF_FIRST: Action = A;
#[used] #[unsafe(link_section = ".records.SELF.2")] static SELF_SECOND: Action = B;
#[used] #[unsafe(link_section = ".records.SELF.3")] static SELF_THIRD: Action = C;
FUNCTION { OWN; let start = black_box(SELF_START.as_ptr()); each().fold(x, |x, i| unsafe { (*start.add(i))(x) }) }

//// dyn_trait
trait SELF_Part { fn id(&self) -> u32 { 0 } fn run(&self, x: u32) -> u32; }
struct SELF_Led; struct SELF_Fan(u32);
impl SELF_Part for SELF_Led { fn run(&self, x: u32) -> u32 { A(x) ^ 1 } }
impl SELF_Part for SELF_Fan { fn id(&self) -> u32 { C(self.0) } fn run(&self, x: u32) -> u32 { B(x) } }
#[inline(never)] fn SELF_use(part: &dyn SELF_Part, x: u32) -> u32 { part.run(x) ^ part.id() }
FUNCTION { OWN; SELF_use(&SELF_Led, x) ^ SELF_use(&SELF_Fan(x), x) }

//// static_dyn
trait SELF_Log: Sync { fn log(&self, x: u32) -> u32; }
struct SELF_Quiet; struct SELF_With(Action);
impl SELF_Log for SELF_Quiet { fn log(&self, x: u32) -> u32 { A(x) ^ 1 } }
impl SELF_Log for SELF_With { fn log(&self, x: u32) -> u32 { (self.0)(x) } }
static mut SELF_LOGGER: &dyn SELF_Log = &SELF_Quiet;
static SELF_LOGGERS: [&dyn SELF_Log; 3] = [&SELF_With(B), &SELF_With(C), &SELF_Quiet];
#[inline(never)] fn SELF_log(x: u32) -> u32 { unsafe { SELF_LOGGER.log(x) } }
FUNCTION { OWN; each().fold(x, |x, i| { unsafe { SELF_LOGGER = SELF_LOGGERS[i] }; SELF_log(x) }) }

//// upcast
trait SELF_Named { fn name(&self) -> u32; }
trait SELF_Sized { fn size(&self) -> u32; }
trait SELF_Both: SELF_Named + SELF_Sized {}
impl SELF_Named for u8 { fn name(&self) -> u32 { A(*self as u32) } }
impl SELF_Sized for u8 { fn size(&self) -> u32 { B(*self as u32) } }
impl SELF_Named for u16 { fn name(&self) -> u32 { 7 } }
impl SELF_Sized for u16 { fn size(&self) -> u32 { C(*self as u32) } }
impl SELF_Both for u8 {} impl SELF_Both for u16 {}
#[inline(never)] fn SELF_size(part: &dyn SELF_Sized) -> u32 { part.size() ^ 1 }
#[inline(never)] fn SELF_use(part: &dyn SELF_Both) -> u32 { part.name() ^ SELF_size(part) }
FUNCTION { OWN; SELF_use(&(x as u8)) ^ SELF_use(&(x as u16)) }

//// drop
trait SELF_Any {}
struct SELF_Lock(u32); struct SELF_Guard(Action);
impl SELF_Any for SELF_Lock {} impl SELF_Any for SELF_Guard {}
impl Drop for SELF_Lock { fn drop(&mut self) { write(A(self.0)) } }
impl Drop for SELF_Guard { fn drop(&mut self) { write((self.0)(1)) } }
#[inline(never)] fn SELF_free(object: *mut dyn SELF_Any) { unsafe { object.drop_in_place() } write(0) }
FUNCTION {
    OWN;
    SELF_free(&mut *mem::ManuallyDrop::new(SELF_Lock(x)));
    SELF_free(&mut *mem::ManuallyDrop::new(SELF_Guard(B)));
    C(x)
}

//// closure
#[inline(never)] fn SELF_with(act: &mut dyn FnMut(u32) -> u32) -> u32 { act(read()) ^ 1 }
FUNCTION {
    OWN;
    let mut last: Action = if read() > 0 { C } else { A };
    SELF_with(&mut |y| A(x ^ y)) ^ SELF_with(&mut B) ^ SELF_with(&mut move |y| last(y) ^ x)
}

//// coerced_closure
struct SELF_Button { pressed: Cell<Action> }
#[inline(never)] fn SELF_press(button: &SELF_Button) -> u32 { button.pressed.get()(read()) ^ 1 }
FUNCTION {
    OWN;
    let button = SELF_Button { pressed: Cell::new(|y| A(y) ^ 2) };
    let x = x ^ SELF_press(&button);
    button.pressed.set(|y| B(y) ^ C(y));
    x ^ SELF_press(&button)
}

//// dyn_iterator
#[inline(never)]
fn SELF_total(items: &mut dyn Iterator<Item = u32>) -> u32 {
    let mut total = 0;
    while let Some(item) = items.next() { total ^= item }
    total
}
FUNCTION { OWN; SELF_total(&mut [x].into_iter().map(A)) ^ SELF_total(&mut (0..1).map(B).map(C)) }

//// c_callback
unsafe extern "C" fn SELF_trampoline<F: FnMut() -> u32>(context: *mut ()) -> u32 { (*context.cast::<F>())() }
#[inline(never)]
fn SELF_driver(run: unsafe extern "C" fn(*mut ()) -> u32, context: *mut ()) -> u32 { unsafe { run(context) ^ 1 } }
fn SELF_with<F: FnMut() -> u32>(mut f: F) -> u32 { SELF_driver(SELF_trampoline::<F>, (&raw mut f).cast()) }
FUNCTION { OWN; SELF_with(|| A(x)) ^ SELF_with(|| B(x) ^ C(x)) }

//// futures
async fn SELF_step(x: u32) -> u32 { core::future::poll_fn(|_| Poll::Ready(A(x))).await }
FUNCTION {
    OWN;
    let mut all: [Pin<&mut dyn Future<Output = ()>>; 3] = [
        pin!(async { write(SELF_step(x).await) }), pin!(async { write(B(x)) }), pin!(async { write(C(x)) })];
    for i in each() { all[i].as_mut().poll(&mut Context::from_waker(Waker::noop())); }
    x
}

//// executor
#[repr(C)] struct SELF_Header { next: *mut SELF_Header, poll: unsafe fn(*mut SELF_Header) }
#[repr(C)] struct SELF_Task<F> { header: SELF_Header, future: F }
static mut SELF_ARENA: [[u64; 8]; 3] = [[0; 8]; 3];
static mut SELF_READY: *mut SELF_Header = ptr::null_mut();
unsafe fn SELF_poll<F: Future>(task: *mut SELF_Header) {
    let future = Pin::new_unchecked(&mut (*task.cast::<SELF_Task<F>>()).future);
    future.poll(&mut Context::from_waker(Waker::noop()));
}
HELPER unsafe fn SELF_spawn<F: Future>(slot: usize, future: F) {
    let task = SELF_ARENA[slot].as_mut_ptr().cast::<SELF_Task<F>>();
    task.write(SELF_Task { header: SELF_Header { next: SELF_READY, poll: SELF_poll::<F> }, future });
    SELF_READY = task.cast();
}
#[inline(never)]
unsafe fn SELF_run() {
    while let Some(task) = SELF_READY.as_mut() { SELF_READY = task.next; (task.poll)(task) }
}
FUNCTION {
    OWN;
    unsafe {
        SELF_spawn(0, async move { write(A(x)) });
        SELF_spawn(1, async move { write(B(x)) });
        SELF_spawn(2, async move { write(C(x)) });
        SELF_run();
    }
    x
}

//// waker
static SELF_VTABLE: RawWakerVTable = RawWakerVTable::new(
    |data| RawWaker::new(data, &SELF_VTABLE), |data| write(A(data as u32)),
    |data| write(B(data as u32)), |data| write(C(data as u32)));
static mut SELF_WAITING: Option<Waker> = None;
#[inline(never)] fn SELF_register(waker: &Waker) { unsafe { SELF_WAITING = Some(waker.clone()) } }
#[inline(never)] fn SELF_wake() { if let Some(waker) = unsafe { SELF_WAITING.take() } { waker.wake() } }
FUNCTION {
    OWN;
    let waker = unsafe { Waker::new(x as *const (), &SELF_VTABLE) };
    SELF_register(Waker::noop()); SELF_wake();
    SELF_register(&waker); SELF_wake();
    waker.wake_by_ref();
    x
}

//// recursion: unbounded
trait SELF_Node { fn visit(&self) -> u32; }
struct SELF_Leaf; struct SELF_Branch<'a>(&'a dyn SELF_Node);
impl SELF_Node for SELF_Leaf { fn visit(&self) -> u32 { A(read()) } }
impl SELF_Node for SELF_Branch<'_> { fn visit(&self) -> u32 { locals::<32>(); self.0.visit() ^ read() } }
FUNCTION {
    OWN;
    let tree: &dyn SELF_Node = &SELF_Branch(&SELF_Branch(&SELF_Branch(&SELF_Leaf)));
    black_box(tree).visit() ^ B(x) ^ C(x)
}

//// display: one_layer formats
struct SELF_Reading(u32); struct SELF_Sink;
impl fmt::Display for SELF_Reading {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result { write!(out, "{}", A(self.0) % 10) }
}
impl Write for SELF_Sink { fn write_str(&mut self, _: &str) -> fmt::Result { write(B(1)); Ok(()) } }
FUNCTION { OWN; write!(SELF_Sink, "{}", SELF_Reading(x)); C(x) }

//// numbers: leaf formats
FUNCTION { OWN; write!(Uart, "[{x:>12}] {:#010x}", read()).is_ok() as u32 }

//// debug: leaf formats
#[derive(Debug)] enum SELF_Mode { Idle, Heat(i16), Fault { code: u8 } }
#[derive(Debug)] struct SELF_Zone { mode: SELF_Mode, on: bool }
FUNCTION {
    OWN;
    let zone = black_box(SELF_Zone { mode: SELF_Mode::Heat(x as i16), on: true });
    write!(Uart, "{zone:?}").is_ok() as u32
}

//// pretty: leaf formats
#[derive(Debug)] struct SELF_Point { x: u8 }
FUNCTION { OWN; write!(Uart, "{:#?}", SELF_Point { x: x as u8 }).is_ok() as u32 }
