//! The multiclass SVM loss with the max rule (Crammer and Singer): only the worst rival counts.
//!
//! With shortfalls `m_c = margin + s_c − s_y`, and `m_y = 0`, the loss is `max_c m_c`. That is the
//! largest `⟨p, m⟩` over the probability simplex, so smoothing projects `p₀ + m/μ` on the simplex.
//! The duals are the slopes in the label's leads, `−p`.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::apply::of_classes;
use super::curve::positive;
use super::exact::{ExactLoss, Smoothing};
use super::labels::{Labels, is_label};
use super::margins::{OfMargins, Outer};
use super::row_loss::Smoothed;
use super::{Block, Options, RowLoss, Terms, Wants, simplex};
use crate::simd::{math, vectorize};

/// `max_{c≠y} max(0, margin + s_c − s_y)`, with the shapes of [`hinge`](super::hinge).
///
/// Tied rivals share the gradient equally, so it is right at `W = 0`, where candle's `max` would
/// give each of them all of it.
pub fn max_hinge(scores: &Tensor, labels: &Tensor, options: &Options) -> Result<Tensor> {
    of_classes(|labels| MaxHinge { labels, margin: options.margin }, scores, labels, options)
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

    fn is_kinked(&self) -> bool {
        true
    }

    fn duals_before(&self, row: usize) -> usize {
        row * self.width()
    }

    fn compares_outputs(&self) -> bool {
        true
    }

    fn exact(&self) -> Box<dyn ExactLoss + '_> {
        Box::new(OfMargins { margins: &self.labels, outer: self })
    }

    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor> {
        let shortfalls = self.shortfalls(scores, &targets[0])?;
        let lesser = shortfalls.broadcast_lt(&shortfalls.detach().max_keepdim(1)?)?;
        let ties = (1.0 - lesser.to_dtype(scores.dtype())?)?.sum(1)?;
        lesser.where_cond(&shortfalls.zeros_like()?, &shortfalls)?.sum(1)? / ties
    }

    fn smoothed(
        &self,
        scores: &Tensor,
        targets: &[Tensor],
        multipliers: &Tensor,
        mu: f64,
    ) -> Result<Smoothed> {
        let (shortfalls, multipliers) =
            (self.shortfalls(scores, &targets[0])?, multipliers.reshape(scores.shape())?.neg()?);
        let fixed = shortfalls.detach();
        let free = (&multipliers + (fixed.broadcast_sub(&fixed.max_keepdim(1)?)? / mu)?)?;
        let level = simplex::levels(&free)?;
        let duals = free.broadcast_sub(&level)?.relu()?;
        let distance = (&duals - multipliers)?.sqr()?.sum(1)?;
        Ok(Smoothed {
            minorant: (&duals * shortfalls)?.sum(1)?,
            distance,
            duals: duals.neg()?.flatten_all()?,
        })
    }

    fn targets(&self, rows: Range<usize>, device: &Device) -> Result<Vec<Tensor>> {
        self.labels.tensors(rows, device)
    }

    fn kernel(&self, block: &Block, terms: &mut Terms) {
        let mut classes = vec![Class::default(); self.width()];
        vectorize(
            #[inline(always)]
            || {
                for first in (0..block.rows.len()).step_by(LANES) {
                    self.lanes(block, first, &mut classes, terms);
                }
            },
        );
    }
}

/// Its conjugate is `−margin` times the rivals' total probability.
impl Outer for MaxHinge {
    fn is_kinked(&self) -> bool {
        true
    }

    fn derive(&self, margins: &mut [f64], smoothing: Smoothing, duals: &mut [f64], curvature: &mut [f64]) {
        let (classes, sharpness) = (self.width(), smoothing.mu.recip());
        let inputs = margins.chunks_exact_mut(classes).zip(smoothing.multipliers.chunks_exact(classes));
        let outputs = duals.chunks_exact_mut(classes).zip(curvature.chunks_exact_mut(classes));
        for ((leads, multipliers), (duals, shares)) in inputs.zip(outputs) {
            let shortfalls = || leads.iter().map(|&lead| simplex::shortfall(lead, self.margin));
            let worst =
                shortfalls().fold(0.0, |worst, own| if own > worst || own.is_nan() { own } else { worst });
            let label = leads.iter().position(|&lead| lead == f64::INFINITY).unwrap_or(0);
            for ((share, shortfall), multiplier) in shares.iter_mut().zip(shortfalls()).zip(multipliers) {
                *share = (shortfall - worst) * sharpness - multiplier;
            }
            shares[label] += 1.0 + multipliers.iter().sum::<f64>();
            let level = simplex_level(shares);
            for (dual, share) in duals.iter_mut().zip(shares) {
                *dual = -positive(*share - level);
                *share = if *share > level { sharpness } else { 0.0 };
            }
            duals[label] = 0.0;
            leads.fill(0.0);
            leads[0] = worst;
        }
        self.restrict(duals);
    }

    /// The label's share changes by as much as all the rivals' together.
    fn square_changes(&self, changes: &mut [f64]) {
        for row in changes.chunks_exact_mut(self.width()) {
            let label: f64 = row.iter().sum();
            row.iter_mut().for_each(|change| *change *= *change);
            row[0] += label * label;
        }
    }

    fn hessian_times(&self, curvature: &[f64], change: &mut [f64]) {
        simplex::hessian_times(curvature, change, self.width());
    }

    fn conjugate(&self, duals: &mut [f64]) {
        for row in duals.chunks_exact_mut(self.width()) {
            let total = simplex::rivals_total(row);
            row.fill(0.0);
            row[0] = if total.is_finite() { -self.margin * total } else { total };
        }
    }

    fn restrict(&self, duals: &mut [f64]) {
        simplex::restrict(duals, self.width());
    }
}

/// What to take off one row's shares so that those left above zero sum to one, as in [`project`].
fn simplex_level(shares: &[f64]) -> f64 {
    let mut level = -1.0;
    loop {
        let kept = shares.iter().filter(|&&share| share > level);
        let (sum, count) = kept.fold((0.0, 0.0), |(sum, count), share| (sum + share, count + 1.0));
        match (sum - 1.0) / count {
            next if next > level => level = next,
            _ => return level,
        }
    }
}

/// Rows that are worked on side by side, since one alone would be all branches.
const LANES: usize = 8;
type Lanes = [f32; LANES];

#[derive(Clone, Copy, Default)]
struct Class {
    shortfall: Lanes,
    multiplier: Lanes,
    /// Before the projection, and then after it.
    share: Lanes,
}

#[inline(always)]
fn each(mut value: impl FnMut(usize) -> f32) -> Lanes {
    let mut lanes = [0.0; LANES];
    lanes.iter_mut().enumerate().for_each(|(lane, to)| *to = value(lane));
    lanes
}

impl MaxHinge {
    /// The block's rows from `first` on. Past the last, that one is done again.
    #[inline(always)]
    fn lanes(&self, block: &Block, first: usize, classes: &mut [Class], terms: &mut Terms) {
        let (width, labels) = (classes.len(), &self.labels.labels[block.rows.clone()]);
        for lane in 0..LANES {
            let row = (first + lane).min(labels.len() - 1);
            let (scores, multipliers) =
                (&block.scores[row * width..][..width], &block.multipliers[row * width..][..width]);
            let own = scores[labels[row] as usize];
            for (class, (score, &multiplier)) in classes.iter_mut().zip(scores.iter().zip(multipliers)) {
                (class.shortfall[lane], class.multiplier[lane]) =
                    (score - own + self.margin as f32, -multiplier);
            }
            classes[labels[row] as usize].shortfall[lane] = 0.0;
        }
        let mut worst = [0.0; LANES];
        for Class { shortfall, .. } in &*classes {
            // A NaN, once met, stays.
            worst = each(|lane| {
                if shortfall[lane].is_nan() { f32::NAN } else { math::larger(worst[lane], shortfall[lane]) }
            });
        }
        for class in &mut *classes {
            class.share =
                each(|lane| class.multiplier[lane] + (class.shortfall[lane] - worst[lane]) * block.sharpness);
        }
        let kept = project(classes);

        let (mut minorant, mut distance) = ([0.0; LANES], [0.0; LANES]);
        for Class { shortfall, multiplier, share } in &*classes {
            minorant = each(|lane| {
                minorant[lane] + if share[lane] > 0.0 { share[lane] * shortfall[lane] } else { 0.0 }
            });
            distance = each(|lane| distance[lane] + (share[lane] - multiplier[lane]).powi(2));
        }
        for (lane, row) in (first..labels.len()).take(LANES).enumerate() {
            (terms.value[row], terms.minorant[row], terms.distance[row]) =
                (worst[lane], minorant[lane], distance[lane]);
            let (all, label, mut pushed) = (row * width..(row + 1) * width, labels[row] as usize, 0.0);
            let outputs = terms.duals[all.clone()].iter_mut().zip(&mut terms.slopes[all.clone()]);
            for (index, (class, (dual, slope))) in classes.iter().zip(outputs).enumerate() {
                (*dual, *slope) = (-class.share[lane], class.share[lane]);
                pushed += f32::from(index != label) * class.share[lane];
            }
            terms.slopes[all.start + label] = -pushed;
            if matches!(block.wants, Wants::Curvature | Wants::HessianFactors) {
                let shared = if block.wants == Wants::Curvature { kept[lane].recip() } else { 0.0 };
                let curvature = |dual: f32| if dual > 0.0 { block.sharpness * (1.0 - shared) } else { 0.0 };
                terms.curvature[all]
                    .iter_mut()
                    .zip(&*classes)
                    .for_each(|(to, class)| *to = curvature(class.share[lane]));
            }
        }
    }
}

/// Projects the shares on the simplex, and returns how many are left above zero.
#[inline(always)]
fn project(classes: &mut [Class]) -> Lanes {
    // The top entry is at least 0 and gets at most 1, so none below −1 gets a share.
    let (mut level, mut kept) = ([-1.0; LANES], [0.0; LANES]);
    loop {
        let (mut sum, mut count) = ([-1.0; LANES], [0.0; LANES]);
        for Class { share, .. } in &*classes {
            sum = each(|lane| sum[lane] + if share[lane] > level[lane] { share[lane] } else { 0.0 });
            count = each(|lane| count[lane] + if share[lane] > level[lane] { 1.0 } else { 0.0 });
        }
        level = each(|lane| math::larger(level[lane], sum[lane] / count[lane]));
        if std::mem::replace(&mut kept, count) == count {
            break;
        }
    }
    for class in classes {
        class.share = each(|lane| positive(class.share[lane] - level[lane]));
    }
    kept
}
