//! The source files that findings point into.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use canary_checkers::{Finding, Frame, Step};

use crate::results::Results;
use crate::revision::Revision;
use crate::{files, paths, text};

pub struct Sources {
    /// The lines of each file that can be read, as bytes, since clang counts columns in those.
    files: BTreeMap<String, Vec<Vec<u8>>>,
    homes: BTreeMap<String, String>,
    pub root: PathBuf,
}

impl Sources {
    /// With a `base`, the files are read as they were then.
    pub fn of(findings: &[Finding], results: &Results, base: Option<&Revision>) -> Self {
        let mut sources = Self {
            files: BTreeMap::new(),
            homes: results.homes.clone(),
            root: paths::repository_root(),
        };
        let steps = findings.iter().flat_map(Finding::members).flat_map(|finding| &finding.steps);
        steps.flat_map(Step::frames).for_each(|frame| sources.add(frame, base));
        sources
    }

    pub fn add(&mut self, frame: &Frame, base: Option<&Revision>) {
        let Some(file) = frame.file.as_ref().filter(|file| !self.files.contains_key(*file)) else {
            return;
        };
        let path = base.map_or_else(|| file.into(), |base| base.as_it_was(Path::new(file)));
        self.files
            .extend(files::read_named(&path).map(|bytes| (file.clone(), text::lines(&bytes))));
    }

    /// The file of the frame, or without debug information the unit that has its function.
    pub fn artifact<'a>(&'a self, frame: &'a Frame) -> Option<&'a String> {
        frame.file.as_ref().or_else(|| self.homes.get(&frame.function))
    }

    fn bytes(&self, frame: &Frame) -> Option<&[u8]> {
        Some(self.files.get(frame.file.as_ref()?)?.get(frame.line.checked_sub(1)? as usize)?)
    }

    pub fn line(&self, frame: &Frame) -> Option<String> {
        self.bytes(frame).map(text::decode)
    }

    pub fn all_lines(&self, frame: &Frame) -> Vec<String> {
        let lines = frame.file.as_ref().and_then(|file| self.files.get(file));
        lines.into_iter().flatten().map(|line| text::decode(line)).collect()
    }

    /// The column in UTF-16 code units, from 1, as editors count. Without the file, in bytes.
    pub fn column(&self, frame: &Frame) -> Option<usize> {
        let before = frame.column.checked_sub(1)? as usize;
        let prefix = self.bytes(frame).and_then(|line| line.get(..before));
        Some(prefix.map_or(before, |prefix| text::decode(prefix).encode_utf16().count()) + 1)
    }

    /// The line without its spaces, which a formatter may change.
    pub fn code(&self, frame: &Frame) -> String {
        self.line(frame).unwrap_or_default().split_whitespace().collect()
    }

    /// Tells a finding by its rule, and by the file, the function and the text of its two ends, so
    /// that it survives moved lines and a moved checkout.
    pub fn fingerprint(&self, finding: &Finding) -> String {
        let describe = |frame: &Frame| {
            let name = frame.file.as_deref().and_then(|file| file.rsplit('/').next());
            format!("{}\n{}\n{}\n", name.unwrap_or_default(), frame.function, self.code(frame))
        };
        files::digest(
            describe(finding.source().frame())
                + &describe(finding.sink().frame())
                + finding.rule.id,
        )
    }

    /// The file as reports name it.
    pub fn name(&self, frame: &Frame) -> Option<String> {
        frame.file.as_ref().map(|file| self.in_repository(file).unwrap_or_else(|| file.clone()))
    }

    /// The path from the root of the repository, if the file is under it.
    pub fn in_repository(&self, file: &str) -> Option<String> {
        paths::relative(Path::new(file), &self.root).map(|path| path.to_string_lossy().into_owned())
    }
}
