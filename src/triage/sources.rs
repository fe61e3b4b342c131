//! The source files that findings point into.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use canary_checkers::{Finding, Frame};

use crate::{files, paths, text};

pub struct Sources {
    /// The lines of each file that can be read, as bytes, since clang counts columns in those.
    files: BTreeMap<String, Vec<Vec<u8>>>,
    pub root: PathBuf,
}

/// Clang ends a line at LF, at CR LF and at a lone CR.
pub fn lines(bytes: &[u8]) -> Vec<Vec<u8>> {
    let by_feed =
        bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    by_feed.flat_map(|line| line.split(|&byte| byte == b'\r')).map(<[u8]>::to_vec).collect()
}

impl Sources {
    pub fn of(findings: &[Finding]) -> Self {
        let steps = findings.iter().flat_map(Finding::members).flat_map(|finding| &finding.steps);
        let mut files = BTreeMap::new();
        for file in steps.flat_map(|step| &step.stack).filter_map(|frame| frame.file.as_ref()) {
            if !files.contains_key(file)
                && let Some(bytes) = crate::files::read_named(Path::new(file))
            {
                files.insert(file.clone(), lines(&bytes));
            }
        }
        Self { files, root: paths::repository_root() }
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
