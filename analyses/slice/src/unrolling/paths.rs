//! Path conditions, as a tree in which each node adds one condition to its parent's.

use canary_solve::{Node, Term, Terms};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::tree::Tree;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PathId(u32);

#[derive(Clone, Copy)]
struct Path {
    condition: Term,
    guard: Term,
    /// A branch divides its share at random between its sides, and an assumption loses a part. So
    /// paths whose shares add up to that of their common ancestor are all the ways on from it, and
    /// merge into it again, however the conditions of those ways are written.
    share: u64,
}

pub struct Paths {
    tree: Tree,
    paths: Vec<Path>,
    /// The paths that add each literal.
    literals: FxHashMap<(Term, bool), SmallVec<[PathId; 1]>>,
}

impl Default for Paths {
    fn default() -> Self {
        let root = Path { condition: Term::TRUE, guard: Term::TRUE, share: 0 };
        Self { tree: Tree::default(), paths: vec![root], literals: FxHashMap::default() }
    }
}

/// How deep into a condition the literals of a path are looked for.
const DEEPEST_LITERAL: u8 = 3;

impl Paths {
    pub fn guard(&self, path: PathId) -> Term {
        self.paths[path.0 as usize].guard
    }

    /// Whether every run along `lower` is along `upper`.
    pub fn implies(&self, lower: PathId, upper: PathId) -> bool {
        self.tree.is_ancestor(upper.0, lower.0)
    }

    /// The value that the condition obviously has on the path.
    pub fn decides(&self, terms: &Terms, path: PathId, condition: Term) -> Option<bool> {
        self.decides_within(terms, path, condition, DEEPEST_LITERAL)
    }

    fn decides_within(
        &self,
        terms: &Terms,
        path: PathId,
        condition: Term,
        depth: u8,
    ) -> Option<bool> {
        if let Some(constant) = terms.as_constant(condition) {
            return Some(constant == 1);
        }
        let (atom, sign) = terms.literal(condition);
        let is_added = |value| {
            self.literals
                .get(&(atom, value))
                .is_some_and(|all| all.iter().any(|&at| self.implies(path, at)))
        };
        let value = [true, false].into_iter().find(|&value| is_added(value)).or_else(|| {
            let (&Node::And(a, b), depth) = (terms.node(atom), depth.checked_sub(1)?) else {
                return None;
            };
            match [a, b].map(|operand| self.decides_within(terms, path, operand, depth)) {
                [Some(false), _] | [_, Some(false)] => Some(false),
                [a, b] => a.and(b),
            }
        });
        value.map(|value| value == sign)
    }

    fn add(&mut self, terms: &mut Terms, parent: PathId, condition: Term, share: u64) -> PathId {
        let id = PathId(self.tree.add(parent.0));
        self.paths.push(Path { condition, guard: terms.and(self.guard(parent), condition), share });
        let mut pending: SmallVec<[_; 4]> = SmallVec::from_slice(&[(condition, DEEPEST_LITERAL)]);
        while let Some((term, depth)) = pending.pop() {
            self.literals.entry(terms.literal(term)).or_default().push(id);
            if let (&Node::And(a, b), Some(depth)) = (terms.node(term), depth.checked_sub(1)) {
                pending.extend([(a, depth), (b, depth)]);
            }
        }
        id
    }

    /// SplitMix64 of the number of paths, which is as good as random and the same in every run.
    fn random_share(&self) -> u64 {
        let seed = (self.paths.len() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mixed = (seed ^ seed >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB)
    }

    /// The paths on which the condition holds and on which it does not. `None` is impossible.
    pub fn branch(
        &mut self,
        terms: &mut Terms,
        path: PathId,
        condition: Term,
    ) -> [Option<PathId>; 2] {
        if let Some(holds) = self.decides(terms, path, condition) {
            return [holds.then_some(path), (!holds).then_some(path)];
        }
        let (part, negated) = (self.random_share(), terms.not(condition));
        let rest = self.paths[path.0 as usize].share.wrapping_sub(part);
        [Some(self.add(terms, path, condition, part)), Some(self.add(terms, path, negated, rest))]
    }

    pub fn assume(&mut self, terms: &mut Terms, path: PathId, condition: Term) -> Option<PathId> {
        match self.decides(terms, path, condition) {
            Some(holds) => holds.then_some(path),
            None => Some(self.add(terms, path, condition, self.random_share())),
        }
    }

    /// The conditions that tell the paths apart, where one of them is taken.
    pub fn distinguish(
        &self,
        terms: &mut Terms,
        paths: &[PathId],
    ) -> (PathId, SmallVec<[Term; 2]>) {
        let top = paths
            .iter()
            .map(|path| path.0)
            .reduce(|a, b| self.tree.common_ancestor(a, b))
            .unwrap_or(0);
        let below = |path: &PathId| {
            let chain = std::iter::successors(Some(path.0), |&at| Some(self.tree.parent(at)))
                .take_while(|&at| at != top);
            let conditions: SmallVec<[Term; 8]> =
                chain.map(|at| self.paths[at as usize].condition).collect();
            terms.all(conditions.into_iter().rev())
        };
        (PathId(top), paths.iter().map(below).collect())
    }

    /// The path on which any of the paths is taken, and the conditions that tell them apart there.
    pub fn merge(&mut self, terms: &mut Terms, paths: &[PathId]) -> (PathId, SmallVec<[Term; 2]>) {
        let (top, conditions) = self.distinguish(terms, paths);
        let share = paths
            .iter()
            .fold(0u64, |sum, path| sum.wrapping_add(self.paths[path.0 as usize].share));
        if share == self.paths[top.0 as usize].share {
            return (top, conditions);
        }
        let any = terms.any(conditions.iter().copied());
        (self.add(terms, top, any, share), conditions)
    }
}
