// Streams meter readings through an anonymous pipe and sums them line by line.
use std::io::{self, BufRead, BufReader, Write};
use std::thread;

fn total(input: impl BufRead) -> io::Result<u32> {
    let mut sum = 0;
    for line in input.lines() {
        if let Some((_, value)) = line?.split_once('=') {
            sum += value.parse::<u32>().map_err(io::Error::other)?;
        }
    }
    Ok(sum)
}

fn main() -> io::Result<()> {
    let (reader, mut writer) = io::pipe()?;
    let meter = thread::spawn(move || -> io::Result<()> {
        writer.write_all(b"gas=12\n")?;
        writer.write_all(b"water=30\n")
    });
    let sum = total(BufReader::new(reader));
    meter.join().unwrap()?;
    assert_eq!(sum?, 42);
    Ok(())
}
