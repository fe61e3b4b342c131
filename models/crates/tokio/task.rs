//! A task as a thread that polls one future, and sleeps in between.
//!
//! The analysis knows a wait for a lock or a join only if the thread blocks in it. A future may do that only if
//! the task waits for nothing else, and it cannot see what it is part of:
//!
//! ```text
//! mutex.lock().await                   may block
//! timeout(time, mutex.lock()).await    may only try
//! ```
//!
//! So such a future first *asks*, and is pending. The task counts all that has waited in that poll, and polls
//! again with the answer.

use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use super::threads::{anything, pause, suspend, Flag, Gate, Parker};

/// What a future that would block is to do in this poll.
const ASK: u8 = 0;
const BLOCK: u8 = 1;
const TRY: u8 = 2;

/// The first poll may also have passed futures that it has dropped since, as the other arms of a `select!`.
const MOST_ASKINGS: u32 = 2;

/// It is never freed.
#[derive(Default)]
pub struct Task {
    parker: Parker,
    answer: AtomicU8,
    /// In this poll, the futures that have asked, and the others that have waited.
    askers: AtomicUsize,
    others: AtomicUsize,
    /// Whether one of those needs time to pass, and whether some has.
    wants_time: Flag,
    has_time_passed: Flag,
    pub is_aborted: Flag,
    /// Whether it blocks in a future, where an abort cannot wake it.
    pub is_blocked: Flag,
    /// It holds this during each poll, if its runtime has one thread.
    turn: Option<&'static Turn>,
}

/// The one thread of a runtime, which runs tasks only while it is in `block_on`.
#[derive(Default)]
pub struct Turn {
    lock: Gate,
    opened: Gate,
    drivers: AtomicUsize,
}

impl Turn {
    fn take(&self) {
        self.lock.lock();
        while self.drivers.load(Relaxed) == 0 {
            self.opened.wait(&self.lock, false);
        }
    }

    pub fn open(&self) {
        self.lock.lock();
        self.drivers.fetch_add(1, Relaxed);
        self.opened.notify_all();
        self.lock.unlock();
    }

    pub fn close(&self) {
        self.lock.lock();
        self.drivers.fetch_sub(1, Relaxed);
        self.lock.unlock();
    }
}

/// The data of a waker points at a pointer to the task. Each poll has a new one, so each future that waits clones it.
static WAKER: RawWakerVTable = RawWakerVTable::new(clone_waker, wake, wake, drop);

unsafe fn clone_waker(data: *const ()) -> RawWaker {
    suspend();
    unsafe { *data.cast::<&Task>() }.others.fetch_add(1, Relaxed);
    RawWaker::new(data, &WAKER)
}

unsafe fn wake(data: *const ()) {
    unsafe { *data.cast::<&Task>() }.parker.unpark()
}

/// What a future that would block may do.
pub enum Leave {
    Block(&'static Task),
    Try,
}

impl Task {
    pub fn new(turn: Option<&'static Turn>) -> &'static Self {
        Box::leak(Box::new(Self { turn, ..Self::default() }))
    }

    /// `None` under a waker of the program's own, such as that of `FuturesUnordered`.
    fn of(cx: &Context<'_>) -> Option<&'static Self> {
        let is_own = std::ptr::eq(cx.waker().vtable(), &WAKER);
        is_own.then(|| unsafe { *cx.waker().data().cast::<&Self>() })
    }

    pub fn abort(&self) {
        self.is_aborted.set(true);
        self.parker.unpark();
    }

    /// Holds the turn, other than while it waits, and gives it up also if the work panics.
    pub fn in_turn<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Held<'a>(&'a Task);
        impl Drop for Held<'_> {
            fn drop(&mut self) {
                self.0.end_turn()
            }
        }
        self.take_turn();
        let _held = Held(self);
        work()
    }

    fn take_turn(&self) {
        if let Some(turn) = self.turn {
            turn.take();
        }
    }

    fn end_turn(&self) {
        if let Some(turn) = self.turn {
            turn.lock.unlock();
        }
    }

    /// Gives `None` if it is aborted. The caller holds the turn.
    pub fn run<F: Future>(&'static self, mut future: Pin<&mut F>) -> Option<F::Output> {
        let mut askings = 0;
        while !self.is_aborted.get() {
            let data: *const &Self = Box::leak(Box::new(self));
            let waker = unsafe { Waker::from_raw(RawWaker::new(data.cast(), &WAKER)) };
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(output);
            }
            askings = self.after_poll(askings);
        }
        None
    }

    /// Sleeps, unless a future has asked. Gives how many polls in a row have had no answer.
    fn after_poll(&self, askings: u32) -> u32 {
        let (askers, others) = (self.askers.swap(0, Relaxed), self.others.swap(0, Relaxed));
        let wants_time = self.wants_time.replace(false);
        let is_alone = askers == 1 && others == 0 && !wants_time && !self.parker.is_woken.get();
        let answer = match askers {
            0 => ASK,
            _ if is_alone => BLOCK,
            _ if askings + 1 < MOST_ASKINGS => ASK,
            _ => TRY,
        };
        self.answer.store(answer, Relaxed);
        if askers == 0 {
            self.end_turn();
            self.has_time_passed.set(!self.parker.park(wants_time));
            self.take_turn();
        }
        if askers > 0 && answer == ASK {
            askings + 1
        } else {
            0
        }
    }

    pub fn has_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// Says whether the task is still wanted afterwards.
    pub fn block(&self, wait: impl FnOnce()) -> bool {
        self.end_turn();
        wait();
        self.is_blocked.set(false);
        self.take_turn();
        !self.is_aborted.get()
    }
}

pub fn ask(cx: &Context<'_>) -> Poll<Leave> {
    let Some(task) = Task::of(cx) else { return Poll::Ready(Leave::Try) };
    match task.answer.load(Relaxed) {
        BLOCK => {
            task.answer.store(ASK, Relaxed);
            task.is_blocked.set(true);
            if task.is_aborted.get() {
                task.is_blocked.set(false);
                return Poll::Pending;
            }
            Poll::Ready(Leave::Block(task))
        }
        TRY => Poll::Ready(Leave::Try),
        _ => {
            task.askers.fetch_add(1, Relaxed);
            Poll::Pending
        }
    }
}

/// Has the future polled again once other threads have had their chance.
pub fn come_back<T>(cx: &Context<'_>) -> Poll<T> {
    match Task::of(cx) {
        Some(task) => task.wants_time.set(true),
        None => {
            pause();
            cx.waker().wake_by_ref();
        }
    }
    Poll::Pending
}

/// Any time may pass while a task sleeps. The first future that waits for that is then ready.
pub fn poll_time(cx: &mut Context<'_>) -> Poll<()> {
    let is_due = match Task::of(cx) {
        Some(task) => task.has_time_passed.replace(false),
        None => anything() != 0,
    };
    if is_due {
        Poll::Ready(())
    } else {
        come_back(cx)
    }
}

/// A signal mostly ends the program, and so is not to come by itself.
pub fn poll_signal(cx: &mut Context<'_>) -> Poll<()> {
    if anything() != 0 {
        poll_time(cx)
    } else {
        come_back(cx)
    }
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    Task::new(None).run(std::pin::pin!(future)).unwrap()
}
