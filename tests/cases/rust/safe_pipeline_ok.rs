// Lines are parsed, batched and totalled by a pipeline of threads that pass owned values along.
use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::{mem, thread};

struct Sale {
    item: String,
    amount: u32,
}

enum Event {
    Sold(Box<Sale>),
    Rejected(String),
}

fn parse_line(line: &str) -> Option<Sale> {
    let (item, amount) = line.split_once('=')?;
    Some(Sale { item: item.trim().to_owned(), amount: amount.trim().parse().ok()? })
}

fn parse(lines: Receiver<String>, events: SyncSender<Event>) {
    for line in lines {
        let event = match parse_line(&line) {
            Some(sale) => Event::Sold(Box::new(sale)),
            None => Event::Rejected(line),
        };
        events.send(event).unwrap();
    }
}

fn batch(events: Receiver<Event>, batches: Sender<Vec<Sale>>) -> Vec<String> {
    let mut current = Vec::new();
    let mut rejected = Vec::new();
    while let Ok(event) = events.recv() {
        match event {
            Event::Sold(sale) => current.push(*sale),
            Event::Rejected(line) => rejected.push(line),
        }
        if current.len() == 2 {
            batches.send(mem::take(&mut current)).unwrap();
        }
    }
    batches.send(current).unwrap();
    rejected
}

fn total(batches: Receiver<Vec<Sale>>) -> BTreeMap<String, u32> {
    let mut totals = BTreeMap::new();
    for sale in batches.iter().flatten() {
        *totals.entry(sale.item).or_default() += sale.amount;
    }
    totals
}

fn main() {
    let (line_tx, line_rx) = mpsc::channel();
    let (event_tx, event_rx) = mpsc::sync_channel(2);
    let (batch_tx, batch_rx) = mpsc::channel();

    let parser = thread::spawn(move || parse(line_rx, event_tx));
    let batcher = thread::spawn(move || batch(event_rx, batch_tx));
    let totaller = thread::spawn(move || total(batch_rx));

    for line in "tea = 3\nrice = 8\nbroken\ntea = 4\noil = x\nrice = 1\nsalt = 2".lines() {
        line_tx.send(line.to_string()).unwrap();
    }
    drop(line_tx);

    for (item, amount) in totaller.join().unwrap() {
        println!("{item}: {amount}");
    }
    println!("rejected: {:?}", batcher.join().unwrap());
    parser.join().unwrap();
}
