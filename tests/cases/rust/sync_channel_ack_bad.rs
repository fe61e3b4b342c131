// A sender takes the return of a buffered send as an acknowledgement and frees the record.
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

struct Record {
    key: u32,
    length: u32,
}

struct Request(*const Record);

unsafe impl Send for Request {}

fn persist(requests: Receiver<Request>, acks: SyncSender<u32>) {
    if let Ok(request) = requests.recv() {
        let key = unsafe { (*request.0).key }; // expect: use-after-free
        let length = unsafe { (*request.0).length }; // expect: use-after-free
        println!("writing {length} bytes");
        acks.send(key).unwrap();
    }
}

fn main() {
    let (request_tx, request_rx) = mpsc::sync_channel(1);
    let (ack_tx, ack_rx) = mpsc::sync_channel(1);
    let writer = thread::spawn(move || persist(request_rx, ack_tx));

    let record = Box::into_raw(Box::new(Record { key: 7, length: 512 }));
    request_tx.send(Request(record)).unwrap();
    drop(unsafe { Box::from_raw(record) });
    let key = ack_rx.recv().unwrap();

    println!("record {key} is stored");
    writer.join().unwrap();
}
