//! Reads the instructions of each clone into constraints, and binds its calls.

use canary_ir::{
    BinaryOp, Function, Language, LayoutId, Op, Operand, Shape, SymbolId, Terminator, Type, ValueId,
};
use canary_models::{Effect, Returns};

use super::solver::dispatch::{Dispatch, selects_member};
use super::solver::{Node, Solver, Use};
use super::{AbstractThread, CellId, CloneId, FunctionClone, Origin, Site, Spawn, Target, Wrapper};
use crate::code::argument;

/// Where a `va_list` of x86-64 keeps its pointers.
const VA_LIST_POINTERS: [i64; 2] = [8, 16];

/// The objects that one allocation gives in all the clones of its function. Later ones share.
const MOST_HEAP_COPIES: usize = 8;

const LARGEST_ELEMENT: u32 = 128;

impl<'p> Solver<'_, 'p> {
    fn body(&self, clone: CloneId) -> &'p Function {
        self.code.function(self.out.clones[clone].function)
    }

    pub fn value_node(&self, site: Site) -> Node {
        self.out.node_of(site)
    }

    fn return_node(&self, clone: CloneId, leaf: usize) -> Option<Node> {
        let FunctionClone { function, first_node, .. } = self.out.clones[clone];
        (leaf < self.body(clone).returns.len())
            .then(|| first_node + (self.out.numbering.count(function) + leaf) as Node)
    }

    /// The clone of `function` for the call at `context`.
    pub fn clone_at(&mut self, function: SymbolId, context: Option<Site>) -> CloneId {
        let body = self.code.function(function);
        let mut callers =
            std::iter::successors(context, |site| self.out.clones[site.clone].context);
        let is_recursive = callers.any(|site| self.out.clones[site.clone].function == function);
        let context = context.filter(|&call| {
            let rivals = self.out.targets(call).len();
            !is_recursive
                && self.plan.is_some_and(|plan| plan.has_room(function, &self.copied, rivals))
        });
        if let (None, Some(&shared)) = (context, self.shared.get(&function)) {
            return shared;
        }
        let first_node = self.nodes_for(function);
        let id = self.out.clones.push(FunctionClone {
            function,
            context,
            calls: Default::default(),
            first_node,
        });
        match context {
            Some(_) => self.copied.add(function, body),
            None => _ = self.shared.insert(function, id),
        }
        self.out.first_clones.entry(function).or_insert(id);
        self.unread.push(id);
        id
    }

    fn node(&mut self, clone: CloneId, operand: Operand) -> Option<Node> {
        match operand {
            Operand::Value(value) => Some(self.value_node(Site { clone, value })),
            Operand::Symbol(symbol, offset) => Some(self.constant(symbol, offset)),
            Operand::Int(_) | Operand::Undefined => None,
        }
    }

    fn constant(&mut self, symbol: SymbolId, offset: i64) -> Node {
        if let Some(&known) = self.out.constants.get(&(symbol, offset)) {
            return known;
        }
        let node = self.nodes(1);
        self.out.constants.insert((symbol, offset), node);
        let (layouts, global) = (&self.code.program.layouts, self.code.program.global(symbol));
        // Constant text and numbers lead nowhere, and nothing can go wrong with them.
        if global.is_some_and(|global| global.constant && global.pointers.is_empty()) {
            return node;
        }
        // A constant table of pointers, such as a vtable, keeps its elements apart.
        let is_table = |layout| {
            let mut members =
                std::iter::successors(Some(layout), |&at| Some(layouts.descend(at, 0)?.0));
            members.any(|at| matches!(layouts[at].shape, Shape::Array { element, .. } if layouts[element].shape == Shape::Scalar(Type::Pointer)))
        };
        let is_opaque = |layout| layouts[layout].shape == Shape::Opaque;
        let layout = global
            .filter(|global| {
                !(global.constant && (is_table(global.layout) || is_opaque(global.layout)))
            })
            .map(|global| global.layout);
        let is_new = self.out.object(Origin::Symbol(symbol)).is_none();
        let first = self.object(Origin::Symbol(symbol), layout);
        let object = self.out.object_of(first);
        let pointers = match global {
            Some(global) if is_new => &global.pointers[..],
            _ => &[],
        };
        for &(at, target, bytes) in pointers {
            if let Some(layout) = layout {
                self.note_static(object, layout, at);
            }
            if let Some(cell) = self.cell(object, at.cast_signed()) {
                let from = self.constant(target, bytes);
                self.edge(from, self.out.contents[cell]);
            }
        }
        let cell = self.cell(object, offset).unwrap_or(first);
        self.insert(node, &[cell]);
        if offset > 0 && self.is_vtable(object) {
            self.insert(self.vtables, &[cell]);
        }
        node
    }

    fn flow(&mut self, clone: CloneId, from: Operand, to: Node) {
        if let Some(from) = self.node(clone, from) {
            self.edge(from, to);
        }
    }

    fn use_operand(&mut self, clone: CloneId, operand: Operand, what: Use<'p>) {
        let node = self.node(clone, operand);
        self.add_use(node, what);
    }

    fn store(&mut self, clone: CloneId, address: Operand, value: Operand) {
        let address = self.node(clone, address);
        if let Some(from) = self.node(clone, value) {
            self.add_use(address, Use::StoreFrom(from));
        }
    }

    /// A new node that points at `cell`.
    fn pointer_to(&mut self, cell: CellId) -> Node {
        let node = self.nodes(1);
        self.insert(node, &[cell]);
        node
    }

    pub fn read(&mut self, clone: CloneId) {
        let body = self.body(clone);
        for (value, inst) in body.insts.iter() {
            // A constant address has a node whether or not a pointer flows through it.
            inst.op.for_each_operand(|operand| _ = self.node(clone, operand));
            self.instruction(Site { clone, value }, &inst.op, inst.ty);
        }
        for block in body.blocks.values() {
            let Terminator::Return(values) = &block.terminator else { continue };
            for (leaf, &value) in values.iter().enumerate() {
                self.return_node(clone, leaf)
                    .into_iter()
                    .for_each(|to| self.flow(clone, value, to));
            }
        }
    }

    fn instruction(&mut self, site: Site, op: &'p Op, ty: Type) {
        let (clone, to) = (site.clone, self.value_node(site));
        match *op {
            Op::Store { address, value, ty, .. } if ty.can_hold_address() => {
                self.store(clone, address, value)
            }
            Op::Copy { to, from, length, is_aligned } => {
                self.copy(site, to, from, length, is_aligned)
            }
            Op::Call { callee: Operand::Symbol(callee, _), .. } => self.call(site, callee, None),
            Op::Call { callee, ref arguments } => {
                match Dispatch::of(self.body(clone), site, callee, arguments) {
                    Some(dispatch) => self.use_operand(
                        clone,
                        arguments[dispatch.position as usize].0,
                        Use::Receiver(dispatch),
                    ),
                    None => self.use_operand(clone, callee, Use::Call(site)),
                }
            }
            Op::VariadicStart(list) => self.start_variadic(clone, list),
            _ if !ty.can_hold_address() => {}
            Op::Alloca { layout, .. } => {
                let cell = self.object(Origin::Stack(site), Some(layout));
                self.insert(to, &[cell]);
            }
            Op::Load { address, .. } => self.use_operand(clone, address, Use::LoadInto(to)),
            Op::Update { address, value, .. } | Op::CompareExchange { address, new: value, .. } => {
                self.use_operand(clone, address, Use::LoadInto(to));
                self.store(clone, address, value);
            }
            Op::Offset(ref offset) if selects_member(self.body(clone), offset) => {
                self.use_operand(clone, offset.base, Use::AnyEntry(to))
            }
            Op::Offset(ref offset) => self.use_operand(clone, offset.base, Use::Offset(offset, to)),
            Op::Select { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|v| self.flow(clone, v, to))
            }
            Op::Phi(_) | Op::Cast { .. } => {
                op.for_each_operand(|operand| self.flow(clone, operand, to))
            }
            // Tagging and aligning keep a pointer within its object.
            Op::Binary { op: BinaryOp::Add | BinaryOp::And | BinaryOp::Or, left, .. }
                if self.is_address(clone, left) =>
            {
                self.flow(clone, left, to);
            }
            _ => {}
        }
    }

    fn is_address(&self, clone: CloneId, operand: Operand) -> bool {
        match self.body(clone).definition(operand) {
            Some(&Op::Binary {
                op: BinaryOp::Add | BinaryOp::And | BinaryOp::Or, left, ..
            }) => self.is_address(clone, left),
            other => matches!(other, Some(Op::Cast { from: Type::Pointer, .. })),
        }
    }

    fn copy(&mut self, site: Site, to: Operand, from: Operand, length: Operand, is_aligned: bool) {
        let length = match length {
            Operand::Int(..8) => return,
            Operand::Int(bytes) => bytes.try_into().unwrap_or(u32::MAX),
            // An array: one element stands for all.
            _ if self.body(site.clone).language == Language::C => 8,
            _ if is_aligned => LARGEST_ELEMENT,
            _ => return,
        };
        let transit = self.object(Origin::Transit(site), None);
        self.use_operand(site.clone, from, Use::CopyOut { transit, length });
        self.use_operand(site.clone, to, Use::CopyIn { transit, length });
    }

    fn start_variadic(&mut self, clone: CloneId, list: Operand) {
        let Some(slot) = self.body(clone).base_of(list).value() else { return };
        let Some(list) = self.out.object(Origin::Stack(Site { clone, value: slot })) else {
            return;
        };
        let extra = self.object(Origin::Variadic(clone), None);
        for offset in VA_LIST_POINTERS {
            if let Some(cell) = self.cell(list, offset) {
                self.insert(self.out.contents[cell], &[extra]);
            }
        }
    }

    fn arguments(&self, site: Site) -> &'p [(Operand, Type)] {
        match self.body(site.clone).op(site.value) {
            Op::Call { arguments, .. } => arguments,
            _ => &[],
        }
    }

    pub fn call_through(&mut self, site: Site, pointee: CellId) {
        let Some(callee) = self.symbol_at(pointee) else { return };
        if self.code.body(callee).is_none_or(|body| self.fits(site, body)) {
            self.call(site, callee, None);
        }
    }

    /// Whether a call through a pointer could be meant for this function.
    pub fn fits(&self, site: Site, callee: &Function) -> bool {
        let (arguments, result) =
            (self.arguments(site), self.body(site.clone).insts[site.value].ty);
        let parameters = &callee.insts.values()[..callee.parameters as usize];
        let caller = &self.code.program.symbols[self.out.clones[site.clone].function];
        if caller.name.starts_with(canary_models::hooks::LOOSE_CALL) {
            return arguments.len() >= parameters.len();
        }
        let count_fits = arguments.len() == parameters.len()
            || (callee.variadic && arguments.len() > parameters.len());
        let result_fits = result == Type::Void || callee.returns.first() == Some(&result);
        count_fits
            && result_fits
            && parameters.iter().zip(arguments).all(|(parameter, given)| parameter.ty == given.1)
    }

    /// Records the target, unless the call already has it.
    fn target(&mut self, site: Site, callee: SymbolId) -> Option<Target> {
        if let Some(&first) = self.out.targets(site).first()
            && (self.out.function_of(first) == callee || !self.called.insert((site, callee)))
        {
            return None;
        }
        let context = (self.plan.is_some_and(|plan| plan.copies(callee))).then_some(site);
        let target = match self.code.body(callee) {
            Some(_) => Target::Body(self.clone_at(callee, context)),
            None => Target::Library(callee),
        };
        self.out.clones[site.clone].calls.entry(site.value).or_default().push(target);
        Some(target)
    }

    /// The argument at the position of the `receiver` is not passed.
    pub fn call(&mut self, site: Site, callee: SymbolId, receiver: Option<u32>) {
        match self.target(site, callee) {
            Some(Target::Body(clone)) => {
                let wrapper = self.plan.and_then(|plan| plan.wrappers.get(&callee)).copied();
                self.bind(site, clone, wrapper, receiver);
                wrapper.into_iter().for_each(|wrapper| self.effect(site, wrapper.effect()));
            }
            Some(Target::Library(_)) => {
                let Some(model) = self.code.model(callee) else { return };
                if let Returns::Argument(position) | Returns::Inside(position) = model.returns {
                    self.flow(
                        site.clone,
                        argument(self.arguments(site), position),
                        self.value_node(site),
                    );
                }
                model.does.into_iter().for_each(|effect| self.effect(site, effect));
                if model.at_exit {
                    self.exit_handler(site);
                }
            }
            None => {}
        }
    }

    /// What a wrapper allocates or frees does not pass through it, or its pool would mix all objects.
    fn bind(
        &mut self,
        site: Site,
        callee: CloneId,
        wrapper: Option<Wrapper>,
        receiver: Option<u32>,
    ) {
        let (caller, body) = (self.body(site.clone), self.body(callee));
        let freed = wrapper.and_then(Wrapper::argument).map(u32::from);
        for (&(given, ty), position) in self.arguments(site).iter().zip(0..) {
            if !ty.can_hold_address() || freed == Some(position) || receiver == Some(position) {
            } else if position < body.parameters {
                self.flow(
                    site.clone,
                    given,
                    self.value_node(Site { clone: callee, value: ValueId(position) }),
                );
            } else if body.variadic {
                let extra = self.object(Origin::Variadic(callee), None);
                self.flow(site.clone, given, self.out.contents[extra]);
            }
        }
        let is_leaf = |&leaf: &u32| {
            leaf == 0
                || caller
                    .insts
                    .get(ValueId(site.value.0 + leaf))
                    .is_some_and(|i| matches!(i.op, Op::Result { .. }))
        };
        if !wrapper.is_some_and(Wrapper::returns_new) {
            for leaf in (0..).take_while(is_leaf) {
                if let Some(from) = self.return_node(callee, leaf as usize) {
                    self.edge(
                        from,
                        self.value_node(Site { value: ValueId(site.value.0 + leaf), ..site }),
                    );
                }
            }
        }
    }

    fn allocate(&mut self, site: Site) -> Option<Node> {
        self.plan?;
        let layout =
            self.views.of_allocation(self.code, self.out.clones[site.clone].function, site.value);
        let (body, layouts) = (self.body(site.clone), &self.code.program.layouts);
        // What `new` makes may first be seen as its base class, or as its first member.
        let is_whole = |&layout: &LayoutId| {
            self.arguments(site)
                .first()
                .is_some_and(|size| size.0 == Operand::Int(layouts[layout].size))
        };
        let layout = layout.filter(|layout| {
            body.language == Language::C || (body.language == Language::Cpp && is_whole(layout))
        });
        let copies =
            self.allocations.entry((self.out.clones[site.clone].function, site.value)).or_default();
        if (copies.len() < MOST_HEAP_COPIES || body.is_library) && !copies.contains(&site) {
            copies.push(site);
        }
        let named = if copies.contains(&site) { site } else { copies[MOST_HEAP_COPIES - 1] };
        let is_flat = layout.is_none() && body.language != Language::C;
        let cell = self.object_with(Origin::Heap(named), layout, is_flat);
        self.out.origins.insert(Origin::Heap(site), self.out.object_of(cell));
        Some(self.pointer_to(cell))
    }

    fn effect(&mut self, site: Site, effect: Effect) {
        let (clone, arguments, result) = (site.clone, self.arguments(site), self.value_node(site));
        let given = |position| argument(arguments, position);
        match effect {
            Effect::Allocate { into, .. } => match (self.allocate(site), into) {
                (Some(new), Some(into)) => {
                    self.use_operand(clone, given(into), Use::StoreFrom(new))
                }
                (Some(new), None) => self.edge(new, result),
                (None, _) => {}
            },
            Effect::Reallocate { pointer } => {
                self.allocate(site).into_iter().for_each(|new| self.edge(new, result));
                // The old object stands for what the new one inherits.
                self.flow(clone, given(pointer), result);
            }
            Effect::Copy { to, from, length } => {
                self.copy(site, given(to), given(from), given(length), true)
            }
            Effect::Spawn { handle, entry, argument } => {
                let spawn = Spawn { site, handle: given(handle), argument: given(argument) };
                self.use_operand(clone, given(entry), Use::Spawn(spawn));
            }
            Effect::Join { handle, result: Some(into) } => {
                let returned = self.nodes(1);
                self.edge(self.exit_values, returned);
                self.use_operand(clone, given(handle), Use::LoadInto(returned));
                self.use_operand(clone, given(into), Use::StoreFrom(returned));
            }
            Effect::ExitThread { result: Some(value) } => {
                self.flow(clone, given(value), self.exit_values)
            }
            Effect::Once { routine, .. } => {
                self.use_operand(clone, given(routine), Use::Once(site))
            }
            Effect::GetSpecific { .. } => self.edge(self.specific, result),
            Effect::SetSpecific { value, .. } => self.flow(clone, given(value), self.specific),
            _ => {}
        }
    }

    /// The handler gets a clone, which no call of the program leads to.
    fn exit_handler(&mut self, registration: Site) {
        let arguments = self.arguments(registration);
        let Operand::Symbol(handler, 0) = argument(arguments, 0) else { return };
        let Some(body) = self.code.body(handler) else { return };
        let clone = self.clone_at(handler, None);
        if body.parameters > 0 {
            self.flow(
                registration.clone,
                argument(arguments, 1),
                self.value_node(Site { clone, value: ValueId(0) }),
            );
        }
    }

    fn body_at(&self, cell: CellId) -> Option<SymbolId> {
        self.symbol_at(cell).filter(|&symbol| self.code.body(symbol).is_some())
    }

    pub fn once(&mut self, site: Site, routine: CellId) {
        self.body_at(routine).and_then(|routine| self.target(site, routine));
    }

    pub fn spawn(&mut self, spawn: Spawn, entry: CellId) {
        let Some(function) =
            self.body_at(entry).filter(|&entry| self.code.function(entry).parameters <= 1)
        else {
            return;
        };
        let is_known = |abstract_thread: &AbstractThread| {
            abstract_thread.spawn.is_some_and(|known| known.site == spawn.site)
                && self.out.clones[abstract_thread.entry].function == function
        };
        if self.out.abstract_threads.values().iter().any(is_known) {
            return;
        }
        let entry = self.clone_at(function, Some(spawn.site));
        let abstract_thread =
            self.out.abstract_threads.push(AbstractThread { spawn: Some(spawn), entry });
        if self.body(entry).parameters == 1 {
            self.flow(
                spawn.site.clone,
                spawn.argument,
                self.value_node(Site { clone: entry, value: ValueId(0) }),
            );
        }
        let handle = self.object(Origin::Handle(abstract_thread), None);
        self.return_node(entry, 0)
            .into_iter()
            .for_each(|from| self.edge(from, self.out.contents[handle]));
        let handle = self.pointer_to(handle);
        self.use_operand(spawn.site.clone, spawn.handle, Use::StoreFrom(handle));
    }
}
