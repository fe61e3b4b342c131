// Shared rate limits that can be replaced while other threads consult them.
use std::ptr::NonNull;
use std::sync::{Arc, RwLock};

struct Table {
    rate: u32,
    burst: u32,
}

fn allocate(rate: u32, burst: u32) -> NonNull<Table> {
    NonNull::from(Box::leak(Box::new(Table { rate, burst })))
}

pub struct Limits {
    current: RwLock<NonNull<Table>>,
}

unsafe impl Send for Limits {}
unsafe impl Sync for Limits {}

impl Limits {
    pub fn shared(rate: u32, burst: u32) -> Arc<Self> {
        Arc::new(Limits { current: RwLock::new(allocate(rate, burst)) })
    }

    pub fn rate(&self) -> u32 {
        let table = self.current.read().unwrap();
        unsafe { (*table.as_ptr()).rate }
    }

    pub fn allows(&self, requests: u32) -> bool {
        let table = *self.current.read().unwrap();
        let burst = unsafe { (*table.as_ptr()).burst }; // expect: use-after-free
        requests <= burst
    }

    pub fn reload(&self, rate: u32, burst: u32) {
        let fresh = allocate(rate, burst);
        let old = std::mem::replace(&mut *self.current.write().unwrap(), fresh);
        drop(unsafe { Box::from_raw(old.as_ptr()) });
    }
}

impl Drop for Limits {
    fn drop(&mut self) {
        let table = *self.current.get_mut().unwrap();
        drop(unsafe { Box::from_raw(table.as_ptr()) });
    }
}
