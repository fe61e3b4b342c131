// A stock count and its journal of movements, kept under separate locks.
use std::sync::{Mutex, RwLock};

#[derive(Clone, Copy, Debug)]
pub enum Movement {
    Received(u32),
    Shipped(u32),
    Carried(u64),
}

pub struct Stockroom {
    on_hand: RwLock<u64>,
    journal: Mutex<Vec<Movement>>,
}

impl Stockroom {
    pub fn with_stock(units: u32) -> Self {
        Stockroom { on_hand: RwLock::new(units.into()), journal: Mutex::new(Vec::new()) }
    }

    fn record(&self, movement: Movement) {
        self.journal.lock().unwrap().push(movement); // expect: deadlock
    }

    pub fn receive(&self, units: u32) {
        let mut on_hand = self.on_hand.write().unwrap(); // expect: deadlock
        *on_hand = on_hand.saturating_add(units.into());
        self.record(Movement::Received(units));
    }

    pub fn ship(&self, units: u32) -> bool {
        let mut on_hand = self.on_hand.write().unwrap(); // expect: deadlock
        let Some(left) = on_hand.checked_sub(units.into()) else {
            return false;
        };
        *on_hand = left;
        self.record(Movement::Shipped(units));
        true
    }

    /// Returns the journal so far and starts a new one from the current count.
    pub fn close_period(&self) -> Vec<Movement> {
        let mut journal = self.journal.lock().unwrap(); // expect: deadlock
        let on_hand = self.on_hand.read().unwrap(); // expect: deadlock
        std::mem::replace(&mut *journal, vec![Movement::Carried(*on_hand)])
    }
}
