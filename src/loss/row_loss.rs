//! What a pass over the rows asks of a loss, in `f32` and on tensors.
//!
//! A loss with kinks is a maximum of linear functions of the scores, `max_a ⟨a, m(s)⟩`. Training
//! replaces it by the smooth `max_a ⟨a, m(s)⟩ − (μ/2)‖a − a₀‖²` and now and then moves the centre `a₀`
//! to the maximiser: the proximal point method on the dual (Rockafellar, 1976), also known as the
//! augmented Lagrangian method, with `a₀` its multipliers. It reaches the exact optimum without `μ`
//! going to zero. The linear function `⟨a, m(s)⟩` lies below the loss everywhere: it is the *minorant*.

use std::ops::Range;

use candle_core::{Device, Result, Tensor};

use super::exact::ExactLoss;

/// About the scores in a block whose terms stay in cache.
pub(crate) const CACHED_SCORES: usize = 2048;

/// A loss together with the targets of some rows.
pub(crate) trait RowLoss: Send + Sync {
    /// The scores in a row.
    fn width(&self) -> usize;

    /// Whether it has kinks, which training smooths.
    fn is_kinked(&self) -> bool {
        false
    }

    /// The dual values that belong to the rows before `row`. A smooth loss has none.
    fn duals_before(&self, _row: usize) -> usize {
        0
    }

    /// Whether it sees only differences between a row's scores, so that the row's slopes sum to zero.
    fn compares_outputs(&self) -> bool {
        false
    }

    /// Whether it is a sum of terms that each see one output.
    fn is_separable(&self) -> bool {
        false
    }

    /// Whether it is a quadratic with the same Hessian in every output.
    fn is_least_squares(&self) -> bool {
        false
    }

    /// For a separable loss: the loss of some scores alone, given their places among all, one to a row.
    fn of_scores(&self, _places: &[usize]) -> Option<Box<dyn RowLoss>> {
        None
    }

    /// The same loss in `f64`.
    fn exact(&self) -> Box<dyn ExactLoss + '_>;

    /// Its step for dual coordinate descent, if it has one.
    fn proximal(&self) -> Option<&dyn super::proximal::Proximal> {
        None
    }

    /// Whether its Hessian has the form of [`Wants::HessianFactors`].
    fn has_hessian_factors(&self) -> bool {
        true
    }

    /// The first row from `row` on at which a block may start. Ranking keeps groups together.
    fn boundary(&self, row: usize) -> usize {
        row
    }

    /// Fills `terms`, whose buffers are sized for the block.
    fn kernel(&self, block: &Block, terms: &mut Terms);

    /// The targets of some rows, in the form that `formula` takes.
    fn targets(&self, rows: Range<usize>, device: &Device) -> Result<Vec<Tensor>>;

    /// Each row's loss, `[rows]`, from `scores` [rows, width].
    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor>;

    /// For a loss with kinks: the linear function below it at the smoothed maximiser, given the flat
    /// `multipliers` and `μ`.
    fn smoothed(
        &self,
        _scores: &Tensor,
        _targets: &[Tensor],
        _centres: &Tensor,
        _mu: f64,
    ) -> Result<Smoothed> {
        candle_core::bail!("a smooth loss has no dual values")
    }
}

pub(crate) struct Smoothed {
    /// `[rows]`, differentiable.
    pub(crate) minorant: Tensor,
    /// `‖a − a₀‖²`, `[rows]`.
    pub(crate) distance: Tensor,
    /// The maximiser `a`, flat.
    pub(crate) duals: Tensor,
}

/// Consecutive rows and their scores.
pub(crate) struct Block<'a> {
    pub(crate) rows: Range<usize>,
    /// [rows, width].
    pub(crate) scores: &'a [f32],
    /// The multipliers `a₀` of these rows' dual values.
    pub(crate) multipliers: &'a [f32],
    /// `1 / μ`.
    pub(crate) sharpness: f32,
    pub(crate) wants: Wants,
}

/// The terms that a kernel must fill beside values and slopes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wants {
    Nothing,
    /// With kinks: minorants, distances and duals.
    Bounds,
    Curvature,
    /// In place of the curvature, the `u` of a row's Hessian. That is `diag(u)`, less `u uᵀ / Σ u` if
    /// the loss compares outputs.
    HessianFactors,
}

impl Block<'_> {
    /// A sharpness at which no smoothing is left, and slopes are plain subgradients.
    pub(crate) const SHARP: f32 = 1e30;
}

/// A kernel's results for one block. It is reused from block to block.
#[derive(Default)]
pub(crate) struct Terms {
    /// Each row's loss.
    pub(crate) value: Vec<f32>,
    /// With kinks: each row's linear function below the loss.
    pub(crate) minorant: Vec<f32>,
    /// With kinks: each row's `‖a − a₀‖²`.
    pub(crate) distance: Vec<f32>,
    /// With kinks: the maximiser `a`.
    pub(crate) duals: Vec<f32>,
    /// First derivatives, [rows, width].
    pub(crate) slopes: Vec<f32>,
    /// The diagonal of the second derivatives, [rows, width].
    pub(crate) curvature: Vec<f32>,
    pub(super) points: super::curve::Points,
}

impl Terms {
    pub(crate) fn fill(&mut self, loss: &dyn RowLoss, block: &Block) {
        for per_row in [&mut self.value, &mut self.minorant, &mut self.distance] {
            per_row.resize(block.rows.len(), 0.0);
        }
        self.slopes.resize(block.scores.len(), 0.0);
        self.curvature.resize(block.scores.len(), 0.0);
        self.duals.resize(block.multipliers.len(), 0.0);
        loss.kernel(block, self);
    }
}

impl dyn RowLoss + '_ {
    /// Cuts `rows` into blocks of about `size` rows.
    pub(crate) fn blocks(&self, rows: Range<usize>, size: usize) -> Vec<Range<usize>> {
        let (mut blocks, mut start) = (Vec::new(), rows.start);
        while start < rows.end {
            let end = self.boundary(rows.end.min(start + size));
            blocks.push(start..end);
            start = end;
        }
        blocks
    }

    /// Cuts `rows` into blocks whose terms stay in cache.
    pub(crate) fn cached_blocks(&self, rows: Range<usize>) -> Vec<Range<usize>> {
        self.blocks(rows, CACHED_SCORES.div_ceil(self.width()))
    }

    /// The loss of each of `rows`, given their scores.
    pub(crate) fn values(&self, rows: Range<usize>, scores: &[f32]) -> Vec<f32> {
        let (mut values, mut terms, first) = (Vec::new(), Terms::default(), rows.start);
        for rows in self.cached_blocks(rows) {
            let scores = &scores[self.scores_of(&(rows.start - first..rows.end - first))];
            let multipliers = &vec![0.0; self.duals_of(&rows).len()];
            terms.fill(
                self,
                &Block { rows, scores, multipliers, sharpness: Block::SHARP, wants: Wants::Nothing },
            );
            values.extend(&terms.value);
        }
        values
    }

    /// Where the scores of `rows` lie among all scores.
    pub(crate) fn scores_of(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start * self.width()..rows.end * self.width()
    }

    /// Where the dual values of `rows` lie among all dual values.
    pub(crate) fn duals_of(&self, rows: &Range<usize>) -> Range<usize> {
        self.duals_before(rows.start)..self.duals_before(rows.end)
    }
}
