//! What crossbeam's channels use of `std::thread`, whose own code is compiled ahead of time.

pub mod thread {
    extern crate std;

    use std::boxed::Box;
    use std::cell::Cell;
    use std::time::Duration;

    use super::super::threads::{pause, Parker};

    #[derive(Clone, Copy, Debug)]
    pub struct Thread(&'static Parker);

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct ThreadId(usize);

    std::thread_local!(static CURRENT: Cell<Option<Thread>> = const { Cell::new(None) });

    impl Thread {
        pub fn id(&self) -> ThreadId {
            ThreadId(self.0 as *const Parker as usize)
        }

        pub fn unpark(&self) {
            self.0.unpark()
        }
    }

    pub fn current() -> Thread {
        let thread = CURRENT.get().unwrap_or_else(|| Thread(Box::leak(Box::default())));
        CURRENT.set(Some(thread));
        thread
    }

    pub fn park() {
        current().0.park(false);
    }

    pub fn park_timeout(_: Duration) {
        current().0.park(true);
    }

    pub fn yield_now() {
        pause()
    }
}
