//! Spawns, join handles, and the end of a runtime.

use std::cell::UnsafeCell;
use std::future::Future;
use std::mem::{transmute_copy, ManuallyDrop};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::task::{ask, come_back, Leave, Task, Turn};
use super::threads::{give_up, join, start, Flag, Gate, Pile};
use crate::runtime::scheduler::Handle::CurrentThread;
use crate::runtime::task::{Id, JoinError, JoinHandle};
use crate::runtime::Handle;

/// The tasks of one runtime.
pub struct Pool {
    turn: Option<&'static Turn>,
    tasks: Pile<&'static Head>,
    is_closed: Flag,
}

impl Pool {
    /// The count of the handle never falls to zero, so it is never dropped as what it claims to be.
    pub fn open(is_serial: bool) -> Handle {
        let turn = is_serial.then(|| &*Box::leak(Box::default()));
        let pool = Arc::new(Self { turn, tasks: Pile::new(), is_closed: Flag::default() });
        let owners = ManuallyDrop::new([pool.clone(), pool]);
        Handle { inner: CurrentThread(unsafe { transmute_copy(&owners[0]) }) }
    }

    pub fn of(handle: &Handle) -> &Self {
        match &handle.inner {
            CurrentThread(pool) => unsafe { transmute_copy::<_, &Arc<Self>>(&pool) },
            _ => give_up(),
        }
    }

    pub fn drive<F: Future>(&self, handle: &Handle, future: F) -> F::Output {
        let (_entered, task) = (handle.enter(), Task::new(self.turn));
        self.turn.map(Turn::open);
        let output = task.in_turn(|| task.run(std::pin::pin!(future)));
        self.turn.map(Turn::close);
        output.unwrap()
    }

    /// Each task ends at its next wait, and that of `spawn_blocking` runs to its end. Unless it `waits`,
    /// this thread ends only the tasks that no other thread runs.
    pub fn close(&self, waits: bool) {
        self.is_closed.set(true);
        while let Some(tasks) = self.tasks.take() {
            let all = Pile::new();
            tasks.inspect(|head| head.task.abort()).for_each(|head| all.push(head));
            self.turn.map(Turn::open);
            all.items().filter(|head| waits || head.task.has_turn()).for_each(Head::join);
        }
    }

    fn start<T>(
        &self,
        handle: &Handle,
        turn: Option<&'static Turn>,
        work: impl FnOnce(&'static Task) -> Option<T>,
    ) -> JoinHandle<T> {
        let (task, id, handle) = (Task::new(turn), Id::next(), handle.clone());
        task.is_aborted.set(self.is_closed.get());
        let (thread, is_joined, is_finished, lock, is_detached, waker) = Default::default();
        let head = Head { task, id, thread, is_joined, is_finished, lock, is_detached, waker };
        let joined = &*Box::leak(Box::new(Joined { head, output: UnsafeCell::new(None) }));
        let thread = start(move || {
            let _entered = handle.enter();
            task.in_turn(|| {
                joined.finish(match catch_unwind(AssertUnwindSafe(|| work(task))) {
                    Ok(output) => output.ok_or_else(|| JoinError::cancelled(id)),
                    Err(payload) => Err(JoinError::panic(id, payload)),
                })
            });
        });
        joined.head.thread.store(thread, Relaxed);
        self.tasks.push(Head::of(&joined));
        unsafe { transmute_copy(&joined) }
    }
}

/// What a join handle and an abort handle point at. It is never freed.
#[repr(C)]
pub struct Head {
    task: &'static Task,
    pub id: Id,
    thread: AtomicUsize,
    is_joined: Flag,
    is_finished: AtomicBool,
    /// It guards the rest, and the output.
    lock: Gate,
    is_detached: Flag,
    waker: UnsafeCell<Option<Waker>>,
}

#[repr(C)]
pub struct Joined<T> {
    head: Head,
    output: UnsafeCell<Option<Result<T, JoinError>>>,
}

impl Head {
    pub fn of<Raw>(raw: &Raw) -> &'static Self {
        unsafe { transmute_copy(raw) }
    }

    /// The real task would now drop all that it holds, and one that blocks cannot.
    pub fn abort(&self) {
        self.task.abort();
        if self.task.is_blocked.get() {
            give_up();
        }
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Acquire)
    }

    fn join(&self) {
        if !self.is_joined.replace(true) {
            join(self.thread.load(Relaxed));
        }
    }

    pub fn wake_at_end(&self, waker: &Waker) {
        self.lock.lock();
        unsafe { *self.waker.get() = Some(waker.clone()) }
        self.lock.unlock();
        if self.is_finished() {
            waker.wake_by_ref();
        }
    }
}

impl<T> Joined<T> {
    pub fn of<Raw>(raw: &Raw) -> &Self {
        unsafe { transmute_copy(raw) }
    }

    fn finish(&self, output: Result<T, JoinError>) {
        let (head, mut output) = (&self.head, Some(output));
        head.lock.lock();
        if !head.is_detached.get() {
            unsafe { self.output.get().write(output.take()) }
        }
        head.is_finished.store(true, Release);
        let waker = unsafe { (*head.waker.get()).take() };
        head.lock.unlock();
        waker.map(Waker::wake);
    }

    /// The output is dropped here, or else by the task.
    pub fn detach(&self) {
        self.head.lock.lock();
        self.head.is_detached.set(true);
        let output = unsafe { (*self.output.get()).take() };
        self.head.lock.unlock();
        drop(output);
    }

    pub fn poll(&self, cx: &Context<'_>) -> Poll<Result<T, JoinError>> {
        let head = &self.head;
        if !head.is_finished() {
            match std::task::ready!(ask(cx)) {
                Leave::Block(task) if !task.block(|| head.join()) => return Poll::Pending,
                Leave::Block(_) => {}
                Leave::Try => head.wake_at_end(cx.waker()),
            }
        }
        match head.is_finished() {
            true => Poll::Ready(unsafe { (*self.output.get()).take() }.unwrap()),
            false => come_back(cx),
        }
    }
}

pub fn spawn<F: Future>(handle: &Handle, future: F) -> JoinHandle<F::Output> {
    let pool = Pool::of(handle);
    pool.start(handle, pool.turn, |task| task.run(std::pin::pin!(future)))
}

pub fn spawn_blocking<T>(handle: &Handle, work: impl FnOnce() -> T) -> JoinHandle<T> {
    Pool::of(handle).start(handle, None, |task| (!task.is_aborted.get()).then(work))
}

/// The function that it calls has no model, so the summary says that the task is not checked.
pub fn spawn_local<F: Future>(future: F) -> JoinHandle<F::Output> {
    extern "C" {
        #[link_name = "tokio::task::spawn_local"]
        fn unknown(task: *const ());
    }
    unsafe { unknown(F::poll as *const ()) }
    give_up()
}
