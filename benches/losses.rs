//! Our tensor losses beside the same formulas in candle's operations, forward and backward, on the CPU.
//!
//!     cargo bench --bench losses [-- --quick]
//!
//! Each pair is first checked to give the same gradients.

mod support;

use anyhow::Result;
use candle_core::{D, DType, Device, Tensor, Var};
use candle_linear::loss::{self, Options};
use candle_nn::ops::log_softmax;
use support::{check_same, noise, time};

/// Three variables [rows, width], and targets for them.
struct Batch {
    x: [Var; 3],
    labels: Tensor,
    /// Eight labels, as a sampler for triplets would draw them.
    identities: Tensor,
    /// 0 or 1, and ±1, for each score.
    bits: Tensor,
    signs: Tensor,
    /// Rows of probabilities.
    shares: Tensor,
}

impl Batch {
    fn new(rows: usize, width: usize) -> Result<Self> {
        let variable = |seed| anyhow::Ok(Var::from_tensor(&noise(rows, width, seed)?)?);
        let numbers =
            |count: usize| Tensor::from_iter((0..rows).map(|row| (row % count) as u32), &Device::Cpu);
        let other = noise(rows, width, 3)?;
        let bits = other.gt(0.0)?.to_dtype(DType::F32)?;
        Ok(Self {
            x: [variable(0)?, variable(1)?, variable(2)?],
            labels: numbers(width)?,
            identities: numbers(8)?,
            signs: bits.affine(2.0, -1.0)?,
            bits,
            shares: candle_nn::ops::softmax_last_dim(&other)?,
        })
    }
}

type Loss = fn(&Batch) -> candle_core::Result<Tensor>;

/// The sum-rule hinge in the fewest operations. The label's own term is always 1.
const HINGE: Loss = |b| {
    let bar = (b.x[0].gather(&b.labels.unsqueeze(1)?, 1)? - 1.0)?;
    b.x[0].broadcast_sub(&bar)?.relu()?.sum_all()?.affine(1.0 / b.x[0].dim(0)? as f64, -1.0)
};

const SMOOTHED: Loss = |b| {
    let logs = log_softmax(&b.x[0], 1)?;
    (candle_nn::loss::nll(&logs, &b.labels)? * 0.9)? - (logs.mean_all()? * 0.1)?
};

/// The form that cannot overflow. candle-nn's own does, from a score of 20.
const BINARY: Loss = |b| {
    let s = b.x[0].as_tensor();
    ((s.relu()? - (s * &b.bits)?)? + (s.abs()?.neg()?.exp()? + 1.0)?.log()?)?.mean_all()
};

const TRIPLET: Loss = |b| {
    let distance = |other: &Tensor| (b.x[0].sub(other)? + 1e-6)?.sqr()?.sum(1)?.sqrt();
    ((distance(&b.x[1])? - distance(&b.x[2])?)? + 1.0)?.relu()?.mean_all()
};

/// As in Hermans et al.'s code: all distances from one product, and then masks.
const HARDEST: Loss = |b| {
    let (x, squares) = (b.x[0].as_tensor(), b.x[0].sqr()?.sum(1)?);
    let all = (x.matmul(&x.t()?)? * -2.0)?.broadcast_add(&squares)?.broadcast_add(&squares.unsqueeze(1)?)?;
    let same = b.identities.unsqueeze(1)?.broadcast_eq(&b.identities)?.to_dtype(DType::F32)?;
    let hardest = |all: &Tensor, places: Tensor| all.gather(&places, 1)?.sqrt();
    let farthest = hardest(&all, (all.detach() * &same)?.argmax_keepdim(1)?)?;
    let nearest = hardest(&all, (all.detach() + (same * 1e9)?)?.argmin_keepdim(1)?)?;
    ((farthest - nearest)? + 1.0)?.relu()?.mean_all()
};

const INFO_NCE: Loss = |b| {
    let unit = |x: &Tensor| x.broadcast_div(&x.sqr()?.sum_keepdim(1)?.sqrt()?);
    let scores = (unit(&b.x[0])? * 20.0)?.matmul(&unit(&b.x[1])?.t()?)?;
    candle_nn::loss::cross_entropy(&scores, &Tensor::arange(0, scores.dim(0)? as u32, &Device::Cpu)?)
};

fn soft(scores: &Tensor, shares: &Tensor) -> candle_core::Result<Tensor> {
    (log_softmax(scores, 1)? * shares)?.sum_all()? / -(scores.dim(0)? as f64)
}

fn plain() -> Options {
    Options::default()
}

const SCORES: [(usize, usize); 4] = [(32, 10), (256, 100), (50_000, 10), (4096, 1000)];
const EMBEDDINGS: [(usize, usize); 4] = [(16, 64), (64, 384), (256, 768), (2048, 384)];

fn main() -> Result<()> {
    let most_rows = if support::begin() { 64 } else { usize::MAX };
    // Once glibc has freed a block this large, it keeps smaller ones for reuse, as it would in any training run.
    // Otherwise both sides' times would be those of page faults.
    drop(std::hint::black_box(vec![0u8; 31 << 20]));
    let smoothed: Loss =
        |b| loss::cross_entropy(&b.x[0], &b.labels, &Options { label_smoothing: 0.1, ..plain() });
    let of_scores: [(&str, Loss, Loss); 7] = [
        (
            "cross_entropy",
            |b| loss::cross_entropy(&b.x[0], &b.labels, &plain()),
            |b| candle_nn::loss::cross_entropy(&b.x[0], &b.labels),
        ),
        ("smoothed", smoothed, SMOOTHED),
        ("soft", |b| loss::cross_entropy(&b.x[0], &b.shares, &plain()), |b| soft(&b.x[0], &b.shares)),
        ("hinge", |b| loss::hinge(&b.x[0], &b.labels, &plain()), HINGE),
        ("binary_cross_entropy", |b| loss::binary_cross_entropy(&b.x[0], &b.bits, &plain()), BINARY),
        (
            "margin_ranking",
            |b| loss::margin_ranking(&b.x[0], &b.x[1], &b.signs, &plain()),
            |b| (b.x[0].sub(&b.x[1])? * &b.signs)?.affine(-1.0, 1.0)?.relu()?.mean_all(),
        ),
        (
            "listwise_softmax",
            |b| loss::listwise_softmax(&b.x[0], &b.shares, &plain()),
            |b| soft(&b.x[0], &b.shares.broadcast_div(&b.shares.sum_keepdim(D::Minus1)?)?),
        ),
    ];
    let of_embeddings: [(&str, Loss, Loss); 3] = [
        ("triplet", |b| loss::triplet(&b.x[0], &b.x[1], &b.x[2], &plain()), TRIPLET),
        ("hardest_triplet", |b| loss::hardest_triplet(&b.x[0], &b.identities, &plain()), HARDEST),
        ("info_nce", |b| loss::info_nce(&b.x[0], &b.x[1], 0.05, &plain()), INFO_NCE),
    ];
    support::header(&["Loss", "Rows × width", "Ours, µs", "candle, µs", "Speed-up"]);
    let all =
        of_scores.map(|pair| (pair, SCORES)).into_iter().chain(of_embeddings.map(|pair| (pair, EMBEDDINGS)));
    for ((name, ours, theirs), shapes) in all.filter(|((name, ..), _)| support::is_chosen(name)) {
        for (rows, width) in shapes.map(|(rows, width)| (rows.min(most_rows), width)) {
            let batch = Batch::new(rows, width)?;
            let gradient = |loss: Loss| -> Result<Tensor> {
                Ok(loss(&batch)?.backward()?.remove(&batch.x[0]).expect("the first input is a variable"))
            };
            check_same(&gradient(ours)?, &gradient(theirs)?)?;
            let [ours, theirs] = [ours, theirs].map(|loss| 1e6 * time(|| gradient(loss)));
            println!("| {name} | {rows} × {width} | {ours:.1} | {theirs:.1} | {:.1}x |", theirs / ours);
        }
    }
    Ok(())
}
