// Returns a boxed parse error from a named thread.
use std::error::Error;
use std::thread;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn dimensions(text: &str) -> Outcome<(u16, u16)> {
    let (w, h) = text.split_once('x').ok_or("expected WIDTHxHEIGHT")?;
    Ok((w.trim().parse()?, h.trim().parse()?))
}

fn main() -> Outcome<()> {
    let text = match std::env::args_os().nth(1) {
        Some(arg) => arg.to_string_lossy().into_owned(),
        None => String::from("640x480"),
    };
    let parser = thread::Builder::new().name("parser".into()).spawn(move || {
        assert_eq!(thread::current().name(), Some("parser"));
        dimensions(&text)
    })?;
    match parser.join().unwrap() {
        Ok((w, h)) => println!("{} pixels", u32::from(w) * u32::from(h)),
        Err(e) => println!("bad size: {e}"),
    }
    Ok(())
}
