//! `canary explain`, `canary completions` and `canary man`.

use std::fs;
use std::path::Path;

use canary_checkers::rules::{ALL, Rule};
use clap::CommandFactory;

use super::print;
use crate::cli::{Cargo, Cli};
use crate::error::Error;
use crate::paths;

pub fn explain(id: Option<&str>) -> Result<(), Error> {
    let Some(rule) = id.and_then(Rule::find) else {
        let line = |rule: &Rule| {
            let state = if rule.is_default { "on " } else { "off" };
            format!("{:23}{state}  {}\n", rule.id, rule.summary())
        };
        return print(&ALL.map(line).concat());
    };
    let state = if rule.is_default { "on by default" } else { "off unless --rules names it" };
    print(&format!("# {} (CWE-{}, {state})\n\n{}", rule.id, rule.cwe, rule.documentation()))
}

pub fn completions(shell: clap_complete::Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "canary", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub fn man(folder: Option<&Path>) -> Result<(), Error> {
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page).expect("a vector takes any bytes");
        return print(&String::from_utf8_lossy(&page));
    };
    let write = |command| clap_mangen::generate_to(command, folder);
    fs::create_dir_all(folder)
        .and_then(|()| [Cli::command(), Cargo::command()].into_iter().try_for_each(write))
        .map_err(|cause| Error::Output { path: paths::for_display(folder), cause })
}
