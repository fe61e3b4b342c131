//! Reports call threads and locks what the author would.

use crate::project::Project;

/// That of the one finding, with and without the solver.
#[track_caller]
fn messages(file: &str, source: &str) -> [String; 2] {
    let project = Project::with(file, source);
    ["--jobs=1", "--whole-steps=0"].map(|flag| {
        let report =
            project.check(&format!("{file} --rules=use-after-free,deadlock {flag}")).json();
        let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
        format!("{}. {}", finding["message"], finding["hint"])
    })
}

#[test]
fn a_thread_goes_by_the_function_that_its_trampoline_calls() {
    let source = "\
#include <pthread.h>
#include <stdlib.h>
struct start { void (*run)(int *); int *job; };
static void *start_routine(void *given) { struct start *start = given; start->run(start->job); return 0; }
static void compress(int *job) { *job = 1; }
int main(void) { pthread_t t; struct start s = {compress, malloc(4)}; pthread_create(&t, 0, start_routine, &s); free(s.job); pthread_join(t, 0); }";
    for message in messages("a.c", source) {
        assert!(message.contains("thread `compress`") && !message.contains("In C"), "{message}");
    }
}

#[test]
fn rust_has_the_callers_expressions_and_its_own_advice() {
    let source = "\
use std::sync::Mutex;
struct Bank { cash: Mutex<u8>, log: Mutex<u8> }
impl Bank {
    fn deposit(&self) { let _cash = self.cash.lock(); let _log = self.log.lock(); }
}
fn main() {
    let bank = Bank { cash: Mutex::new(0), log: Mutex::new(0) };
    std::thread::scope(|scope| { scope.spawn(|| bank.deposit()); let _log = bank.log.lock(); let _cash = bank.cash.lock(); });
}";
    for message in messages("a.rs", source) {
        let words = ["thread `deposit`", "`self.log`", "`bank.cash`", "In Rust, a guard"];
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}
