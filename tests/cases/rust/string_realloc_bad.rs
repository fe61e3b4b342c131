// A String is reallocated by push_str while a logger thread prints a stale &str of it.
use std::thread::{self, JoinHandle};

struct Line(*const str);

unsafe impl Send for Line {}

fn emit(line: Line) {
    let text: &str = unsafe { &*line.0 };
    println!("request: {text}"); // expect: use-after-free
}

fn log_in_background(text: &str) -> JoinHandle<()> {
    let line = Line(text);
    thread::spawn(move || emit(line))
}

fn main() {
    let mut request = String::from("GET /index.html");
    let logger = log_in_background(&request);

    for header in ["Accept: text/html", "Accept-Language: en", "Connection: close"] {
        request.push_str("\r\n");
        request.push_str(header);
    }

    logger.join().unwrap();
    println!("{} bytes ready to send", request.len());
}
