// Escapes text fragments in parallel, allocating only when needed.
use std::borrow::Cow;
use std::thread;

fn escape(text: &str) -> Cow<'_, str> {
    if text.contains(['<', '&']) {
        Cow::Owned(text.replace('&', "&amp;").replace('<', "&lt;"))
    } else {
        Cow::Borrowed(text)
    }
}

fn main() {
    let page = String::from("plain|a<b|this & that");
    let parts: Vec<Cow<str>> = thread::scope(|s| {
        let mut jobs = Vec::new();
        for part in page.split('|') {
            jobs.push(s.spawn(move || escape(part)));
        }
        jobs.into_iter().map(|job| job.join().unwrap()).collect()
    });
    assert!(matches!(parts[0], Cow::Borrowed(_)));
    assert_eq!(parts[1], "a&lt;b");
    println!("{}", parts.concat());
}
