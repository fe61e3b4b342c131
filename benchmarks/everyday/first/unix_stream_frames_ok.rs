// A thread answers length-prefixed frames over a pair of sockets with their upper case.
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;

fn serve(mut stream: UnixStream) -> io::Result<()> {
    let mut length = [0u8; 1];
    let mut frame = [0u8; 16];
    while stream.read(&mut length)? == 1 {
        let body = &mut frame[..usize::from(length[0])];
        stream.read_exact(body)?;
        body.make_ascii_uppercase();
        stream.write_all(body)?;
    }
    Ok(())
}

fn ask(mut stream: UnixStream) -> io::Result<()> {
    for word in ["ping", "status"] {
        stream.write_all(&[word.len() as u8])?;
        stream.write_all(word.as_bytes())?;
        let mut reply = vec![0; word.len()];
        stream.read_exact(&mut reply)?;
        assert_eq!(reply, word.to_ascii_uppercase().into_bytes());
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let (near, far) = UnixStream::pair()?;
    let server = thread::spawn(move || serve(far));
    let asked = ask(near);
    server.join().unwrap().and(asked)
}
