// Writes a temporary report on one thread and reads it on another.
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::{env, process, thread};

fn write_report(file: File) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    for month in 1..=3 {
        writeln!(out, "{month:02},{:>6.2}", f64::from(month) * 1.5)?;
    }
    out.flush()
}

fn main() -> io::Result<()> {
    let path = env::temp_dir().join(format!("report-{}.csv", process::id()));
    let file = File::create_new(&path)?;
    let text = thread::Builder::new()
        .spawn(move || write_report(file))
        .and_then(|writer| writer.join().unwrap())
        .and_then(|()| fs::read_to_string(&path));
    fs::remove_file(&path)?;
    for line in text?.lines() {
        println!("{line}");
    }
    Ok(())
}
