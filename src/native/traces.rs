//! Reads the traces that the processes of a run have left.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use canary_predict::Trace;
use canary_runtime::TRACE_EXTENSION;
use canary_runtime::format::*;

pub struct Process {
    /// The twins that it has loaded. The executable is the first.
    pub modules: Vec<PathBuf>,
    pub trace: Trace,
    pub faults: Vec<Fault>,
    pub holds: u32,
    /// Whether it had more events, and more threads or sites, than there is room for.
    pub has_lost_events: bool,
    pub has_lost_threads: bool,
}

/// In the order in which their processes were started.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths =
        Vec::from_iter(paths.filter(|path| path.extension() == Some(TRACE_EXTENSION.as_ref())));
    paths.sort();
    paths
}

fn read_at<T: Pod>(file: &File, offset: usize, count: u32) -> io::Result<Vec<T>> {
    let mut values = bytemuck::zeroed_vec(count as usize);
    file.read_exact_at(bytemuck::cast_slice_mut(&mut values), offset as u64)?;
    Ok(values)
}

/// The process of the trace, if it waits for a debugger.
pub fn stopped_process(path: &Path) -> Option<u32> {
    let offset = std::mem::offset_of!(Header, stopped);
    read_at::<u32>(&File::open(path).ok()?, offset, 1).ok()?.pop().filter(|&process| process > 0)
}

/// How many call stacks the process of the trace has had so far.
pub fn site_count(path: &Path) -> Option<u32> {
    read_at(&File::open(path).ok()?, std::mem::offset_of!(Header, sites), 1).ok()?.pop()
}

pub fn has_fault(path: &Path) -> bool {
    let offset = std::mem::offset_of!(Header, faults);
    let count = File::open(path).and_then(|file| read_at::<u32>(&file, offset, 1));
    count.is_ok_and(|count| count[0] > 0)
}

/// Fails for a process that was killed before it had made its file.
pub fn read(path: &Path, most_events: u32) -> io::Result<Process> {
    let file = File::open(path)?;
    let header = read_at::<Header>(&file, 0, 1)?;
    let header = &header[0];
    let sites = read_at(&file, size_of::<Header>(), header.sites.clamp(1, MOST_SITES))?;
    let start = size_of::<Header>() + MOST_SITES as usize * size_of::<Site>();
    let events = read_at(&file, start, header.events.min(most_events))?;
    let spawns = header.spawns[..header.threads.clamp(2, MOST_THREADS) as usize].to_vec();
    let names = header.modules.iter().filter_map(|bytes| bytes.split(|&byte| byte == 0).next());
    let faults =
        header.fault_list.iter().take(header.faults as usize).filter(|fault| fault.kind > 0);
    Ok(Process {
        modules: names
            .take_while(|name| !name.is_empty())
            .map(|name| OsStr::from_bytes(name).into())
            .collect(),
        trace: Trace::new(sites, spawns, &events),
        faults: faults.copied().collect(),
        holds: header.holds,
        has_lost_events: most_events > 0 && header.events > most_events,
        has_lost_threads: header.threads > MOST_THREADS || header.sites >= MOST_SITES,
    })
}
