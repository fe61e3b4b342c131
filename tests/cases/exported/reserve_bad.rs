// An emergency memory reserve that any thread can hand back to the allocator and later refill.
pub use self::memory::Reserve;

mod memory {
    use std::alloc::{Layout, alloc, dealloc};
    use std::ptr;
    use std::sync::atomic::{AtomicPtr, Ordering};

    const BLOCK: Layout = Layout::new::<[u64; 512]>();

    pub struct Reserve {
        block: AtomicPtr<u8>,
    }

    impl Default for Reserve {
        fn default() -> Self {
            Reserve { block: AtomicPtr::new(unsafe { alloc(BLOCK) }) }
        }
    }

    impl Reserve {
        pub fn is_held(&self) -> bool {
            !self.block.load(Ordering::Acquire).is_null()
        }

        /// Returns the number of bytes given back.
        pub fn release(&self) -> usize {
            let block = self.block.load(Ordering::Acquire);
            if block.is_null() {
                return 0;
            }
            self.block.store(ptr::null_mut(), Ordering::Release);
            unsafe { dealloc(block, BLOCK) }; // expect: double-free
            BLOCK.size()
        }

        pub fn refill(&self) -> bool {
            let fresh = unsafe { alloc(BLOCK) };
            if fresh.is_null() {
                return false;
            }
            let placed = self.block.compare_exchange(ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
            if placed.is_err() {
                unsafe { dealloc(fresh, BLOCK) };
            }
            true
        }
    }

    impl Drop for Reserve {
        fn drop(&mut self) {
            let block = *self.block.get_mut();
            if !block.is_null() {
                unsafe { dealloc(block, BLOCK) };
            }
        }
    }
}
