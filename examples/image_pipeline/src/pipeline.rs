//! Sharpens frames: grey, blur across, blur down, then an unsharp mask. Each program in `bin/` gives
//! `region!` another meaning.

use rayon::prelude::*;

const WIDTH: usize = 1024;
const HEIGHT: usize = 768;
const KERNEL: [f32; 9] = [0.02, 0.06, 0.12, 0.19, 0.22, 0.19, 0.12, 0.06, 0.02];
const RADIUS: usize = KERNEL.len() / 2;

/// Fills an image on all cores. The workers' time goes to the caller's stage.
fn by_rows(image: &mut [f32], fill: impl Fn(usize, &mut [f32]) + Sync) {
    let stage = tare_probe::current();
    image.par_chunks_mut(WIDTH).enumerate().for_each(|(y, row)| {
        let _adopted = stage.adopt();
        fill(y, row);
    });
}

fn row<T>(image: &[T], y: usize) -> &[T] {
    &image[y * WIDTH..][..WIDTH]
}

fn luminance(pixel: u32) -> f32 {
    region!("luminance", no_profiling);
    let channel = |shift: u32| (pixel >> shift & 0xff) as f32;
    0.299 * channel(0) + 0.587 * channel(8) + 0.114 * channel(16)
}

fn tone(value: f32) -> f32 {
    region!("tone", no_profiling);
    let unit = (value / 255.0).clamp(0.0, 1.0);
    unit * unit * (3.0 - 2.0 * unit)
}

fn grey(frame: &[u32], out: &mut [f32]) {
    region!("grey");
    by_rows(out, |y, out| {
        for (out, &pixel) in out.iter_mut().zip(row(frame, y)) {
            *out = luminance(pixel);
        }
    });
}

fn blur_x(image: &[f32], out: &mut [f32]) {
    region!("blur_x");
    by_rows(out, |y, out| {
        let padded = [&[0.0; RADIUS], row(image, y), &[0.0; RADIUS]].concat();
        for (out, window) in out.iter_mut().zip(padded.windows(KERNEL.len())) {
            *out = window.iter().zip(KERNEL).map(|(value, weight)| value * weight).sum();
        }
    });
}

fn blur_y(image: &[f32], out: &mut [f32]) {
    region!("blur_y");
    by_rows(out, |y, out| {
        out.fill(0.0);
        for (tap, weight) in KERNEL.into_iter().enumerate() {
            let source = row(image, (y + tap).saturating_sub(RADIUS).min(HEIGHT - 1));
            out.iter_mut().zip(source).for_each(|(out, value)| *out += value * weight);
        }
    });
}

fn sharpen(image: &[f32], blurred: &[f32]) -> Vec<f32> {
    region!("sharpen");
    let mut result = vec![0.0; image.len()];
    by_rows(&mut result, |y, out| {
        for ((out, sharp), soft) in out.iter_mut().zip(row(image, y)).zip(row(blurred, y)) {
            *out = tone(2.0 * sharp - soft);
        }
    });
    result
}

fn pipeline(frame: &[u32], [image, across, blurred]: &mut [Vec<f32>; 3]) -> Vec<f32> {
    region!("pipeline");
    grey(frame, image);
    blur_x(image, across);
    blur_y(across, blurred);
    sharpen(image, blurred)
}

pub fn main() {
    let frames = if std::env::var_os("TARE_SMALL").is_some() { 40 } else { 400 };
    let frame: Vec<u32> = (0..(WIDTH * HEIGHT) as u32).map(|index| index.wrapping_mul(0x9e37_79b9)).collect();
    let mut scratch = std::array::from_fn(|_| vec![0.0; frame.len()]);
    let mut image = Vec::new();
    for _ in 0..frames {
        image = pipeline(std::hint::black_box(&frame), &mut scratch);
    }
    let checksum = image.iter().fold(0, |sum: u32, pixel| sum.wrapping_mul(31).wrapping_add(pixel.to_bits()));
    println!("{frames} frames, checksum {checksum:08x}");
}
