//! `canary build`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use crate::capture::record::{self, Record};
use crate::capture::{Preload, step};
use crate::error::{self, Error};
use crate::wording::count;
use crate::{files, input, paths};

pub fn run(words: &[OsString]) -> Result<u8, Error> {
    let root = paths::absolute(Path::new("."));
    let path = root.join(record::PATH);
    let (folder, steps) = (path.with_file_name(""), path.with_file_name("steps"));
    let unwritable = |cause| Error::Record { path: paths::for_display(&path), cause };
    let open = || match path.exists() {
        true => input::recorded::open(&path),
        false => Ok(Record::new(&root)),
    };
    // A record that cannot be updated is not worth the wait for a build.
    open()?;
    files::make_private_folder(&folder).map_err(unwritable)?;
    let mut build = Command::new(&words[0]);
    let _preload = Preload::install(&mut build, Some(&steps)).map_err(unwritable)?;
    let name = words[0].to_string_lossy().into_owned();
    let status = crate::children::status(build.args(&words[1..]))
        .map_err(|cause| Error::NoBuild { name, cause })?;

    // The steps of a build that was interrupted are still there, and count too.
    let (mut record, new) = (open()?, step::read_all(&steps));
    let compiled = new.iter().flat_map(|step| &step.compilations);
    let compiled = compiled.filter(|each| each.file.is_file()).count();
    record.absorb(new);
    let is_empty = record.compilations.is_empty();
    if !is_empty || path.exists() {
        files::make_private_folder(&folder)
            .and_then(|()| record.save(&path))
            .map_err(unwritable)?;
    }
    match fs::remove_dir_all(&steps) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(unwritable(cause)),
        _ if !status.success() => return Err(Error::BuildFailed(status)),
        _ if is_empty => return Err(Error::NothingCompiled),
        _ => {}
    }
    record.warning().iter().for_each(error::warn);
    crate::error::say(format_args!(
        "canary: {} compiled. The record has {} and {}; `canary check` reads it.",
        count(compiled, "file"),
        count(record.compilations.len(), "compilation"),
        count(record.executables().count(), "executable"),
    ));
    Ok(0)
}
