// Passes an Arc as the void pointer of a C-style callback that runs on other threads.
use std::ffi::c_void;
use std::sync::{Arc, Mutex};
use std::thread;

type Events = Mutex<Vec<i32>>;

struct Callback {
    function: unsafe extern "C" fn(*const c_void, i32),
    context: *const c_void,
}

// SAFETY: the context is a counted reference to Events, which is Send and Sync.
unsafe impl Send for Callback {}

impl Callback {
    fn fire(self, code: i32) {
        // SAFETY: firing consumes the callback, so its reference is given up only once.
        unsafe { (self.function)(self.context, code) }
    }
}

unsafe extern "C" fn record(context: *const c_void, code: i32) {
    let events = Arc::from_raw(context.cast::<Events>());
    events.lock().unwrap().push(code);
}

fn main() {
    let events: Arc<Events> = Arc::default();
    let mut handles = Vec::new();
    for code in [200, 404] {
        let context = Arc::into_raw(Arc::clone(&events)).cast();
        let callback = Callback { function: record, context };
        handles.push(thread::spawn(move || callback.fire(code)));
    }
    for handle in handles {
        handle.join().unwrap();
    }
    let mut codes = Arc::try_unwrap(events).unwrap().into_inner().unwrap();
    codes.sort();
    assert_eq!(codes, [200, 404]);
}
