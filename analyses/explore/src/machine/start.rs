//! The state that a run starts in: at `main`, or in a context that the static analysis constrains.

use canary_ir::{CompareOp, Definition, Global, SymbolId, Type, ValueId};
use canary_models::Contents;

use super::calls::Arguments;
use super::exits::Handlers;
use super::{Flow, Machine, Status, Stop, Value};
use crate::context::{Context, Target};
use crate::fault::{Cut, Site};
use crate::image::Start;
use crate::memory::{Object, Storage, UNKNOWN, address_of};

/// Unless they are given, `main` has up to so many arguments after its name.
const MOST_ARGUMENTS: u64 = 3;
/// How many earlier objects of its kind an unknown pointer may point at.
const MOST_ALIASES: usize = 2;

impl Machine<'_, '_> {
    pub(super) fn start(&mut self) -> Flow {
        self.state.threads.push(super::Thread::default());
        self.load_symbols()?;
        match self.image.start {
            Start::Main(main) => self.start_main(main),
            Start::Context(ref context) => self.start_context(context),
        }
    }

    fn load_symbols(&mut self) -> Flow {
        let program = self.image.program;
        // The range of the null pointer.
        self.state.memory.add(None, Object::new(Storage::Constant, 0, Contents::Zero));
        for (id, symbol) in program.symbols.iter() {
            let object = match &symbol.definition {
                Definition::Global(global) => self.global(id, global)?,
                _ if symbol.is_code() => Object::new(Storage::Code(id), 0, Contents::Zero),
                _ => {
                    Object { maker: Some(id), ..Object::open(Storage::Foreign, Contents::Unknown) }
                }
            };
            self.state.memory.add(None, object).ok_or(Cut::Memory)?;
        }
        Ok(())
    }

    fn global(&mut self, symbol: SymbolId, global: &Global) -> Flow<Object> {
        let size = self.image.program.layouts[global.layout].size.max(global.bytes.len() as u64);
        self.state.memory.reserve(size).ok_or(Cut::Memory)?;
        let mut object = Object::new(
            if global.constant { Storage::Constant } else { Storage::Global },
            size,
            Contents::Zero,
        );
        object.bytes[..global.bytes.len()].copy_from_slice(&global.bytes);
        for &(offset, target, bytes) in
            global.pointers.iter().filter(|at| at.0.saturating_add(8) <= size)
        {
            object.set_number(offset, 8, address_of(target).wrapping_add_signed(bytes));
        }
        if let Some(context) = self.image.context()
            && !global.constant
        {
            let tags = Vec::from_iter(
                context
                    .changed_bytes(symbol, size)
                    .map(|is_changed| u32::from(is_changed) * UNKNOWN),
            );
            object.tags = if tags.contains(&UNKNOWN) { tags } else { Vec::new() };
        }
        Ok(object)
    }

    fn start_main(&mut self, main: SymbolId) -> Flow {
        self.begin_thread(0, Some(main))?;
        let body = self.image.code.body(main).ok_or(Cut::Unsupported)?;
        let is_used =
            (0..body.parameters).any(|index| self.image.liveness(main).is_used(ValueId(index)));
        let arguments = if is_used { self.main_arguments(main)? } else { Arguments::new() };
        self.enter(main, body, &arguments, false)?;
        self.state.handlers = Handlers::new(&self.image.program.destructors);
        for &constructor in self.image.program.constructors.iter().rev() {
            if let Some(body) = self.image.code.body(constructor) {
                self.enter(constructor, body, &[], true)?;
            }
        }
        Ok(())
    }

    fn main_arguments(&mut self, main: SymbolId) -> Flow<Arguments> {
        let given = self.image.arguments;
        let most = if given.is_empty() { MOST_ARGUMENTS } else { given.len() as u64 };
        let count = match given.is_empty() {
            true => self.input(32, Some([1, most as i64 + 1]), 1),
            false => (most + 1).into(),
        };
        let list =
            self.add_object(Object::new(Storage::Foreign, 8 * (most + 3), Contents::Zero))?;
        for index in 0..=most {
            let text = match index.checked_sub(1) {
                None => Some(self.image.program.name(main)),
                Some(index) => given.get(index as usize).map(String::as_str),
            };
            let string = self.add_object(match text {
                Some(text) => Object {
                    bytes: text.bytes().chain([0]).collect(),
                    ..Object::new(Storage::Foreign, 0, Contents::Zero)
                },
                None => Object::open(Storage::Foreign, Contents::Unknown),
            })?;
            let is_there = self.compare(CompareOp::ULt, index.into(), count, 32);
            let pointer = self.select(is_there, string.into(), 0.into(), 64);
            self.write(list + 8 * index, 8, pointer);
        }
        Ok([count, list.into(), (list + 8 * (most + 2)).into()].into_iter().collect())
    }

    /// The first thread only starts the others.
    fn start_context(&mut self, context: &Context<'_>) -> Flow {
        self.begin_thread(0, None)?;
        for &function in &context.functions {
            let parameters = (0..self.image.code.function(function).parameters)
                .map(|index| (function, ValueId(index)));
            let arguments = parameters
                .map(|site| self.constrained(context, site))
                .collect::<Flow<Arguments>>()?;
            self.spawn(function, &arguments)?;
        }
        Err(Stop::Ends(Status::Finished))
    }

    pub(super) fn unknown_in_memory(&mut self, ty: Type) -> Flow<Value> {
        match self.image.context() {
            Some(context) if ty == Type::Pointer => self.constrained(context, self.site()),
            _ => self.unknown(ty),
        }
    }

    fn choose<T: Copy>(&mut self, options: &[T]) -> Option<T> {
        options.get((1..options.len()).take_while(|_| self.chance()).count()).copied()
    }

    /// Any value that the static analysis allows the parameter or the load.
    fn constrained(&mut self, context: &Context<'_>, site: Site) -> Flow<Value> {
        let ty = self.image.code.function(site.0).insts[site.1].ty;
        if ty != Type::Pointer {
            let constants = context.constants_given(site).unwrap_or_default();
            return self
                .choose(&constants)
                .map_or_else(|| self.unknown(ty), |number| Ok(number.into()));
        }
        let address = match self.choose(&context.targets(site)) {
            None => return self.unknown(ty),
            Some(Target::Symbol(symbol, offset)) => address_of(symbol) + offset,
            Some(Target::Object { object, offset, is_single }) => {
                let earlier = self.state.instances.iter().rev().filter(|each| each.0 == object);
                let mut options =
                    Vec::from_iter(earlier.map(|each| Some(each.1)).take(MOST_ALIASES));
                options.extend((options.is_empty() || !is_single).then_some(None));
                offset
                    + match self.choose(&options).flatten() {
                        Some(earlier) => earlier,
                        None => {
                            let fresh =
                                self.add_object(Object::open(Storage::Heap, Contents::Unknown))?;
                            self.state.instances.push((object, fresh));
                            fresh
                        }
                    }
            }
        };
        Ok(self.or_null(address))
    }
}
