// A String is extended only after the logger thread that prints a &str of it is joined.
use std::thread::{self, JoinHandle};

struct Line(*const str);

unsafe impl Send for Line {}

fn emit(line: Line) {
    let text: &str = unsafe { &*line.0 };
    println!("request: {text}");
}

fn log_in_background(text: &str) -> JoinHandle<()> {
    let line = Line(text);
    thread::spawn(move || emit(line))
}

fn main() {
    let mut request = String::from("GET /index.html");
    let logger = log_in_background(&request);
    logger.join().unwrap();

    for header in ["Accept: text/html", "Accept-Language: en", "Connection: close"] {
        request.push_str("\r\n");
        request.push_str(header);
    }

    println!("{} bytes ready to send", request.len());
}
