// Scoped threads blur disjoint chunks of an image, which is replaced between the passes.
use std::sync::Mutex;
use std::thread;

struct Image {
    width: usize,
    pixels: Vec<u8>,
}

impl Image {
    fn pattern(width: usize, height: usize) -> Self {
        Image { width, pixels: (0..width * height).map(|n| (n * 37 % 256) as u8).collect() }
    }

    fn average_at(&self, index: usize) -> u8 {
        let above = index.checked_sub(self.width).unwrap_or(index);
        let below = self.pixels.get(index + self.width).unwrap_or(&self.pixels[index]);
        let column = [self.pixels[above], self.pixels[index], *below];
        (column.into_iter().map(u32::from).sum::<u32>() / 3) as u8
    }
}

fn blur(source: &Image, rows_per_band: usize) -> Image {
    let mut pixels = vec![0; source.pixels.len()];
    let band_len = source.width * rows_per_band;
    thread::scope(|scope| {
        for (number, band) in pixels.chunks_mut(band_len).enumerate() {
            scope.spawn(move || {
                for (offset, pixel) in band.iter_mut().enumerate() {
                    *pixel = source.average_at(number * band_len + offset);
                }
            });
        }
    });
    Image { width: source.width, pixels }
}

fn histogram(image: &Image) -> ([usize; 4], u8) {
    let buckets = Mutex::new([0; 4]);
    let brightest = thread::scope(|scope| {
        let mut counters = Vec::new();
        for band in image.pixels.chunks(image.width * 4) {
            let buckets = &buckets;
            counters.push(scope.spawn(move || {
                let mut buckets = buckets.lock().unwrap();
                for &pixel in band {
                    buckets[usize::from(pixel / 64)] += 1;
                }
                band.iter().copied().max().unwrap_or(0)
            }));
        }
        counters.into_iter().map(|counter| counter.join().unwrap()).max().unwrap_or(0)
    });
    (buckets.into_inner().unwrap(), brightest)
}

fn main() {
    let mut image = Image::pattern(16, 12);
    for pass in 1..=3 {
        image = blur(&image, 3);
        let (buckets, brightest) = histogram(&image);
        println!("pass {pass}: {buckets:?}, brightest {brightest}");
    }
}
