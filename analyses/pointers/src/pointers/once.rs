//! Which code runs at most once.

use canary_ir::Table;

use super::Pointers;
use crate::points_to::{CloneId, Site};

pub fn is_in_loop(pointers: &Pointers<'_>, site: Site) -> bool {
    let block = pointers.body(site.clone).block_of(site.value);
    pointers.shape(site.clone).innermost[block].is_some()
}

/// Whether each clone has one call, or spawn, which itself happens once.
pub fn runs_once(pointers: &Pointers<'_>) -> Table<CloneId, bool> {
    let to = &pointers.to;
    let mut callers: Table<CloneId, Vec<Site>> = to.clones.ids().map(|_| Vec::new()).collect();
    for site in to.call_sites() {
        to.callees(site).for_each(|callee| callers[callee].push(site));
    }
    for abstract_thread in to.abstract_threads.values() {
        callers[abstract_thread.entry].extend(abstract_thread.spawn.map(|spawn| spawn.site));
    }
    let mut once: Table<CloneId, bool> =
        to.clones.ids().map(|clone| callers[clone].is_empty()).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for clone in to.clones.ids() {
            if !once[clone]
                && matches!(callers[clone][..], [site] if once[site.clone] && !is_in_loop(pointers, site))
            {
                (once[clone], changed) = (true, true);
            }
        }
    }
    once
}
