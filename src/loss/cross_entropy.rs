//! Cross-entropy against any target distribution: `−Σ_c q_c log p_c`, with `p = softmax(s)`.
//!
//! The target `t` is a row of probabilities, or is 1 at the label. With class weights `w` and smoothing `ε`
//! over `k` classes (Szegedy et al., 2016), `q_c = w_c ((1 − ε) t_c + ε / k)`. The slopes are `p Σ q − q`.

use std::ops::Range;

use candle_core::{Result, Tensor, bail};

use super::apply::{as_rows, rows_and_width};
use super::fused::{Evaluation, Kernel, row_by_row, runs_kernel};
use super::labels::{ClassLabels, is_label, zero_padding};
use super::options::Extra;
use super::weighting::Weighting;
use super::{Labels, Options, RowLoss, Softmax};
use crate::simd::{math, vectorize};
use crate::tensors::Elements;

/// `log Σ_c exp(s_c) − s_y`, for `scores` [..., classes] and `labels` `[...]` of any integer type. Float
/// `labels` of the scores' shape are soft targets: a probability for each class.
///
/// It is PyTorch's `cross_entropy`, with the classes last. It is finite for any finite scores, and a score of
/// −∞ rules a class out. It has no margin.
pub fn cross_entropy(scores: &Tensor, labels: &Tensor, options: &Options) -> Result<Tensor> {
    let (shape, classes) = rows_and_width(scores)?;
    let mut weighting = Weighting::new(scores, shape, options)?;
    let loss = CrossEntropy::new(labels, (shape, classes), scores, options, &mut weighting)?;
    if runs_kernel(scores, options) && !labels.track_op() {
        return row_by_row(&[scores], weighting, loss.kernel()?);
    }
    weighting.reduce(&loss.formula(&as_rows(scores, classes)?, 0..weighting.rows())?)
}

/// The loss with its targets.
#[derive(Clone)]
pub(super) struct CrossEntropy {
    targets: Targets,
    classes: usize,
    smoothing: f64,
    class_weights: Option<Tensor>,
}

#[derive(Clone)]
enum Targets {
    Labels(ClassLabels),
    /// [rows, classes].
    Soft(Tensor),
}

impl CrossEntropy {
    /// For rows of this `shape`, whose numbers are `like` those given. It sets the rows' `weighting`.
    pub(super) fn new(
        labels: &Tensor,
        (shape, classes): (&[usize], usize),
        like: &Tensor,
        options: &Options,
        weighting: &mut Weighting,
    ) -> Result<Self> {
        options.check(&[Extra::Smoothing, Extra::ClassWeights])?;
        let (class_weights, soft_shape) =
            (options.weights_of_classes(classes, like)?, [shape, &[classes]].concat());
        let targets = if labels.dtype().is_int() {
            let labels = ClassLabels::read(labels, (shape, classes), options, weighting)?;
            class_weights.iter().try_for_each(|weights| weighting.count(&labels.weights(weights)?))?;
            Targets::Labels(labels)
        } else if labels.dims() == soft_shape {
            Targets::Soft(labels.to_dtype(weighting.working)?.reshape(((), classes))?)
        } else {
            bail!(
                "labels must be integers of the shape {shape:?} or probabilities of the shape {soft_shape:?}, not {:?} {:?}",
                labels.dtype(),
                labels.dims()
            )
        };
        Ok(Self { targets, classes, smoothing: options.label_smoothing, class_weights })
    }

    /// The labels, if `q` is 1 at the label and 0 elsewhere. That is the loss which training uses.
    fn plain_labels(&self) -> Option<&ClassLabels> {
        match &self.targets {
            Targets::Labels(labels) if self.smoothing == 0.0 && self.class_weights.is_none() => Some(labels),
            _ => None,
        }
    }

    /// The losses of some `rows`, from their `scores` [rows, classes].
    pub(super) fn formula(&self, scores: &Tensor, rows: Range<usize>) -> Result<Tensor> {
        let own = |all: &Tensor| all.narrow(0, rows.start, rows.len());
        let (scores, targets) = match &self.targets {
            Targets::Soft(targets) => (scores.clone(), own(targets)?),
            Targets::Labels(ClassLabels { classes, kept }) => {
                let scores = zero_padding(scores, kept.as_ref().map(own).transpose()?.as_ref())?;
                if self.plain_labels().is_some() {
                    let softmax = Softmax(Labels { labels: Vec::new(), classes: self.classes });
                    return softmax.formula(&scores, &[own(classes)?]);
                }
                let targets = is_label(&scores, &own(classes)?)?.to_dtype(scores.dtype())?;
                (scores, targets)
            }
        };
        let smooth = targets.affine(1.0 - self.smoothing, self.smoothing / self.classes as f64)?;
        let weigh = |weights| smooth.broadcast_mul(weights);
        soft_formula(&scores, &self.class_weights.as_ref().map_or(Ok(smooth.clone()), weigh)?)
    }

    pub(super) fn kernel(self) -> Result<impl Kernel> {
        let plain =
            self.plain_labels().map(|labels| labels.to_labels(self.classes)).transpose()?.map(Softmax);
        let weights = self.class_weights.as_ref().map(Tensor::to_vec1::<f32>).transpose()?;
        let weights = weights.unwrap_or_else(|| vec![1.0; if plain.is_some() { 0 } else { self.classes }]);
        Ok(move |rows: Range<usize>, [scores, ..]: [&[f32]; 3], evaluation: &mut Evaluation| {
            if let Some(softmax) = &plain {
                evaluation.fill(softmax, rows, scores);
                return Ok(());
            }
            let Evaluation { values, slopes: [slopes, ..], scratch: [targets, _], .. } = evaluation;
            targets.resize(scores.len(), 0.0);
            self.write_targets(rows, &weights, targets)?;
            soft_kernel(scores, targets, values, slopes);
            Ok(())
        })
    }

    /// Writes `q` for some rows.
    fn write_targets(&self, rows: Range<usize>, weights: &[f32], places: &mut [f32]) -> Result<()> {
        let (own, even) = (1.0 - self.smoothing as f32, (self.smoothing / self.classes as f64) as f32);
        let lines = places.chunks_exact_mut(self.classes);
        match &self.targets {
            Targets::Labels(labels) => {
                for (line, &label) in lines.zip(&Elements::of(&labels.classes)?.get::<u32>()?[rows]) {
                    math::map(weights, line, |weight| weight * even);
                    line[label as usize] += weights[label as usize] * own;
                }
            }
            Targets::Soft(targets) => {
                let all = Elements::of(targets)?;
                for (line, targets) in
                    lines.zip(all.get::<f32>()?.chunks_exact(self.classes).skip(rows.start))
                {
                    let pairs = targets.iter().zip(weights);
                    line.iter_mut()
                        .zip(pairs)
                        .for_each(|(to, (target, weight))| *to = weight * (own * target + even));
                }
            }
        }
        Ok(())
    }
}

/// `−Σ q log softmax(s)` of each row.
pub(super) fn soft_formula(scores: &Tensor, targets: &Tensor) -> Result<Tensor> {
    let lowered = scores.broadcast_sub(&scores.detach().max_keepdim(1)?)?;
    let logs = lowered.broadcast_sub(&lowered.exp()?.sum_keepdim(1)?.log()?)?;
    // A class that is ruled out costs nothing if it has no share of the target.
    let is_absent = (logs.detach().eq(f64::NEG_INFINITY)? * targets.detach().eq(0.0)?)?;
    (is_absent.where_cond(&logs.zeros_like()?, &logs)? * targets)?.sum(1)?.neg()
}

/// The same with its slopes.
pub(super) fn soft_kernel(scores: &[f32], targets: &[f32], values: &mut [f32], slopes: &mut [f32]) {
    let classes = scores.len() / values.len();
    vectorize(
        #[inline(always)]
        || {
            let rows = slopes.chunks_exact_mut(classes).zip(targets.chunks_exact(classes)).zip(&mut *values);
            for (((lowered, targets), value), scores) in rows.zip(scores.chunks_exact(classes)) {
                let top = math::max(scores);
                math::map(scores, lowered, |score| score - top);
                *value =
                    math::sum_pairs(lowered, targets, |lowered, q| if q == 0.0 { 0.0 } else { -q * lowered });
            }
            slopes.iter_mut().for_each(|lowered| *lowered = math::exp(*lowered));
            for ((odds, targets), value) in
                slopes.chunks_exact_mut(classes).zip(targets.chunks_exact(classes)).zip(values)
            {
                let (total, mass) = (math::sum(odds), math::sum(targets));
                *value += mass * math::ln_1p(total - 1.0);
                let factor = mass / total;
                odds.iter_mut().zip(targets).for_each(|(odds, q)| *odds = *odds * factor - q);
            }
        },
    );
}
