// A generic last-in, first-out container guarded by a spin lock.
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering};

struct Node<T> {
    value: T,
    next: Option<Box<Node<T>>>,
}

pub struct SpinStack<T> {
    busy: AtomicBool,
    head: UnsafeCell<Option<Box<Node<T>>>>,
    len: UnsafeCell<usize>,
}

unsafe impl<T: Send> Sync for SpinStack<T> {}

struct Held<'a>(&'a AtomicBool);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

impl<T> SpinStack<T> {
    pub const fn new() -> Self {
        Self { busy: AtomicBool::new(false), head: UnsafeCell::new(None), len: UnsafeCell::new(0) }
    }

    fn hold(&self) -> Held<'_> {
        while self.busy.swap(true, Ordering::Acquire) {
            std::hint::spin_loop();
        }
        Held(&self.busy)
    }

    pub fn push(&self, value: T) {
        let mut node = Box::new(Node { value, next: None });
        let _held = self.hold();
        let head = unsafe { &mut *self.head.get() };
        node.next = head.take();
        *head = Some(node);
        unsafe { *self.len.get() += 1 };
    }

    pub fn pop(&self) -> Option<T> {
        let _held = self.hold();
        let head = unsafe { &mut *self.head.get() };
        let node = head.take()?;
        *head = node.next;
        unsafe { *self.len.get() -= 1 };
        Some(node.value)
    }

    pub fn len(&self) -> usize {
        let _held = self.hold();
        unsafe { *self.len.get() }
    }
}

impl<T> Drop for SpinStack<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
