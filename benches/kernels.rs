//! One fused pass (scores, softmax loss and gradient) against the floors that this machine sets.
//!
//!     cargo bench --bench kernels [-- --quick]
//!     CANDLE_LINEAR_SIMD=avx2 cargo bench --bench kernels
//!
//! The floor is the longer of reading the features once and doing the `f32` multiply-adds at the peak
//! rate. Coarse passes, which are most of training, multiply bytes as integers and can beat it.

mod support;

use std::hint::black_box;

use candle_linear::{InstructionSet, Matrix, softmax_pass};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// Independent sums, enough to hide a multiply-add's latency.
const CHAINS: usize = 12;
const STEPS: usize = 1 << 22;

/// Runs chains of multiply-adds in registers, and gives how many it did.
macro_rules! chains {
    ($start:expr, $step:expr) => {{
        let (factor, mut sums) = (black_box($start), black_box([$start; CHAINS]));
        for _ in 0..STEPS {
            sums.iter_mut().for_each(|sum| *sum = $step(factor, factor, *sum));
        }
        size_of_val(&black_box(sums)) / size_of::<f32>() * STEPS
    }};
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn avx512() -> usize {
    use std::arch::x86_64::{_mm512_fmadd_ps, _mm512_set1_ps};
    chains!(_mm512_set1_ps(0.5), _mm512_fmadd_ps)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn avx2() -> usize {
    use std::arch::x86_64::{_mm256_fmadd_ps, _mm256_set1_ps};
    chains!(_mm256_set1_ps(0.5), _mm256_fmadd_ps)
}

/// Arrays that fill two 128-bit registers each.
fn plain() -> usize {
    type Lanes = [f32; 8];
    let step = |a: f32, b: f32, sum: f32| {
        if cfg!(target_arch = "aarch64") { a.mul_add(b, sum) } else { sum * a + b }
    };
    chains!([0.5f32; 8], |a: Lanes, b: Lanes, sum: Lanes| std::array::from_fn(|i| step(a[i], b[i], sum[i])))
}

/// Multiply-adds a second on all threads, with the instruction set that the kernels use.
fn peak() -> f64 {
    let run = || match InstructionSet::current().name() {
        // SAFETY: the current instruction set is one that the CPU has.
        #[cfg(target_arch = "x86_64")]
        "avx512" => unsafe { avx512() },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        "avx2" => unsafe { avx2() },
        _ => plain(),
    };
    (run() * rayon::current_num_threads()) as f64 / support::time(|| rayon::broadcast(|_| run()))
}

fn main() -> anyhow::Result<()> {
    let shrink = if support::begin() { 25 } else { 1 };
    let (peak, bandwidth) = (peak(), support::bandwidth((1 << 30) / shrink));
    println!("Floors: {:.0} G multiply-adds a second, and {:.1} GB/s.", peak / 1e9, bandwidth / 1e9);
    support::header(&[
        "Rows × columns × classes",
        "Type",
        "Floor, ms",
        "Coarse, ms",
        "Of the floor",
        "Exact, ms",
        "Of the floor",
    ]);
    for (rows, columns, classes) in
        [(50_000, 3072, 10), (60_000, 784, 10), (50_000, 512, 100), (200_000, 1000, 2)]
    {
        let rows = rows / shrink;
        let mut bytes = vec![0u8; rows * columns];
        Pcg64Mcg::seed_from_u64(0).fill(&mut bytes[..]);
        let bytes = Matrix::from_vec(bytes, columns)?.with_unit(1.0 / 255.0);
        let floats = Matrix::from_vec(bytes.to_vec(), columns)?;
        for (name, size, features) in [("u8", 1, bytes), ("f32", 4, floats)] {
            let arithmetic = (2 * rows * columns * classes) as f64 / peak;
            let floor = 1e3 * arithmetic.max((rows * columns * size) as f64 / bandwidth);
            print!("| {rows} × {columns} × {classes} | {name} | {floor:.1} |");
            for exact in [false, true] {
                let pass = 1e3 * support::time(softmax_pass(&features, classes, exact)?);
                print!(" {pass:.1} | {:.0}% |", 100.0 * floor / pass);
            }
            println!();
        }
    }
    Ok(())
}
