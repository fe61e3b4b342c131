// A worker meets its owner on a channel with no capacity once it has read the buffer.
use std::sync::mpsc;
use std::thread;

struct Buffer(*mut [u8; 16]);

unsafe impl Send for Buffer {}

fn first_byte(buffer: &Buffer) -> u8 {
    unsafe { (*buffer.0)[0] }
}

fn main() {
    let bytes = Box::into_raw(Box::new([7; 16]));
    let (buffer, (done, wait)) = (Buffer(bytes), mpsc::sync_channel::<()>(0));

    let worker = thread::spawn(move || {
        let byte = first_byte(&buffer);
        wait.recv().unwrap();
        byte
    });

    done.send(()).unwrap();
    drop(unsafe { Box::from_raw(bytes) });
    println!("{}", worker.join().unwrap());
}
