//! One bug of a library is one finding, however many of the programs that canary has made up get to it.

use canary_checkers::Finding;

/// Those in which one source faults threads of one name are listed under the surest.
pub fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.confidence));
    let mut merged: Vec<Finding> = Vec::new();
    for mut finding in findings {
        let shares_cause = |first: &&mut Finding| {
            first.members().any(|one| finding.members().any(|other| have_one_cause(one, other)))
        };
        let Some(first) = merged.iter_mut().find(shares_cause) else {
            merged.push(finding);
            continue;
        };
        let others = std::mem::take(&mut finding.others);
        for other in [finding].into_iter().chain(others) {
            if other.confidence == first.confidence
                && first.members().all(|known| known.pair() != other.pair())
            {
                first.others.push(other);
            }
        }
    }
    merged
}

fn have_one_cause(one: &Finding, other: &Finding) -> bool {
    // Threads that run one function are told apart by a number.
    let thread = |finding: &Finding| {
        finding.threads[finding.sink().thread].split(" #").next().map(str::to_owned)
    };
    let is_alike = match one.rule.is_of_flow() {
        true => one.source().frame() == other.source().frame() && thread(one) == thread(other),
        false => one.sink().frame() == other.sink().frame(),
    };
    one.rule == other.rule && is_alike
}
