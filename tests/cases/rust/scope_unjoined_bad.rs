// A palette is freed inside thread::scope while the scoped threads may still be reading it.
use std::thread;

struct Palette {
    colours: [u32; 4],
}

#[derive(Clone, Copy)]
struct PaletteRef(*const Palette);

unsafe impl Send for PaletteRef {}

fn paint(row: &mut [u32; 8], palette: PaletteRef) {
    for (x, pixel) in row.iter_mut().enumerate() {
        *pixel = unsafe { (*palette.0).colours[x % 4] }; // expect: use-after-free
    }
}

fn main() {
    let palette = Box::into_raw(Box::new(Palette { colours: [0x00, 0x55, 0xaa, 0xff] }));
    let shared = PaletteRef(palette);
    let mut image = [[0u32; 8]; 3];

    thread::scope(|scope| {
        for row in &mut image {
            scope.spawn(move || paint(row, shared));
        }
        println!("all rows handed out");
        drop(unsafe { Box::from_raw(palette) });
    });

    println!("last row: {:?}", image[2]);
}
