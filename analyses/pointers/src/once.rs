//! Which code runs at most once.

use canary_ir::Table;

use crate::pointers::Pointers;
use crate::points_to::{InstanceId, Site};

pub fn is_in_loop(pointers: &Pointers<'_>, site: Site) -> bool {
    let block = pointers.body(site.instance).block_of(site.value);
    pointers.shape(site.instance).innermost[block].is_some()
}

/// Whether each instance has one call, or spawn, which itself happens once.
pub fn runs_once(pointers: &Pointers<'_>) -> Table<InstanceId, bool> {
    let to = &pointers.to;
    let mut callers: Table<InstanceId, Vec<Site>> =
        to.instances.ids().map(|_| Vec::new()).collect();
    for site in to.call_sites() {
        to.callees(site).for_each(|callee| callers[callee].push(site));
    }
    for class in to.classes.values() {
        callers[class.entry].extend(class.spawn.map(|spawn| spawn.site));
    }
    let mut once: Table<InstanceId, bool> =
        to.instances.ids().map(|instance| callers[instance].is_empty()).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for instance in to.instances.ids() {
            if !once[instance]
                && matches!(callers[instance][..], [site] if once[site.instance] && !is_in_loop(pointers, site))
            {
                (once[instance], changed) = (true, true);
            }
        }
    }
    once
}
