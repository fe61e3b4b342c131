//! What all runs of one program share, and what none of them changes.

use std::sync::OnceLock;

use canary_ir::{BlockId, Function, Op, Operand, Program, SymbolId, Table, Terminator, ValueId};

use canary_pointers::code::{Code, argument};
use canary_pointers::points_to::{CloneId, Site, Target};
use canary_threads::Analysis;
use fixedbitset::FixedBitSet;

use super::effects::{Effects, Reach};
use super::guide::ways::{Callees, only_result};
use super::guide::{Guide, Worth};
use super::labels;
use super::results::range_of_result;

/// What a call is worth to the guide, in instructions.
const SPAWN_WORTH: u32 = 20_000;
const THREADS_WORTH: u32 = 200;
const LOCKS_WORTH: u32 = 60;
const POINTERS_WORTH: u32 = 20;

/// An edge of the control-flow graph, as coverage counts them. It counts a second time while some thread
/// has been started and not joined, since an early `return` may then leave that thread running.
pub type Edge = u32;

pub struct Subject<'a> {
    pub analysis: &'a Analysis<'a>,
    pub code: &'a Code<'a>,
    pub program: &'a Program,

    pub effects: Effects<'a>,
    pub follows_taint: bool,
    /// The functions of the user's own code, if the program is of a Cargo workspace and has dependencies.
    pub own_functions: Option<Vec<SymbolId>>,
    pub edge_count: usize,
    first_edges: Table<SymbolId, Edge>,
    pub instruction_count: usize,
    first_instructions: Table<SymbolId, u32>,
    clones: Table<SymbolId, Vec<CloneId>>,
    guides: Table<SymbolId, OnceLock<Guide>>,
    symbol_labels: Table<SymbolId, u32>,
    labels: Table<SymbolId, OnceLock<Box<[u32]>>>,
    results: Table<SymbolId, OnceLock<Option<[i64; 2]>>>,
    sent_signals: OnceLock<u64>,
}

fn is_own(program: &Program, body: &Function) -> bool {
    !body.is_library && !program.is_of_dependency(body)
}

impl<'a> Subject<'a> {
    pub fn new(analysis: &'a Analysis<'a>, follows_taint: bool) -> Self {
        let (code, program) = (&analysis.pointers.code, analysis.program());
        let (mut first_edges, mut edge_count) = (Table::default(), 0);
        for symbol in program.symbols.ids() {
            first_edges.push(edge_count as Edge);
            edge_count += code.body(symbol).map_or(0, |body| 3 * body.blocks.len());
        }
        let (mut first_instructions, mut instruction_count) = (Table::default(), 0);
        for symbol in program.symbols.ids() {
            first_instructions.push(instruction_count as u32);
            instruction_count += code.body(symbol).map_or(0, |body| body.insts.len() + 1);
        }
        let mut clones: Table<SymbolId, Vec<_>> =
            program.symbols.ids().map(|_| Vec::new()).collect();
        analysis.pointers.to.clones.iter().for_each(|(id, clone)| clones[clone.function].push(id));
        let own = code
            .bodies()
            .filter(|&(function, body)| is_own(program, body) && !clones[function].is_empty());
        let has_dependencies = code.bodies().any(|(_, body)| program.is_of_dependency(body));
        Self {
            own_functions: has_dependencies.then(|| own.map(|each| each.0).collect()),
            analysis,
            code,
            program,
            effects: Effects::new(analysis),
            follows_taint,
            edge_count,
            first_edges,
            instruction_count,
            first_instructions,
            clones,
            symbol_labels: labels::of_symbols(program),
            labels: program.symbols.ids().map(|_| OnceLock::new()).collect(),
            guides: program.symbols.ids().map(|_| OnceLock::new()).collect(),
            results: program.symbols.ids().map(|_| OnceLock::new()).collect(),
            sent_signals: OnceLock::new(),
        }
    }

    /// A branch has an edge for each side. Those of a switch are told apart by where they lead.
    #[inline]
    pub fn edge(
        &self,
        function: SymbolId,
        from: BlockId,
        terminator: &Terminator,
        to: BlockId,
    ) -> Edge {
        self.first_edges[function]
            + match *terminator {
                Terminator::Branch { then, .. } => 3 * from.0 + 1 + u32::from(to != then),
                _ => 3 * to.0,
            }
    }

    /// Stands for the entry of the function.
    #[inline]
    pub fn entry_edge(&self, function: SymbolId) -> Edge {
        self.first_edges[function]
    }

    /// Stands for getting past a block at which a thread has stopped. No run covers such an edge.
    pub fn stop_edge(&self, function: SymbolId, block: BlockId) -> Edge {
        2 * self.edge_count as Edge + self.first_edges[function] + block.0
    }

    /// The same for what lies inside a stub.
    pub fn stub_edge(&self, (function, call): (SymbolId, ValueId)) -> Edge {
        3 * self.edge_count as Edge + self.first_instructions[function] + call.0
    }

    /// The same for what follows a signal.
    pub fn signal_edge(&self, signal: u64) -> Edge {
        (3 * self.edge_count + self.instruction_count) as Edge + signal as Edge
    }

    /// The number of the function's first instruction, among those of the program.
    #[inline]
    pub fn first_instruction(&self, function: SymbolId) -> u32 {
        self.first_instructions[function]
    }

    /// The number of the instruction that starts the *stretch* which this one is in. A stretch goes from
    /// the phis of a block, or from a call, to the next call. A run that enters it gets to its end.
    pub fn stretch(&self, (function, value): (SymbolId, ValueId)) -> usize {
        let body = self.code.function(function);
        let first = body.blocks[body.block_of(value)].start;
        let is_border =
            |&at: &u32| matches!(body.op(ValueId(at)), Op::Call { .. } | Op::Phi(_) | Op::Param(_));
        let start = (first..value.0).rev().find(is_border).map_or(first, |border| border + 1);
        (self.first_instructions[function] + start) as usize
    }

    /// The number under which the stretch counts while some thread has been started and not joined.
    pub fn among_threads(&self, stretch: usize) -> usize {
        self.instruction_count + stretch
    }

    pub fn first_stretch(&self, function: SymbolId) -> usize {
        (self.first_instructions[function] + self.code.function(function).parameters) as usize
    }

    #[inline]
    pub fn label_of(&self, symbol: SymbolId) -> u32 {
        self.symbol_labels[symbol]
    }

    /// Those of the function's instructions.
    #[inline]
    pub fn labels(&self, function: SymbolId) -> &[u32] {
        self.labels[function]
            .get_or_init(|| labels::of_instructions(self.program, self.code.function(function)))
    }

    pub fn any_clone(&self, function: SymbolId) -> Option<CloneId> {
        self.clones[function].first().copied()
    }

    /// Whether the function is of a dependency or of the standard library, in a program that has dependencies.
    #[inline]
    pub fn is_foreign(&self, function: SymbolId) -> bool {
        self.own_functions.is_some() && !is_own(self.program, self.code.function(function))
    }

    /// How many edges of the function are covered, with no other thread and among threads.
    pub fn covered_in(&self, coverage: &FixedBitSet, function: SymbolId) -> usize {
        let (first, count) =
            (self.entry_edge(function) as usize, 3 * self.code.function(function).blocks.len());
        let within = |start: usize| {
            coverage.count_ones(start.min(coverage.len())..(start + count).min(coverage.len()))
        };
        within(first) + within(self.edge_count + first)
    }

    pub fn range_of_result(&self, function: SymbolId) -> Option<[i64; 2]> {
        *self.results[function].get_or_init(|| range_of_result(self.code, function))
    }

    /// The signals that some call in the call graph may send, as in a `sigset_t`.
    pub fn sent_signals(&self) -> u64 {
        let pointers = &self.analysis.pointers;
        let sent = |site: Site, target: Target| {
            let Target::Library(symbol) = target else { return None };
            let position = self.code.run(symbol)?.service?.sent_signal()?;
            match argument(pointers.arguments(site), position) {
                Operand::Int(signal @ 1..=64) => Some(1 << (signal - 1)),
                Operand::Int(_) => None,
                _ => Some(u64::MAX),
            }
        };
        let at =
            |site| pointers.to.targets(site).iter().filter_map(move |&target| sent(site, target));
        *self
            .sent_signals
            .get_or_init(|| pointers.to.call_sites().flat_map(at).fold(0, |all, own| all | own))
    }

    pub fn guide(&self, function: SymbolId) -> &Guide {
        self.guides[function].get_or_init(|| {
            let body = self.code.function(function);
            let worth = |block| self.worth(function, body, block);
            let result_of = |callee| only_result(self.code.body(callee)?);
            Guide::new(body, self.code.shape(function), Callees::new(body, worth, result_of))
        })
    }

    fn worth(&self, function: SymbolId, body: &Function, block: BlockId) -> Worth {
        let block = &body.blocks[block];
        let is_last = self.effects.ends_process(body, block);
        let mut worth = Worth { weight: block.end - block.start, distance: None, is_last };
        for value in block.values().filter(|&value| matches!(body.op(value), Op::Call { .. })) {
            // The clones of a function nearly always call alike, and a helper may have thousands.
            let sites = || self.clones[function].iter().take(8).map(|&clone| Site { clone, value });
            let distance = sites().filter_map(|site| self.effects.distance_to_spawn(site)).min();
            worth.distance = worth.distance.into_iter().chain(distance).min();
            worth.weight += match (distance, sites().map(|site| self.effects.at(site)).max()) {
                (Some(distance), _) => THREADS_WORTH + (SPAWN_WORTH >> distance.min(16)),
                (_, Some(Reach::Threads)) => THREADS_WORTH,
                (_, Some(Reach::Locks)) => LOCKS_WORTH,
                (_, Some(Reach::Pointers | Reach::MakesLocks)) => POINTERS_WORTH,
                _ => 0,
            };
        }
        worth
    }
}
