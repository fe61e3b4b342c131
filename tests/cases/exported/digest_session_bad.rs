// A checksum session that several threads can feed until one of them finishes it.
use std::ptr;
use std::sync::Mutex;

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    ReservedSeed,
    Finished,
}

struct Context {
    hash: u64,
}

pub struct Session {
    context: Mutex<*mut Context>,
}

unsafe impl Send for Session {}
unsafe impl Sync for Session {}

impl Session {
    pub fn open(seed: u64) -> Result<Session, Error> {
        if seed == u64::MAX {
            return Err(Error::ReservedSeed);
        }
        let context = Box::into_raw(Box::new(Context { hash: seed ^ 0xcbf2_9ce4_8422_2325 }));
        Ok(Session { context: Mutex::new(context) })
    }

    pub fn is_finished(&self) -> bool {
        self.context.lock().unwrap().is_null()
    }

    pub fn update(&self, word: u64) -> Result<(), Error> {
        if self.is_finished() {
            return Err(Error::Finished);
        }
        let guard = self.context.lock().unwrap();
        let context = *guard;
        unsafe { (*context).hash = ((*context).hash ^ word).wrapping_mul(0x100_0000_01b3) }; // expect: null-dereference
        Ok(())
    }

    pub fn finish(&self) -> Result<u64, Error> {
        let context = std::mem::replace(&mut *self.context.lock().unwrap(), ptr::null_mut());
        if context.is_null() {
            return Err(Error::Finished);
        }
        Ok(unsafe { Box::from_raw(context) }.hash)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
