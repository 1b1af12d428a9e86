//! What the benchmarks share.
#![allow(dead_code, reason = "each benchmark uses a part")]

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use candle_linear::InstructionSet;
use rand::{RngExt, SeedableRng};

/// Prints the hardware, and says whether `--quick` asked for small sizes.
pub fn begin() -> bool {
    let quick = std::env::args().any(|argument| argument == "--quick");
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    println!(
        "{}, {} threads, {}.{}",
        model.unwrap_or(std::env::consts::ARCH),
        rayon::current_num_threads(),
        InstructionSet::current().name(),
        if quick { " Quick sizes: these figures mean nothing." } else { "" }
    );
    quick
}

/// Whether the command line names this part, or names none.
pub fn is_chosen(part: &str) -> bool {
    let named: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    named.is_empty() || named.iter().any(|name| name == part)
}

pub fn header(names: &[&str]) {
    println!("\n| {} |\n{}|", names.join(" | "), "|---".repeat(names.len()));
}

/// Seconds for one call: the median of nine batches, each long enough for the clock. Slow work gets three.
pub fn time<T>(mut work: impl FnMut() -> T) -> f64 {
    let mut batch = |calls: usize| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(work())));
        start.elapsed().as_secs_f64() / calls as f64
    };
    // Work of several seconds needs neither warming up nor repeating.
    let first = batch(1);
    if first > 3.0 {
        return first;
    }
    let once = batch(1).max(1e-7);
    let (calls, batches) = ((0.01 / once).ceil() as usize, if once > 0.1 { 3 } else { 9 });
    let mut times: Vec<f64> = (0..batches).map(|_| batch(calls)).collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Bytes a second that all threads together read from `size` bytes of memory.
pub fn bandwidth(size: usize) -> f64 {
    use rayon::prelude::*;
    let words = vec![1u64; size / 8];
    // One word from each cache line fetches it all, and four places at once keep more lines in flight.
    let read = |part: &[u64]| {
        let quarter = part.len() / 4;
        let lines = |at: usize| (0..4).fold(0, |sum, stream| sum ^ part[stream * quarter + at]);
        (0..quarter).step_by(8).fold(0, |sum, at| sum ^ lines(at))
    };
    let share = words.len().div_ceil(rayon::current_num_threads());
    size as f64 / time(|| words.par_chunks(share).map(read).reduce(|| 0, |a, b| a ^ b))
}

/// The result of `work`, and how far it raised the resident memory at its peak. That is NaN except on Linux.
pub fn peak_bytes<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let read = |key: &str| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let kilobytes = status
            .lines()
            .find_map(|line| line.strip_prefix(key)?.trim_end_matches("kB").trim().parse().ok());
        1024.0 * kilobytes.unwrap_or(f64::NAN)
    };
    // This resets the peak.
    let _ = std::fs::write("/proc/self/clear_refs", "5");
    let before = read("VmRSS:");
    (work(), read("VmHWM:") - before)
}

/// Uniform from −2 to 2.
pub fn noise(rows: usize, columns: usize, seed: u64) -> Result<Tensor> {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
    let values = (0..rows * columns).map(|_| random.random_range(-2f32..2.0)).collect();
    Ok(Tensor::from_vec(values, (rows, columns), &Device::Cpu)?)
}

pub fn check_same(ours: &Tensor, theirs: &Tensor) -> Result<()> {
    let largest = |tensor: &Tensor| tensor.abs()?.max_all()?.to_scalar::<f32>();
    ensure!(largest(&(ours - theirs)?)? <= 1e-3 * largest(theirs)?, "the two sides disagree");
    Ok(())
}
