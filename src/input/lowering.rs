//! Turns the calls whose models are more than one operation into calls of the stand-ins in `users.c`.
//!
//! ```text
//! pool_add(pool, NULL, work, job)    with    does.submit = { pool = 0, entry = 2, argument = 3 }
//! canary.submit(pool, work, job, 0)
//! ```

use canary_ir::{Definition, Op, Operand, Program, Symbol, SymbolId, Type};
use canary_models::{Argument, Effect, Model, Models, Returns};

/// The stand-in, and the positions of its arguments in the call. `None` is a null pointer.
fn stand_in_for(effect: Effect) -> Option<(&'static str, Vec<Option<Argument>>)> {
    Some(match effect {
        Effect::Start { entry, argument } => ("canary.start", vec![Some(entry), Some(argument)]),
        Effect::Submit { pool, entry, argument } => {
            ("canary.submit", vec![pool, Some(entry), Some(argument)])
        }
        Effect::Drain { pool } => ("canary.drain", vec![pool]),
        Effect::Guard { guard, lock, shared } => (
            if shared { "canary.shared_guard" } else { "canary.guard" },
            vec![Some(guard), Some(lock)],
        ),
        Effect::EndGuard { guard } => ("canary.end_guard", vec![Some(guard)]),
        Effect::Retain { object } => ("canary.retain", vec![Some(object)]),
        Effect::Drop { object } => ("canary.drop", vec![Some(object)]),
        _ => return None,
    })
}

fn lowered(
    model: &Model,
    positions: &[Option<Argument>],
    given: &[(Operand, Type)],
) -> Vec<(Operand, Type)> {
    let at = |position: Option<Argument>| {
        position
            .and_then(|at| given.get(usize::from(at)).copied())
            .unwrap_or((Operand::Int(0), Type::Pointer))
    };
    let result = match model.returns {
        Returns::Argument(position) => at(Some(position)),
        Returns::Value(value) | Returns::Either([value, _]) => {
            (Operand::Int(value.cast_unsigned()), Type::Pointer)
        }
        _ => (Operand::Int(0), Type::Pointer),
    };
    let has_result = !matches!(model.does, Some(Effect::Start { .. }));
    positions.iter().copied().map(at).chain(has_result.then_some(result)).collect()
}

pub fn lower_calls(unit: &mut Program, models: &Models) {
    for callee in Vec::from_iter(unit.symbols.ids()) {
        let Some(model) = models.get(&unit.symbols[callee].name) else { continue };
        let Some((name, positions)) = model.does.and_then(stand_in_for) else { continue };
        redirect_calls(unit, callee, name, |given| lowered(model, &positions, given));
    }
}

/// Each direct call of `callee` becomes one of the function `name`, with the arguments that `arrange` makes of its own.
pub fn redirect_calls(
    program: &mut Program,
    callee: SymbolId,
    name: &str,
    arrange: impl Fn(&[(Operand, Type)]) -> Vec<(Operand, Type)>,
) {
    let other = program.symbols.push(Symbol::external(name));
    for symbol in program.symbols.values_mut() {
        let Definition::Function(function) = &mut symbol.definition else { continue };
        for inst in function.insts.values_mut() {
            if let Op::Call { callee: Operand::Symbol(called, _), arguments } = &mut inst.op
                && *called == callee
            {
                (*called, *arguments) = (other, arrange(arguments));
            }
        }
    }
}
