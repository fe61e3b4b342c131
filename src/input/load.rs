//! Compiles and lifts all that is asked for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use canary_ir::Program;
use rayon::prelude::*;

use super::lifter::Lifter;
use super::resolve;
use super::suppressed::Suppressed;
use super::units::{Executable, Part, Unit};
use super::{
    Base, Cause, Failure, Lifted, Loaded, Request, cargo, lowering, receivers, rust_callers,
};
use crate::cli::Input;
use crate::engine::Engine;
use crate::paths;
use crate::progress::Progress;
use crate::wording::{count, some_of};

/// A unit that fails does not stop the others. With a `base`, the code is read as it was then.
pub fn load(
    request: &Request<'_>,
    input: &Input,
    engine: &Engine,
    base: Option<&Base<'_>>,
) -> Result<Loaded, Failure> {
    let mut loaded = Loaded::default();
    let (mut units, mut mirror) = match (request, base) {
        (Request::Paths(paths), _) => (resolve::resolve(paths, &mut loaded), None),
        (Request::Cargo(selection), None) => (cargo::build(selection, input, &mut loaded)?, None),
        (Request::Cargo(selection), Some(base)) => {
            let (units, tree) = cargo::build_base(selection, input, base, &mut loaded)?;
            (units, Some(tree))
        }
    };
    let rust = units.iter().find(|unit| matches!(unit, Unit::Rust(_))).map(Unit::path);
    let scratch = rust
        .map(|root| tempfile::tempdir().map_err(|error| Cause::from(error).at(root)))
        .transpose()?;
    if let (Request::Paths(_), Some(base)) = (request, base) {
        mirror = rewind(&mut units, &mut loaded, base, scratch.as_ref().map(AsRef::as_ref))?;
    }
    if let ([Unit::Rust(root)], Some(folder), false) = (&units[..], &scratch, input.is_native) {
        let callers =
            rust_callers::of_file(root, &input.compiler_arguments, folder.path(), &mut loaded);
        units.extend(callers);
    }
    let lifter =
        Lifter::new(&units, &input.compiler_arguments, &engine.models, &engine.cache, base)?;
    let mut results = lift_all(&lifter, &units, &engine.progress);
    results.par_iter_mut().flatten().for_each(|program| {
        lowering::lower_calls(program, &engine.models);
        loaded.dependencies.mark(program);
        receivers::mark(program);
    });
    loaded.stand_ins = lifter.stand_ins;
    let mut dropped = lifter.refused.into_inner().expect("no thread panics with the lock");
    dropped.extend(units.iter().filter_map(Unit::source).flat_map(|source| source.dropped.clone()));
    if !dropped.is_empty() {
        let flags = some_of(dropped.into_iter());
        loaded.warnings.push(format!(
            "flags of the build that were left out, and may change what the sources mean: {flags}; what follows `--` is given to clang as it is"
        ));
    }
    let mut suppressed = Suppressed::default();
    for (unit, result) in units.into_iter().zip(results) {
        match result {
            Ok(mut program) => {
                base.inspect(|base| base.relocate(&mut program, mirror.as_deref()));
                suppressed.mark(&mut program, base.map(|base| base.revision));
                loaded.units.push(Lifted {
                    path: unit.path().to_owned(),
                    has_main: canary_ir::defines(&program, "main"),
                    may_start: !matches!((request, &unit), (Request::Cargo(_), Unit::Source(_))),
                    unit,
                    program,
                });
            }
            Err(_) if base.is_some_and(|base| base.is_guess(&unit)) => {}
            Err(_) if input.excluded.has(unit.path()) => {
                let path = paths::for_display(unit.path());
                loaded.warnings.push(format!("{path}, which is excluded, cannot be read"));
            }
            Err(cause) => loaded.failures.push(cause.at(unit.path())),
        }
    }
    if let Some(base) = base {
        loaded.units = base.drop_new(std::mem::take(&mut loaded.units));
        mirror.inspect(|tree| loaded.dependencies.relocate(tree, &base.revision.root));
    }
    loaded.executables = by_positions(&std::mem::take(&mut loaded.described), &loaded.units);
    Ok(loaded)
}

/// Makes the units those of the base. Gives the tree that crates are read from, which is in `scratch`.
fn rewind(
    units: &mut Vec<Unit>,
    loaded: &mut Loaded,
    base: &Base<'_>,
    scratch: Option<&Path>,
) -> Result<Option<PathBuf>, Failure> {
    if let Some(unit) =
        units.iter().find(|unit| matches!(unit, Unit::Ir(_) | Unit::Embedded { .. }))
    {
        return Err(Cause::Base("it is compiled already".to_owned()).at(unit.path()));
    }
    base.add_removed(units, &mut loaded.described);
    let Some(folder) = scratch else { return Ok(None) };
    let tree = base.mirror(folder).map_err(|cause| cause.at(&base.revision.root))?;
    let moved = |unit| match unit {
        Unit::Rust(root) => base.in_mirror(&root, &tree).map(Unit::Rust),
        other => Some(other),
    };
    *units = std::mem::take(units).into_iter().filter_map(moved).collect();
    Ok(Some(tree))
}

fn lift_all(
    lifter: &Lifter<'_>,
    units: &[Unit],
    progress: &Progress,
) -> Vec<Result<Program, Cause>> {
    let bar = progress.bar("Compiling", units.len());
    // The largest go first, so that no core is left to finish one alone.
    let mut order = Vec::from_iter(units.iter().enumerate());
    order.sort_by_cached_key(|(_, unit)| std::cmp::Reverse(unit.size()));
    let lift = |(index, unit)| (index, lifter.lift(unit));
    let mut results: Vec<_> =
        order.into_iter().par_bridge().map(lift).inspect(|_| bar.inc(1)).collect();
    results.sort_by_key(|result| result.0);
    let cached =
        units.len().saturating_sub(lifter.misses.load(std::sync::atomic::Ordering::Relaxed));
    progress.detail(format!("lifted {}, {cached} from the cache", count(units.len(), "unit")));
    if lifter.split_units() > 0 {
        progress.detail(format!("{} in pieces", count(lifter.split_units(), "unit")));
    }
    results.into_iter().map(|result| result.1).collect()
}

/// The executables with the index of each unit that was lifted.
fn by_positions(described: &[Executable<Unit>], lifted: &[Lifted]) -> Vec<Executable<usize>> {
    let positions: HashMap<&Unit, usize> = lifted.iter().map(|each| &each.unit).zip(0..).collect();
    let place =
        |units: &[Unit]| units.iter().filter_map(|unit| positions.get(unit).copied()).collect();
    let part =
        |part: &Part<Unit>| Part { units: place(&part.units), options: part.options.clone() };
    let executable = |each: &Executable<Unit>| Executable {
        objects: place(&each.objects),
        archived: place(&each.archived),
        parts: each.parts.iter().map(part).collect(),
    };
    described.iter().map(executable).collect()
}
