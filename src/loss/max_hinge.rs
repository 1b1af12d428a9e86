//! The multiclass SVM loss with the max rule (Crammer and Singer): only the worst rival counts.
//!
//! With shortfalls `m_c = margin + s_c − s_y`, and `m_y = 0`, the loss is `max_c m_c`. That is the
//! largest `⟨a, m⟩` over the probability simplex, so smoothing projects `a₀ + m/μ` on the simplex.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::apply::{Labels, apply, is_label};
use super::curve::positive;
use super::row_loss::Smoothed;
use super::{Block, Options, RowLoss, Terms};
use crate::simd::{math, vectorize};

/// `max_{c≠y} max(0, margin + s_c − s_y)`, with the shapes of [`hinge`](super::hinge).
///
/// Tied rivals share the gradient equally, so it is right at `W = 0`, where candle's `max` would
/// give each of them all of it.
pub fn max_hinge(scores: &Tensor, labels: &Tensor, options: &Options) -> Result<Tensor> {
    apply(
        MaxHinge { labels: Labels::from_tensor(scores, labels)?, margin: options.margin },
        scores,
        None,
        options,
    )
}

pub(crate) struct MaxHinge {
    pub(crate) labels: Labels,
    pub(crate) margin: f64,
}

impl MaxHinge {
    fn shortfalls(&self, scores: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let all = (scores.broadcast_sub(&scores.gather(labels, 1)?)? + self.margin)?;
        is_label(scores, labels)?.where_cond(&all.zeros_like()?, &all)
    }
}

// Both projections are Michelot's (1986): lower all entries by one level so that those still above
// zero sum to one, drop those that fell below, and repeat.
impl RowLoss for MaxHinge {
    fn width(&self) -> usize {
        self.labels.classes
    }

    fn duals_before(&self, row: usize) -> usize {
        row * self.width()
    }

    fn compares_outputs(&self) -> bool {
        true
    }

    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor> {
        let shortfalls = self.shortfalls(scores, &targets[0])?;
        let lesser = shortfalls.broadcast_lt(&shortfalls.detach().max_keepdim(1)?)?;
        let ties = (1.0 - lesser.to_dtype(scores.dtype())?)?.sum(1)?;
        lesser.where_cond(&shortfalls.zeros_like()?, &shortfalls)?.sum(1)? / ties
    }

    fn smoothed(&self, scores: &Tensor, targets: &[Tensor], centres: &Tensor, mu: f64) -> Result<Smoothed> {
        let (shortfalls, centres) = (self.shortfalls(scores, &targets[0])?, centres.reshape(scores.shape())?);
        let fixed = shortfalls.detach();
        let free = (&centres + (fixed.broadcast_sub(&fixed.max_keepdim(1)?)? / mu)?)?;
        let (mut level, mut before) = ((free.max_keepdim(1)? - 1.0)?, u32::MAX);
        loop {
            let kept = free.broadcast_gt(&level)?;
            let count = kept.to_dtype(candle_core::DType::U32)?.sum_all()?.to_scalar::<u32>()?;
            if count >= before {
                break;
            }
            let kept = kept.to_dtype(scores.dtype())?;
            (level, before) = ((((&free * &kept)?.sum_keepdim(1)? - 1.0)? / kept.sum_keepdim(1)?)?, count);
        }
        let duals = free.broadcast_sub(&level)?.relu()?;
        let distance = (&duals - centres)?.sqr()?.sum(1)?;
        Ok(Smoothed { minorant: (&duals * shortfalls)?.sum(1)?, distance, duals: duals.flatten_all()? })
    }

    fn targets(&self, rows: Range<usize>, device: &Device) -> Result<Vec<Tensor>> {
        self.labels.tensors(rows, device)
    }

    fn kernel(&self, block: &Block, terms: &mut Terms) {
        let (classes, margin) = (self.width(), self.margin as f32);
        let (mut shortfalls, mut contenders) = (vec![0.0; classes], vec![(0, 0.0); classes]);
        for buffer in [&mut terms.duals, &mut terms.slopes, &mut terms.curvature] {
            buffer.fill(0.0);
        }
        vectorize(
            #[inline(always)]
            || {
                for (row, &label) in self.labels.labels[block.rows.clone()].iter().enumerate() {
                    let (first, label) = (row * classes, label as usize);
                    let (scores, centres) =
                        (&block.scores[first..][..classes], &block.centres[first..][..classes]);
                    math::map(scores, &mut shortfalls, |score| score - scores[label] + margin);
                    shortfalls[label] = 0.0;
                    let worst = math::max(&shortfalls);

                    // The top entry is at least 0 and gets at most 1, so none below −1 gets a share.
                    let mut count = 0;
                    for (class, (shortfall, centre)) in shortfalls.iter().zip(centres).enumerate() {
                        contenders[count] = (class, centre + (shortfall - worst) * block.sharpness);
                        count += usize::from(contenders[count].1 > -1.0);
                    }
                    let (kept, level) = project(&mut contenders[..count]);

                    let (mut minorant, mut pushed) = (0.0, 0.0);
                    let curvature = block.sharpness * (1.0 - 1.0 / kept.len() as f32);
                    for &(class, free) in kept {
                        let share = positive(free - level);
                        minorant += share * shortfalls[class];
                        pushed += if class == label { 0.0 } else { share };
                        (terms.duals[first + class], terms.slopes[first + class]) = (share, share);
                        terms.curvature[first + class] = curvature;
                    }
                    terms.slopes[first + label] = -pushed;
                    let moves = terms.duals[first..][..classes].iter().zip(centres);
                    terms.distance[row] = moves.map(|(dual, centre)| (dual - centre) * (dual - centre)).sum();
                    let broken = scores.iter().fold(false, |broken, score| broken | score.is_nan());
                    (terms.value[row], terms.minorant[row]) =
                        (if broken { f32::NAN } else { worst }, minorant);
                }
            },
        );
    }
}

/// The entries that keep a share of the simplex, and the level to subtract from them.
#[inline(always)]
fn project(mut entries: &mut [(usize, f32)]) -> (&[(usize, f32)], f32) {
    loop {
        let level = (entries.iter().map(|entry| entry.1).sum::<f32>() - 1.0) / entries.len() as f32;
        let mut kept = 0;
        for index in 0..entries.len() {
            entries[kept] = entries[index];
            kept += usize::from(entries[index].1 > level);
        }
        if kept == entries.len() {
            return (entries, level);
        }
        entries = &mut entries[..kept];
    }
}
