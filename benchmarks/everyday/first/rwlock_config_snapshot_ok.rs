// Readers take snapshots of a lazily built configuration while main updates a copy.
use std::collections::HashMap;
use std::env;
use std::sync::{Arc, OnceLock, RwLock};
use std::thread;

type Config = HashMap<&'static str, String>;

fn config() -> &'static RwLock<Arc<Config>> {
    static CONFIG: OnceLock<RwLock<Arc<Config>>> = OnceLock::new();
    CONFIG.get_or_init(|| {
        let editor = env::var("EDITOR").unwrap_or_else(|_| "vi".into());
        RwLock::new(Arc::new(HashMap::from([("editor", editor), ("tabs", "8".into())])))
    })
}

fn main() {
    let reader = thread::spawn(|| {
        let snapshot = Arc::clone(&config().read().unwrap());
        let tabs: usize = snapshot["tabs"].parse().unwrap();
        let program = snapshot["editor"].split(' ').next().unwrap().to_owned();
        assert_eq!(snapshot["tabs"], tabs.to_string());
        (program, tabs)
    });
    Arc::make_mut(&mut config().write().unwrap()).insert("tabs", "4".into());
    let (program, tabs) = reader.join().unwrap();
    assert!(!program.contains(' '));
    assert!(tabs == 4 || tabs == 8);
}
