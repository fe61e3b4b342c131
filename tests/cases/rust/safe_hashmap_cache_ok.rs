// Readers share pages from a HashMap cache through Arc while another thread evicts entries.
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, RwLock};
use std::thread;

struct Page {
    title: String,
    body: Vec<u8>,
}

#[derive(Default)]
struct Cache {
    pages: RwLock<HashMap<String, Arc<Page>>>,
    misses: AtomicUsize,
}

fn render(key: &str) -> Page {
    Page { title: key.to_uppercase(), body: key.repeat(8).into_bytes() }
}

impl Cache {
    fn get(&self, key: &str) -> Arc<Page> {
        if let Some(page) = self.pages.read().unwrap().get(key) {
            return Arc::clone(page);
        }
        self.misses.fetch_add(1, Ordering::Relaxed);
        let fresh = Arc::new(render(key));
        let mut pages = self.pages.write().unwrap();
        Arc::clone(pages.entry(key.to_owned()).or_insert(fresh))
    }

    fn evict_larger_than(&self, limit: usize) -> usize {
        let mut pages = self.pages.write().unwrap();
        let before = pages.len();
        pages.retain(|_, page| page.body.len() <= limit);
        pages.shrink_to_fit();
        before - pages.len()
    }
}

fn browse(cache: &Cache, first: usize) -> usize {
    let keys = ["home", "about", "pricing", "faq", "contact"];
    let mut bytes = 0;
    for key in keys.iter().cycle().skip(first).take(12) {
        let page = cache.get(key);
        bytes += page.title.len() + page.body.len();
    }
    bytes
}

fn main() {
    let cache = Arc::new(Cache::default());
    let readers: Vec<_> = (0..3)
        .map(|first| {
            let cache = Arc::clone(&cache);
            thread::spawn(move || browse(&cache, first))
        })
        .collect();

    let weak = Arc::downgrade(&cache);
    let janitor = thread::spawn(move || {
        let mut evicted = 0;
        for limit in [48, 32, 0] {
            let Some(cache) = weak.upgrade() else { break };
            evicted += cache.evict_larger_than(limit);
        }
        evicted
    });

    let served: usize = readers.into_iter().map(|reader| reader.join().unwrap()).sum();
    println!("{served} bytes served, {} misses", cache.misses.load(Ordering::Relaxed));
    drop(cache);
    println!("{} pages evicted", janitor.join().unwrap());
}
