//! One run of a compiler or a linker, written down as soon as it has ended.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs, io};

use object::{FileKind, Object, ObjectKind};
use serde::{Deserialize, Serialize};

use super::command::Invocation;
use super::record::Artifact;
use super::record::{Compilation, Recipe};
use crate::input::{binaries, database};
use crate::{files, paths};

/// What is linked from here is the system's, and not worth the time to read.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/lib", "/usr/lib64", "/lib", "/lib64"];

/// The folders in which CMake and Meson try the compiler out, and which they leave behind.
const PROBES: [&str; 5] =
    ["/CompilerIdC", "/CMakeScratch/", "/CMakeTmp/", "/CMakeFiles/_", "/meson-private/"];

#[derive(Serialize, Deserialize)]
pub struct Step {
    ended: SystemTime,
    pub compilations: Vec<Compilation>,
    pub link: Option<Link>,
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub output: PathBuf,
    pub kind: Artifact,
    pub digest: String,
    pub inputs: Vec<Input>,
    #[serde(default)]
    pub recipe: Option<Recipe>,
}

#[derive(Serialize, Deserialize)]
pub struct Input {
    pub path: PathBuf,
    pub member: Option<String>,
    pub digest: String,
    /// Whether it is linked only if it defines something that is needed.
    pub is_lazy: bool,
}

fn digest_of(path: &Path) -> Option<String> {
    files::read_named(path).map(files::digest)
}

/// `words` start with the tool's name.
pub fn write(folder: &Path, words: &[OsString]) -> io::Result<()> {
    let directory = env::current_dir()?;
    let words = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let arguments = database::expand(words, &directory).map_err(io::Error::other)?;
    let Some(run) = Invocation::parse(database::compiler(&arguments).1, &directory) else {
        return Ok(());
    };
    let output = |source: &Path| match (&run.output, run.links) {
        (Some(output), _) => output.clone(),
        (None, true) => directory.join("a.out"),
        (None, false) => directory.join(source.with_extension("o").file_name().unwrap_or_default()),
    };
    let compilations = run.sources.iter().filter_map(|file| {
        Some(Compilation {
            directory: directory.clone(),
            file: file.clone(),
            arguments: arguments.clone(),
            digest: digest_of(&output(file))?,
            output: output(file),
        })
    });
    let mut link = run.links.then(|| link(&run, output(Path::new("")))).flatten();
    if let Some(link) = &mut link {
        link.recipe = Some(recipe(&arguments, &directory, &run, &link.inputs));
    }
    let step = Step { ended: SystemTime::now(), compilations: compilations.collect(), link };
    if step.compilations.is_empty() && step.link.as_ref().is_none_or(|link| link.inputs.is_empty())
    {
        return Ok(());
    }
    // The same command again replaces its step.
    let name = files::digest(format!("{directory:?}{arguments:?}"));
    fs::create_dir_all(folder)?;
    files::replace(&folder.join(name + ".json"), &serde_json::to_vec(&step)?)
}

fn link(run: &Invocation, output: PathBuf) -> Option<Link> {
    let (digest, mut inputs) = (digest_of(&output)?, Vec::new());
    for (path, is_whole) in &run.inputs {
        if SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) {
            continue;
        }
        let bytes = fs::read(path).unwrap_or_default();
        let input = |member: Option<String>, bytes: &[u8]| Input {
            path: path.clone(),
            is_lazy: member.is_some() && !is_whole,
            member,
            digest: files::digest(bytes),
        };
        match binaries::members(path, &bytes) {
            Ok(members) => {
                inputs.extend(members.into_iter().map(|(name, bytes)| input(Some(name), &bytes)))
            }
            Err(_) if FileKind::parse(&bytes[..]).is_ok() || binaries::is_bitcode(&bytes) => {
                inputs.push(input(None, &bytes));
            }
            Err(_) => {}
        }
    }
    // The value of `-soname` may be a link to the output.
    inputs.retain(|input| input.digest != digest);
    let kind = match (run.is_shared, run.is_relocatable) {
        (true, _) => Artifact::Library,
        (_, true) => Artifact::Object,
        _ => Artifact::Executable,
    };
    Some(Link { output, kind, digest, inputs, recipe: None })
}

fn is_relocatable(path: &Path) -> bool {
    let bytes = files::read_named(path).unwrap_or_default();
    let kind = object::File::parse(&bytes[..]).map(|file| file.kind());
    kind == Ok(ObjectKind::Relocatable) || binaries::is_bitcode(&bytes)
}

/// Archives and shared libraries stay in the command, for what they have beside the compilations.
fn recipe(words: &[String], directory: &Path, run: &Invocation, inputs: &[Input]) -> Recipe {
    let loose = inputs.iter().filter(|input| input.member.is_none()).map(|input| &input.path);
    let objects = Vec::from_iter(loose.filter(|path| is_relocatable(path)).cloned());
    let (tool, rest) = database::compiler(words);
    let (mut rest, mut arguments) = (rest.iter(), vec![tool.to_owned()]);
    while let Some(word) = rest.next() {
        let path = paths::absolute(&directory.join(word));
        if word == "-o" || word == "-x" {
            rest.next();
        } else if !word.starts_with("-o")
            && !objects.contains(&path)
            && !run.sources.contains(&path)
        {
            arguments.push(word.clone());
        }
    }
    Recipe { directory: directory.to_owned(), arguments, objects }
}

impl Step {
    fn is_probe(&self) -> bool {
        let outputs = self.compilations.iter().map(|each| &each.output);
        let mut outputs = outputs.chain(self.link.as_ref().map(|link| &link.output));
        outputs.any(|output| PROBES.iter().any(|probe| output.to_string_lossy().contains(probe)))
    }
}

/// The steps in the folder, in the order in which they ended, without a build system's probes.
pub fn read_all(folder: &Path) -> Vec<Step> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let read = |path| serde_json::from_slice::<Step>(&fs::read(path).ok()?).ok();
    let mut steps: Vec<Step> = paths.filter_map(read).filter(|step| !step.is_probe()).collect();
    steps.sort_by_key(|step| step.ended);
    steps
}
