// A thread reads through Arc::as_ptr after giving up its clone, while main drops the last Arc.
use std::sync::Arc;
use std::thread;

struct Texture {
    width: u32,
    height: u32,
}

fn upload(texture: Arc<Texture>) -> u32 {
    let raw = Arc::as_ptr(&texture);
    println!("uploading with {} owners", Arc::strong_count(&texture));
    drop(texture);
    let width = unsafe { (*raw).width }; // expect: use-after-free
    let height = unsafe { (*raw).height }; // expect: use-after-free
    width * height * 4
}

fn main() {
    let texture = Arc::new(Texture { width: 64, height: 32 });
    let shared = Arc::clone(&texture);
    let uploader = thread::spawn(move || upload(shared));

    println!("texture is {} by {}", texture.width, texture.height);
    drop(texture);

    println!("{} bytes uploaded", uploader.join().unwrap());
}
