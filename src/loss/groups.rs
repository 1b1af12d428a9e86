//! The squared hinge over every pair of rows that relevance implies, without listing the pairs.
//!
//! Row `i` needs only `Σ w`, `Σ w s` and `Σ w s²` over the less relevant rows that score above
//! `s_i − margin`. A sweep in order of score keeps those sums in a Fenwick tree over the levels of
//! relevance, so a group of `n` rows costs `O(n log n)` (Lee and Lin, 2014).

use std::ops::Range;

use candle_core::{DType, Device, Result, Tensor};

use super::curve::positive;
use super::exact::{ExactLoss, Rows, Smoothing, Values, rounding};
use super::margins::Margins;
use super::{Block, RowLoss, Terms};

pub(crate) struct Groups {
    margin: f64,
    /// The first row of each group, and the end.
    starts: Vec<usize>,
    /// Each row's place among its group's distinct relevances, from the lowest.
    levels: Vec<usize>,
    weights: Vec<f64>,
}

impl Groups {
    /// From rows of `(group, relevance, weight)` in which each group is one run.
    pub(crate) fn new(rows: impl Iterator<Item = (u32, f64, f64)>, margin: f64) -> Self {
        let rows: Vec<_> = rows.collect();
        let (mut starts, mut levels) = (vec![0], Vec::with_capacity(rows.len()));
        for group in rows.chunk_by(|a, b| a.0 == b.0) {
            let mut distinct: Vec<f64> = group.iter().map(|row| row.1).collect();
            distinct.sort_by(f64::total_cmp);
            distinct.dedup();
            levels.extend(group.iter().map(|row| distinct.partition_point(|&level| level < row.1)));
            starts.push(levels.len());
        }
        Self { margin, starts, levels, weights: rows.iter().map(|row| row.2).collect() }
    }

    /// The summed weight of all pairs.
    pub(crate) fn total_weight(&self) -> f64 {
        let mut total = 0.0;
        for group in self.starts.windows(2) {
            let mut by_level = vec![0.0; group[1] - group[0]];
            (group[0]..group[1]).for_each(|row| by_level[self.levels[row]] += self.weights[row]);
            by_level.iter().fold(0.0, |below, weight| {
                total += below * weight;
                below + weight
            });
        }
        total
    }

    /// Every pair as `(winner, loser, weight)`, for losses that need them one by one.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (usize, usize, f64)> + '_ {
        self.starts.windows(2).flat_map(move |group| {
            let mut rows: Vec<usize> = (group[0]..group[1]).collect();
            rows.sort_by_key(|&row| self.levels[row]);
            (group[0]..group[1]).flat_map(move |winner| {
                let losers =
                    rows[..rows.partition_point(|&row| self.levels[row] < self.levels[winner])].to_vec();
                losers
                    .into_iter()
                    .map(move |loser| (winner, loser, self.weights[winner] * self.weights[loser]))
            })
        })
    }

    /// The groups that make up `rows`.
    fn within(&self, rows: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let starts = &self.starts[self.starts.partition_point(|&start| start < rows.start)..];
        starts.windows(2).take_while(|group| group[0] < rows.end).map(|group| group[0]..group[1])
    }

    /// Shows `visit` each row's [`Partners`] twice: those that it should beat, and those that should beat
    /// it. Rows are numbered within `rows`, as are their `scores` and the `values` that are summed.
    fn sweep(
        &self,
        rows: &Range<usize>,
        margin: f64,
        [scores, values]: [&[f64]; 2],
        mut visit: impl FnMut(usize, Partners),
    ) {
        let (levels, weights) = (&self.levels[rows.clone()], &self.weights[rows.clone()]);
        let (mut order, mut tree) = (Vec::new(), Vec::new());
        for group in self.within(rows) {
            order.clear();
            order.extend(group.map(|row| (scores[row - rows.start], row - rows.start)));
            order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            let top = order.iter().map(|&(_, row)| levels[row]).max().unwrap_or(0);
            // Sums are taken about the middle row, so that an offset in the scores cancels exactly.
            let (middle_score, middle) = order[order.len() / 2];
            // The second sweep mirrors scores and levels, so that it too looks for less relevant rows.
            for sign in [1.0, -1.0] {
                let level = |row: usize| if sign > 0.0 { levels[row] } else { top - levels[row] };
                let score = |place: usize| sign * (order[place].0 - middle_score);
                let value = |row: usize| sign * (values[row] - values[middle]);
                let mut entered = 0;
                tree.clear();
                tree.resize(top + 1, [0.0; 3]);
                for (place, &(_, row)) in order.iter().enumerate() {
                    while entered < order.len() && score(entered) > score(place) - margin {
                        let other = order[entered].1;
                        let (weight, value, mut node) = (weights[other], value(other), level(other) + 1);
                        while node <= top {
                            let [a, b, c] = tree[node];
                            tree[node] = [a + weight, b + weight * value, c + weight * value * value];
                            node += node.isolate_lowest_one();
                        }
                        entered += 1;
                    }
                    let (mut sums, mut node) = ([0.0; 3], level(row));
                    while node > 0 {
                        sums = std::array::from_fn(|power| sums[power] + weights[row] * tree[node][power]);
                        node &= node - 1;
                    }
                    visit(row, Partners { sign, own: value(row), sums });
                }
                order.reverse();
            }
        }
    }

    /// The sum over all pairs, and its slope in each of the `scores`.
    pub(super) fn sum_and_slopes(&self, scores: &[f64]) -> (f64, Vec<f64>) {
        let (mut sum, mut slopes) = (0.0, vec![0.0; scores.len()]);
        self.sweep(&(0..scores.len()), self.margin, [scores; 2], |row, partners| {
            sum += partners.loss(self.margin);
            slopes[row] += partners.slope(self.margin);
        });
        (sum, slopes)
    }

    /// Roundings between the scores and any sum over the pairs of `rows`.
    fn rounding(&self, rows: &Range<usize>) -> f64 {
        rounding(self.within(rows).map(|group| group.len()).max().unwrap_or(0) + 100)
    }
}

/// The rows on one side of a row whose pairs with it fall short of the margin.
struct Partners {
    /// +1 if the row should beat them, and −1 if they should beat it. Values are multiplied by it.
    sign: f64,
    /// The row's own value.
    own: f64,
    /// `Σ w`, `Σ w v` and `Σ w v²`, for the pairs' weights `w` and the partners' values `v`.
    sums: [f64; 3],
}

impl Partners {
    /// `Σ w h`, for the shortfalls `h = margin − own + v`.
    fn shortfall(&self, margin: f64) -> f64 {
        self.sums[1] - (self.own - margin) * self.sums[0]
    }

    /// `Σ w h²`, counted only at the winner.
    fn loss(&self, margin: f64) -> f64 {
        let ([weight, linear, square], floor) = (self.sums, self.own - margin);
        if self.sign > 0.0 { positive(square - 2.0 * floor * linear + floor * floor * weight) } else { 0.0 }
    }

    fn slope(&self, margin: f64) -> f64 {
        -2.0 * self.sign * self.shortfall(margin)
    }

    /// At least `Σ w (|v| + |own| + margin)²`, which bounds what cancels in the sums above.
    fn size(&self, margin: f64) -> f64 {
        2.0 * (self.sums[2] + (self.own.abs() + margin).powi(2) * self.sums[0])
    }
}

/// The pairs are too many for a dual variable each. The duals, and the curvature, are instead the scores
/// `u` at which they were taken, and stand for `a = −2 max(0, margin − u_i + u_j)` for every pair.
impl ExactLoss for &Groups {
    fn duals_before(&self, row: usize) -> usize {
        row
    }

    fn derive(
        &self,
        rows: &Rows,
        scores: &[f64],
        _: Smoothing,
        duals: &mut [f64],
        curvature: &mut [f64],
    ) -> Values {
        duals.copy_from_slice(scores);
        curvature.copy_from_slice(scores);
        let mut loss = 0.0;
        self.sweep(&rows.range, self.margin, [scores; 2], |_, partners| loss += partners.loss(self.margin));
        Values { loss, ..Values::default() }
    }

    fn slopes(&self, rows: &Rows, duals: &[f64], slopes: &mut [f64]) -> f64 {
        slopes.fill(0.0);
        let mut size = 0.0;
        self.sweep(&rows.range, self.margin, [duals; 2], |row, partners| {
            slopes[row] += partners.slope(self.margin);
            size += 2.0 * (partners.sums[0] * partners.size(self.margin)).sqrt();
        });
        self.rounding(&rows.range) * size
    }

    fn hessian_times(&self, rows: &Rows, curvature: &[f64], direction: &[f64], product: &mut [f64]) {
        product.fill(0.0);
        let add = |row: usize, partners: Partners| product[row] += partners.slope(0.0);
        self.sweep(&rows.range, self.margin, [curvature, direction], add);
    }

    fn hessian_diagonal(&self, rows: &Rows, curvature: &[f64], diagonal: &mut [f64]) {
        diagonal.fill(0.0);
        let add = |row: usize, partners: Partners| diagonal[row] += 2.0 * partners.sums[0];
        self.sweep(&rows.range, self.margin, [curvature; 2], add);
    }

    fn value_and_bound(&self, rows: &Rows, scores: &[f64], errors: &[f64]) -> [f64; 2] {
        let (mut value, mut total) = (0.0, 0.0);
        self.sweep(&rows.range, self.margin, [scores; 2], |_, partners| value += partners.loss(self.margin));
        for group in self.within(&rows.range) {
            let places = group.start - rows.range.start..group.end - rows.range.start;
            let error = |place: usize| errors[place] + rounding(4) * (scores[place].abs() + self.margin);
            // A wider margin raises the loss by as much as the errors of two scores could.
            let margin = self.margin + 2.0 * places.clone().map(error).fold(0.0, f64::max);
            let rounding = self.rounding(&group);
            let add =
                |_, partners: Partners| total += partners.loss(margin) + rounding * partners.size(margin);
            self.sweep(&group, margin, [&scores[places]; 2], add);
        }
        [value, total * (1.0 + rounding(2 * scores.len()))]
    }

    /// `Σ w (a · margin + a² / 4)`.
    fn conjugate_at_most(&self, rows: &Rows, duals: &[f64]) -> f64 {
        let (mut sum, mut size) = (0.0, 0.0);
        self.sweep(&rows.range, self.margin, [duals; 2], |_, partners| {
            // Each pair's shortfall is met from both ends.
            sum += partners.loss(self.margin) - self.margin * partners.shortfall(self.margin);
            size += 2.0 * partners.size(self.margin);
        });
        sum + (self.rounding(&rows.range) + rounding(2 * duals.len())) * size
    }

    fn restrict(&self, _: &Rows, duals: &mut [f64]) {
        duals.iter_mut().filter(|dual| !dual.is_finite()).for_each(|dual| *dual = 0.0);
    }

    fn margins(&self) -> Option<&dyn Margins> {
        None
    }
}

impl RowLoss for Groups {
    fn width(&self) -> usize {
        1
    }

    fn has_hessian_factors(&self) -> bool {
        false
    }

    fn boundary(&self, row: usize) -> usize {
        self.starts[self.starts.partition_point(|&start| start < row)]
    }

    fn exact(&self) -> Box<dyn ExactLoss + '_> {
        Box::new(self)
    }

    fn kernel(&self, block: &Block, terms: &mut Terms) {
        let Terms { value, slopes, curvature, .. } = terms;
        [&mut *value, slopes, curvature].into_iter().for_each(|term| term.fill(0.0));
        let scores: Vec<f64> = block.scores.iter().map(|&score| score.into()).collect();
        self.sweep(&block.rows, self.margin, [&scores; 2], |row, partners| {
            value[row] += partners.loss(self.margin) as f32;
            slopes[row] += partners.slope(self.margin) as f32;
            curvature[row] += 2.0 * partners.sums[0] as f32;
        });
    }

    /// The first row.
    fn targets(&self, rows: Range<usize>, _: &Device) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::new(rows.start as u32, &Device::Cpu)?])
    }

    /// A sweep is no tensor operation, so this is the kernel's tangent: its sum has the loss's value
    /// and gradient.
    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor> {
        let (first, scores) = (targets[0].to_scalar::<u32>()? as usize, scores.squeeze(1)?);
        let (held, mut terms) = (scores.to_dtype(DType::F32)?.to_vec1()?, Terms::default());
        terms.fill(
            self,
            &Block {
                rows: first..first + held.len(),
                scores: &held,
                multipliers: &[],
                sharpness: 1.0,
                wants: super::Wants::Nothing,
            },
        );
        let tensor = |values| Tensor::from_vec(values, held.len(), scores.device())?.to_dtype(scores.dtype());
        tensor(terms.value)? + (tensor(terms.slopes)? * (&scores - scores.detach())?)?
    }
}
