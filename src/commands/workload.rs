//! Loads the input, and analyses each of its programs.

use std::collections::BTreeSet;

use canary_checkers::{Outcome, Recipe, Share};

use rayon::prelude::*;

use crate::cli::Input;
use crate::engine::Engine;
use crate::error::{self, Error};
use crate::input::harness::{self, Harness};
use crate::input::{self, Base, Linked, Loaded, Request, Start};
use crate::results::{Checked, Results};
use crate::triage::Triage;
use crate::wording::{count, some_of};

pub struct Workload<'a> {
    input: &'a Input,
    pub engine: &'a Engine,
    pub loaded: Loaded,
    /// One for each program, if a library is checked.
    harnesses: Vec<Harness>,
    /// From [`Base::recipes`].
    recipes: Vec<Recipe>,
}

impl<'a> Workload<'a> {
    /// Shows what failed to load. That is an error only if nothing is left to check.
    pub fn open(
        request: &Request<'_>,
        input: &'a Input,
        engine: &'a Engine,
    ) -> Result<Self, Error> {
        let workload = Self::load(request, input, engine, None)?;
        workload.vet()?;
        Ok(workload)
    }

    fn vet(&self) -> Result<(), Error> {
        if self.loaded.units.iter().all(|unit| unit.program.functions().next().is_none()) {
            return Err(Error::NoCode);
        }
        if self.harnesses.is_empty() && self.loaded.starts().is_empty() {
            Err(Error::NoMain)
        } else if self.starts().is_empty() {
            Err(Error::AllExcluded(excluded_programs(&self.loaded, self.input)))
        } else {
            Ok(())
        }
    }

    /// With a `base`, the code is read as it was then, and failures are not shown.
    pub fn load(
        request: &Request<'_>,
        input: &'a Input,
        engine: &'a Engine,
        base: Option<&Base<'_>>,
    ) -> Result<Self, Error> {
        let mut loaded = input::load(request, input, engine, base)?;
        if base.is_none() {
            loaded.failures.iter().for_each(error::show);
        }
        let lists = input.concurrent.iter().flat_map(|list| list.split(',').map(str::trim));
        let named = Vec::from_iter(input.entries.iter().map(String::as_str).chain(lists));
        harness::export_instances(&mut loaded, &named);
        let mut harnesses =
            if loaded.units.is_empty() { Vec::new() } else { harnesses(input, &loaded)? };
        if harnesses.is_empty()
            && !input.is_native
            && matches!(request, Request::Paths(_))
            && loaded.starts().is_empty()
        {
            harnesses = harness::life_cycles(&loaded, &engine.models);
            harnesses
                .iter()
                .flat_map(|each| &each.assumption)
                .for_each(|text| engine.progress.detail(text));
        }
        let unlinked = loaded.unlinked().into_iter().filter(|path| !input.excluded.has(path));
        let unlinked = some_of(unlinked.map(crate::paths::for_display));
        if harnesses.is_empty() && !unlinked.is_empty() {
            loaded.warnings.push(format!(
                "in no executable, and so not checked: {unlinked}; --entry checks a library"
            ));
        }
        let excluded = excluded_programs(&loaded, input);
        if harnesses.is_empty() && !excluded.is_empty() {
            loaded.warnings.push(format!(
                "programs that `exclude` covers, and that were not checked: {excluded}"
            ));
        }
        let recipes = base.map(|base| base.recipes.clone()).unwrap_or_default();
        Ok(Self { input, engine, loaded, harnesses, recipes })
    }

    /// Freeing a large program takes a while, and no report has to wait for that.
    pub fn close(self) {
        let units = self.loaded.units;
        rayon::spawn(move || drop(units));
    }

    /// Whether a unit that failed to load makes the run fail.
    pub fn has_failed(&self) -> bool {
        !self.loaded.failures.is_empty() && !self.input.keep_going
    }

    pub fn starts(&self) -> Vec<Start<'_>> {
        let mut starts = match &self.harnesses[..] {
            [] => self.loaded.starts(),
            harnesses => {
                harnesses.iter().flat_map(|each| self.loaded.start_of(&each.unit)).collect()
            }
        };
        starts.retain(|start| !start.file().is_some_and(|file| self.input.excluded.has(file)));
        starts
    }

    pub fn link(&self, start: &Start<'_>) -> Linked {
        let linked = self.loaded.link(start, &self.engine.models);
        let size = count(linked.program.instruction_count(), "instruction");
        self.engine.progress.detail(format!(
            "linked {size} in {} from `{}`",
            count(linked.program.functions().count(), "function"),
            linked.program.name(linked.main)
        ));
        linked
    }

    /// The results are in the order of the programs.
    pub fn each_program<T: Send>(&self, work: impl Fn(&Linked) -> T + Sync) -> Vec<T> {
        self.starts().par_iter().with_max_len(1).map(|start| work(&self.link(start))).collect()
    }

    /// Gives `check` each program that this machine has a share of, by its index, and that the cache does not have.
    pub fn results(
        &self,
        triage: &Triage<'_>,
        share_of: impl Fn(usize) -> Option<Share> + Sync,
        check: impl Fn(&Linked, Share) -> Result<Outcome, String> + Sync,
    ) -> Results {
        let run = |(index, start, share): (usize, &Start<'_>, Share)| {
            let mut linked = self.link(start);
            let outcome = match &self.recipes[..] {
                [] => self.engine.recall_or(&mut linked, share, |linked| check(linked, share)),
                recipes => Ok(self.engine.follow(&linked, recipes)),
            };
            let outcome = outcome.map_err(|why| {
                let file = start.file().map(crate::paths::for_display).unwrap_or_default();
                format!("the check of `{}` in {file} {why}", linked.program.name(linked.main))
            });
            outcome.as_ref().err().into_iter().for_each(error::show);
            let has_none = !self.input.running.is_search
                && outcome.as_ref().is_ok_and(|outcome| outcome.tally.spawns == 0);
            let assumption = match self.harnesses.get(index) {
                Some(harness) => harness.assumption.clone(),
                None => {
                    let name = linked.program.name(linked.main);
                    self.loaded
                        .assumptions
                        .iter()
                        .find(|each| name.contains(&each.0))
                        .map(|each| each.1.clone())
                }
            };
            let sign = (has_none && assumption.is_none())
                .then(|| self.loaded.sign_of_threads(start, &self.engine.models))
                .flatten();
            let name = start.file().map_or_else(|| "main".to_owned(), crate::paths::for_display);
            let threadless = sign.map(|sign| format!("{name} (`{sign}`)"));
            let (functions, changed_code) =
                (triage.functions_of(&linked.program), triage.changed_code(&linked.program));
            rayon::spawn(move || drop(linked));
            Checked { index, outcome, functions, changed_code, threadless, assumption }
        };
        let starts = self.starts();
        let own = |(index, start)| Some((index, start, share_of(index)?));
        let wanted = starts.par_iter().with_max_len(1).enumerate().filter_map(own);
        Results::new(&self.loaded, wanted.map(run).collect())
    }
}

/// By the files that they start in.
fn excluded_programs(loaded: &Loaded, input: &Input) -> String {
    let starts = loaded.starts();
    let files = BTreeSet::from_iter(
        starts.iter().filter_map(Start::file).filter(|file| input.excluded.has(file)),
    );
    some_of(files.into_iter().map(crate::paths::for_display))
}

fn harnesses(input: &Input, loaded: &Loaded) -> Result<Vec<Harness>, Error> {
    let mut groups: Vec<Vec<&str>> =
        input.concurrent.iter().map(|list| list.split(',').map(str::trim).collect()).collect();
    if groups.is_empty() && !input.entries.is_empty() && input.entries != ["main"] {
        groups.push(Vec::new());
    }
    // `--from` needs no `--entry` in a library.
    if groups.is_empty() && !input.running.from.is_empty() && loaded.starts().is_empty() {
        groups.push(input.running.from.iter().map(String::as_str).collect());
    }
    groups.iter().map(|group| harness::named(loaded, &input.entries, group)).collect()
}
