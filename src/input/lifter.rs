//! Turns a unit into a program: from the cache, or else by a compiler and a worker.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use canary_ir::{Linkage, Program};
use canary_lift::Origin;
use canary_models::{Library, Models, STAND_INS};

use super::compiler::{Compiler, Made};
use super::rustc::Rustc;
use super::units::{Language, Source, Unit};
use super::worker::Workers;
use super::{Base, Cause, Failure, safety};
use crate::cache::{Cache, Key, LIFTER};
use crate::{files, paths};

pub struct Lifter<'a> {
    pub stand_ins: Program,
    /// How many units did not come from the cache.
    pub misses: AtomicUsize,
    /// The flags that clang could not take.
    pub refused: Mutex<BTreeSet<String>>,
    workers: Workers,
    /// Of the names of models, only those of C++ and Rust change how a unit is lifted.
    names: Key,
    clang: Option<Compiler<'a>>,
    rustc: Option<Rustc>,
    extra: &'a [OsString],
    cache: &'a Cache,
}

impl<'a> Lifter<'a> {
    pub fn new(
        units: &[Unit],
        extra: &'a [OsString],
        models: &Models,
        cache: &'a Cache,
        base: Option<&'a Base<'a>>,
    ) -> Result<Self, Failure> {
        let first = |is_wanted: fn(&Unit) -> bool| {
            units.iter().find(|unit| is_wanted(unit)).map(Unit::path)
        };
        let clang = first(|unit| matches!(unit, Unit::Source(_)))
            .map(|path| Compiler::new(cache, base).map_err(|cause| cause.at(path)))
            .transpose()?;
        let rustc = first(|unit| matches!(unit, Unit::Rust(_)))
            .map(|path| Rustc::find().map_err(|cause| cause.at(path)))
            .transpose()?;
        // The stand-ins come first, since the lifter renames what they replace.
        let mut workers = Workers::default();
        let key = Key::of(&("stand-ins", LIFTER, files::digest(STAND_INS)));
        let lift = || {
            workers.lift(STAND_INS, Origin::StandIns).inspect(|program| cache.put(&key, program))
        };
        let stand_ins: Program =
            cache.get(&key).map_or_else(lift, Ok).map_err(|cause| cause.at(Path::new("canary")))?;
        let offered = stand_ins
            .symbols
            .values()
            .iter()
            .filter(|symbol| symbol.is_defined() && symbol.linkage != Linkage::Internal);
        let unknown = Library::get().unknown.iter().map(String::as_str);
        workers.known = offered
            .map(|symbol| symbol.name.as_str())
            .chain(models.names())
            .chain(unknown)
            .map(str::to_owned)
            .collect();
        let is_foreign = |name: &&String| {
            name.contains("::") || name.starts_with("_Z") || name.starts_with("_R")
        };
        Ok(Self {
            names: Key::of(&BTreeSet::from_iter(workers.known.iter().filter(is_foreign))),
            clang,
            misses: AtomicUsize::new(0),
            refused: Mutex::default(),
            stand_ins,
            workers,
            rustc,
            extra,
            cache,
        })
    }

    pub fn lift(&self, unit: &Unit) -> Result<Program, Cause> {
        let read = |path| files::read(path, files::LARGEST_BINARY);
        let mut program = match (unit, &self.clang, &self.rustc) {
            (Unit::Source(source), Some(clang), _) => self.source(source, clang),
            (Unit::Rust(root), _, Some(rustc)) => {
                self.bitcode(&rustc.compile(root, self.extra)?, Origin::Compiler)
            }
            (Unit::Embedded { bitcode, .. }, ..) => self.bitcode(bitcode, Origin::File),
            (Unit::Crate { bitcode, .. }, ..) => self.bitcode(&read(bitcode)?, Origin::Compiler),
            _ => self.bitcode(&read(unit.path())?, Origin::File),
        }?;
        safety::mark(&mut program);
        super::initialisers::mark(&mut program);
        Ok(program)
    }

    pub fn split_units(&self) -> usize {
        self.workers.split.load(Ordering::Relaxed)
    }

    fn anew(&self, bytes: &[u8], origin: Origin) -> Result<Program, Cause> {
        self.misses.fetch_add(1, Ordering::Relaxed);
        self.workers.lift(bytes, origin)
    }

    fn bitcode(&self, bytes: &[u8], origin: Origin) -> Result<Program, Cause> {
        if !self.cache.is_on() {
            return self.anew(bytes, origin);
        }
        let key = Key::of(&("bitcode", LIFTER, self.names.text(), origin, files::digest(bytes)));
        match self.cache.get(&key) {
            Some(known) => Ok(known),
            None => self.anew(bytes, origin).inspect(|program| self.cache.put(&key, program)),
        }
    }

    fn source(&self, source: &Source, compiler: &Compiler<'_>) -> Result<Program, Cause> {
        let names = (source.language == Language::Cpp).then_some(self.names.text());
        let lift = |bitcode: &[u8]| self.anew(bitcode, Origin::Compiler);
        let Made { value: mut program, root, refused } =
            compiler.compile(source, self.extra, &("lift", names), lift)?;
        self.refused.lock().expect("no thread panics with the lock").extend(refused);
        if Path::new(&root) != compiler.root {
            let strings = program.strings.values_mut().iter_mut();
            strings.for_each(|text| paths::relocate(text, Path::new(&root), &compiler.root));
        }
        Ok(program)
    }
}
