// Threads grade scores with unchecked indexes that partition_point and to_digit bound.
use std::env;
use std::thread;

const LIMITS: [u32; 4] = [60, 70, 80, 90];
const GRADES: [u8; 5] = *b"FDCBA";

fn grade(list: &str) -> (String, [usize; 10]) {
    let mut letters = Vec::new();
    let mut digits = [0; 10];
    for score in list.split(',').filter_map(|field| field.trim().parse::<u32>().ok()) {
        let band = LIMITS.partition_point(|&limit| limit <= score);
        // SAFETY: partition_point returns at most LIMITS.len().
        letters.push(unsafe { *GRADES.get_unchecked(band) });
    }
    for digit in list.chars().filter_map(|c| c.to_digit(10)) {
        // SAFETY: a decimal digit is below ten.
        unsafe { *digits.get_unchecked_mut(digit as usize) += 1 };
    }
    // SAFETY: every grade is an ASCII letter.
    (unsafe { String::from_utf8_unchecked(letters) }, digits)
}

fn main() {
    let scores = env::var("SCORES").unwrap_or_else(|_| "71,100".to_owned());
    let custom = thread::spawn(move || grade(&scores));
    let (letters, digits) = grade("95, 59, x, 80");
    assert_eq!((letters.as_str(), digits[9]), ("AFB", 2));
    let (letters, _) = custom.join().unwrap();
    assert!(letters.bytes().all(|letter| GRADES.contains(&letter)));
}
