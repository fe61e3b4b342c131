//! Holds the product to a quick sample of the oracle's programs. The `oracle` binary runs more.

use std::path::Path;

use canary_oracle::{Family, Setup};

#[test]
fn agrees_with_every_interleaving() {
    let canary = Path::new(env!("CARGO_BIN_EXE_canary"));
    let report = canary_oracle::compare(canary, 0..120, &Setup::default()).unwrap();
    assert!(report.passes(), "{report}");
}

#[test]
fn agrees_when_the_programs_are_buried_in_other_work() {
    let canary = Path::new(env!("CARGO_BIN_EXE_canary"));
    let setup = Setup { buries: true, ..Setup::default() };
    let report = canary_oracle::compare(canary, 0..40, &setup).unwrap();
    assert!(report.passes(), "{report}");
}

#[test]
fn agrees_on_races_and_deadlocks_in_buried_programs() {
    let canary = Path::new(env!("CARGO_BIN_EXE_canary"));
    let setup = Setup { family: Family::Locks, buries: true, ..Setup::default() };
    let report = canary_oracle::compare(canary, 0..40, &setup).unwrap();
    assert!(report.passes(), "{report}");
}

#[test]
fn the_executor_finds_the_faults_of_every_interleaving() {
    let canary = Path::new(env!("CARGO_BIN_EXE_canary"));
    let agreement = canary_oracle::compare_executor(canary, 0..100, &[]).unwrap();
    assert!(agreement.passes() && agreement.complete == 100, "{agreement}");
}
