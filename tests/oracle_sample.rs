//! Holds the product to a quick sample of the oracle's programs. The `oracle` binary runs more.

use std::path::Path;

#[test]
fn agrees_with_every_interleaving() {
    let canary = Path::new(env!("CARGO_BIN_EXE_canary"));
    let report = canary_oracle::compare(canary, 0..120, None).unwrap();
    assert!(report.passes(), "{report}");
}
