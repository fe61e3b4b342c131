//! Finds the bitcode in objects, archives and executables.

use std::borrow::Cow;
use std::path::Path;

use object::read::archive::{ArchiveFile, ArchiveMember};
use object::{Object, ObjectSection};

use super::units::{Executable, Unit};
use super::{Cause, Loaded};
use crate::{files, paths};

const MAGIC: &[u8] = b"BC\xC0\xDE";
/// Those of `-fembed-bitcode` and of `-ffat-lto-objects`.
const SECTIONS: [&str; 2] = [".llvmbc", ".llvm.lto"];

pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

type Member<'a> = (String, Cow<'a, [u8]>);

/// A thin archive has only the paths of its members.
pub fn members<'a>(path: &Path, bytes: &'a [u8]) -> Result<Vec<Member<'a>>, Cause> {
    let read = |member: object::Result<ArchiveMember<'a>>| {
        let member = member.map_err(damaged)?;
        let name = String::from_utf8_lossy(member.name()).into_owned();
        let file = path.with_file_name("").join(&name);
        let bytes = match member.is_thin() {
            true if file.is_file() => Cow::Owned(files::read(&file, files::LARGEST_BINARY)?),
            true => return Err(Cause::Binary(format!("its member {name} is gone"))),
            false => Cow::Borrowed(member.data(bytes).map_err(damaged)?),
        };
        Ok((name, bytes))
    };
    ArchiveFile::parse(bytes).map_err(damaged)?.members().map(read).collect()
}

fn damaged(error: object::Error) -> Cause {
    Cause::Binary(error.to_string())
}

/// A linker joins the sections of its objects, with zeros between them. After its magic number a
/// module is a row of blocks, each with a word of header and a word of length.
fn split(mut rest: &[u8]) -> Vec<&[u8]> {
    const ENTER_SUBBLOCK: u8 = 1;
    let mut modules = Vec::new();
    while let Some(start) = rest.windows(MAGIC.len()).position(|word| word == MAGIC) {
        let mut end = start + MAGIC.len();
        while let Some(&[first, _, _, _, a, b, c, d]) = rest.get(end..end + 8)
            && first & 3 == ENTER_SUBBLOCK
        {
            end = rest.len().min(end + 8 + 4 * u32::from_le_bytes([a, b, c, d]) as usize);
        }
        modules.push(&rest[start..end]);
        rest = &rest[end..];
    }
    modules
}

fn modules(path: &Path, bytes: &[u8]) -> Result<Vec<Unit>, Cause> {
    let unit = |bytes: &[u8]| Unit::Embedded { path: path.to_owned(), bitcode: bytes.into() };
    if is_bitcode(bytes) {
        return Ok(vec![unit(bytes)]);
    }
    let file = object::File::parse(bytes).map_err(damaged)?;
    let section = SECTIONS.iter().find_map(|name| file.section_by_name(name));
    let data = section.map(|section| section.data()).transpose().map_err(damaged)?;
    Ok(split(data.unwrap_or_default()).into_iter().map(unit).collect())
}

/// The file is told by its contents, since an executable has no extension.
pub fn units(path: &Path, loaded: &mut Loaded) -> Result<Vec<Unit>, Cause> {
    let bytes = if path.is_file() { files::read(path, files::LARGEST_BINARY)? } else { Vec::new() };
    let (mut units, mut bare) = (Vec::new(), Vec::new());
    if [object::archive::MAGIC, object::archive::THIN_MAGIC]
        .iter()
        .any(|magic| bytes.starts_with(magic))
    {
        for (name, bytes) in members(path, &bytes)? {
            let shown = format!("{}({name})", path.display());
            let found = modules(Path::new(&shown), &bytes).unwrap_or_default();
            // An rlib's metadata is a member too.
            bare.extend((found.is_empty() && name.ends_with(".o")).then_some(name));
            units.extend(found);
        }
    } else if bytes.starts_with(&object::elf::ELFMAG) || is_bitcode(&bytes) {
        units = modules(path, &bytes)?;
        let is_executable = |file: object::File<'_>| {
            file.entry() != 0 && file.section_by_name(".interp").is_some()
                || file.kind() == object::ObjectKind::Executable
        };
        if object::File::parse(&bytes[..]).is_ok_and(is_executable) {
            loaded.described.push(Executable {
                objects: units.clone(),
                archived: Vec::new(),
                parts: Vec::new(),
            });
        }
    } else {
        return Err(Cause::UnknownKind);
    }
    if units.is_empty() {
        return Err(Cause::NoBitcode);
    }
    if !bare.is_empty() {
        let (archive, names) =
            (paths::for_display(path), crate::wording::some_of(bare.into_iter()));
        loaded
            .warnings
            .push(format!("members of {archive} with no bitcode, and so not read: {names}"));
    }
    Ok(units)
}
