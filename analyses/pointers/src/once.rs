//! Which code runs at most once.

use canary_ir::{BlockId, Op, Operand, Table};
use canary_models::{Effect, Library};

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

/// Whether the call runs a once-routine, or is in the initialiser of a local static.
pub fn is_initialiser(pointers: &Pointers<'_>, site: Site) -> bool {
    let (body, program) = (pointers.body(site.instance), pointers.code.program);
    let is_once = |operand| matches!(body.definition(operand), Some(&Op::Call { callee: Operand::Symbol(callee, _), .. }) if Library::get().is_once(program.name(callee)));
    let is_guard = |&(branch, _): &(BlockId, BlockId)| {
        let tested = body.blocks[branch].terminator.condition().and_then(|on| body.definition(on));
        matches!(tested, Some(&Op::Compare { left, .. }) if is_once(left))
    };
    pointers.effects(site).any(|effect| matches!(effect, Effect::Once { .. }))
        || is_once(Operand::Value(site.value))
        || pointers.shape(site.instance).controllers[body.block_of(site.value)].iter().any(is_guard)
}
