//! The duality gap's one pass over the rows, in `f64`: the loss of a saved model, the linear function that
//! some duals put below the loss, and the sizes that bound the rounding of both.

use std::ops::Range;

use rayon::prelude::*;

use super::{Datafit, Problem, Saved, Segment};
use crate::Matrix;
use crate::loss::CACHED_SCORES;
use crate::loss::exact::rounding;
use crate::matrix::PreciseRows;
use crate::simd::math::reduce;
use crate::simd::vector::{dot, short_dot, update, zipped};
use crate::simd::{Doubles, vectorize};
use crate::system::pages::zeros;

/// The mean square of a scaled column from which the rounding of a plain sum over the rows can show in the gap,
/// as it does for Unix times. Such columns are few, and each costs about as much as a hundred others.
const HUGE_SPREAD: f64 = 1e10;
const MOST_HUGE_COLUMNS: usize = 16;

/// A saved model as `s = W (x − centre) + b`, for centred targets.
pub(super) struct Model<'a> {
    features: &'a Matrix,
    centre: Vec<f64>,
    pub(super) weights: Vec<f64>,
    /// Each column's largest weight, in size.
    largest_weights: Vec<f64>,
    pub(super) bias: Vec<f64>,
    pub(super) bias_error: f64,
    /// The columns in the largest units, whose part of `v` is summed with compensation.
    pub(super) huge_columns: Vec<usize>,
}

impl<'a> Model<'a> {
    pub(super) fn new(problem: &'a Problem, saved: &Saved) -> Self {
        let (columns, zeros) = (&*problem.columns, vec![0.0; problem.columns.count()]);
        let (features, centre) = match &columns.unwhitened {
            Some((kernel_values, _)) => (kernel_values, zeros.clone()),
            None => (&columns.features, columns.shift.clone()),
        };
        let weights = columns.without_empty_columns(&saved.weights);
        let offset =
            saved.offset.as_ref().map_or(zeros.clone(), |offset| columns.without_empty_columns(offset));
        let moved = zipped(&centre, &offset, |centre, offset| centre - offset);
        let (mut largest_weights, mut bias, mut bias_error) = (zeros, Vec::new(), 0f64);
        for (output, row) in weights.chunks_exact(centre.len()).enumerate() {
            largest_weights.iter_mut().zip(row).for_each(|(most, weight)| *most = weight.abs().max(*most));
            let own = f64::from(saved.bias[output]) - problem.datafit.target_centre[output];
            let size =
                own.abs() + row.iter().zip(&moved).map(|(weight, moved)| (weight * moved).abs()).sum::<f64>();
            bias.push(own + dot(row, &moved));
            bias_error = bias_error.max(rounding(row.len() + 3) * size);
        }
        let spread = columns.spread(false);
        let mut huge_columns: Vec<usize> =
            (0..spread.len()).filter(|&column| spread[column] > HUGE_SPREAD).collect();
        huge_columns.sort_by(|&a, &b| spread[b].total_cmp(&spread[a]));
        huge_columns.truncate(MOST_HUGE_COLUMNS);
        Self { features, centre, weights, largest_weights, bias, bias_error, huge_columns }
    }
}

/// Sums over rows, before the division by `N`. A `size` is the sum of the sizes of the terms.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Totals {
    pub(super) rows: f64,
    pub(super) terms: f64,
    pub(super) tasks: f64,
    /// `L(s)` as computed, and at least its true value.
    pub(super) value: f64,
    pub(super) loss: f64,
    pub(super) loss_size: f64,
    /// At least `L*(a)`.
    pub(super) conjugate: f64,
    pub(super) conjugate_size: f64,
    /// `⟨α, s⟩`, and what the errors in `s` could make of it.
    pub(super) line: f64,
    pub(super) line_size: f64,
    pub(super) line_error: f64,
    pub(super) slope_size: f64,
    pub(super) slope_error: f64,
    /// At least `max |s|`: maxima are added up, like everything else.
    pub(super) largest_score: f64,
}

impl Totals {
    fn numbers(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(std::slice::from_mut(self))
    }

    #[inline(always)]
    fn add_line(&mut self, slopes: &[f64], scores: &[f64], errors: &[f64]) {
        let sizes = |values: &[f64]| values.iter().map(|value| value.abs()).collect::<Vec<_>>();
        let (slope_sizes, score_sizes) = (sizes(slopes), sizes(scores));
        self.line += short_dot(slopes, scores);
        self.line_size += short_dot(&slope_sizes, &score_sizes);
        self.line_error += short_dot(&slope_sizes, errors);
        // Numbers that are not negative are in the order of their bits.
        let bits = score_sizes.iter().zip(errors).map(|(size, error)| (size + error).to_bits());
        self.largest_score = f64::from_bits(bits.fold(self.largest_score.to_bits(), u64::max));
    }
}

pub(super) struct Sums {
    pub(super) totals: Totals,
    /// `r`.
    pub(super) imbalance: Vec<f64>,
    /// `v`, [outputs, columns].
    pub(super) gradient: Vec<f64>,
    /// Each column's `max_i |x_ij|`, and its `Σ_i ‖α_i‖₁ |x_ij|`.
    pub(super) largest: Vec<f64>,
    pub(super) weighted: Vec<f64>,
}

impl Sums {
    /// Over the rows of all processes. Writes this one's `scores`.
    pub(super) fn new(problem: &Problem, model: &Model, duals: &[f64], mut scores: &mut [f32]) -> Self {
        let (datafit, columns) = (&problem.datafit, model.centre.len());
        let (imbalance, gradient) = (zeros(datafit.outputs), zeros(datafit.outputs * columns));
        let mut sums = Self {
            totals: Totals::default(),
            imbalance,
            gradient,
            largest: zeros(columns),
            weighted: zeros(columns),
        };
        // A few tasks at a time, so that many segments do not all hold their sums at once.
        for tasks in datafit
            .tasks(4 * model.features.row_work(datafit.loss.width()))
            .chunks(4 * rayon::current_num_threads())
        {
            let own = tasks.iter().filter_map(|(segment, rows)| {
                Some((
                    &datafit.segments[*segment],
                    rows,
                    scores.split_off_mut(..datafit.loss.scores_of(rows).len())?,
                ))
            });
            let part = |(segment, rows, scores): (_, &Range<usize>, _)| {
                (segment, Self::of_rows(datafit, segment, rows.clone(), model, duals, scores))
            };
            for (segment, mut part) in own.collect::<Vec<_>>().into_par_iter().map(part).collect::<Vec<_>>() {
                update(sums.totals.numbers(), part.totals.numbers(), |sum, part| sum + part);
                segment.add_to(&mut sums.imbalance, &part.imbalance);
                segment.add_to(&mut sums.gradient, &part.gradient);
                update(&mut sums.weighted, &part.weighted, |sum, part| sum + part);
                update(&mut sums.largest, &part.largest, f64::max);
            }
        }
        let Self { totals, imbalance, gradient, largest, weighted } = &mut sums;
        [totals.numbers(), imbalance, gradient, largest, weighted]
            .into_iter()
            .for_each(|sums| problem.cluster.sum(sums));
        if datafit.adds_origin {
            sums.add_origin(model, datafit.normaliser);
        }
        sums
    }

    /// One thread's part, for the outputs of one segment.
    fn of_rows(
        datafit: &Datafit,
        segment: &Segment,
        rows: Range<usize>,
        model: &Model,
        duals: &[f64],
        kept: &mut [f32],
    ) -> Self {
        let (loss, exact, matrix) = (&*datafit.loss, datafit.loss.exact(), model.features);
        let (width, columns, (panels, capacity)) = (loss.width(), matrix.columns(), matrix.panels());
        let (weights, bias) =
            (matrix.arranged(&segment.pick(&model.weights, columns)), segment.pick(&model.bias, 1));
        let (largest_weights, largest_bias) =
            (Doubles::new(&model.largest_weights, columns), largest_size(&bias));
        let (mut gradient, mut sizes) = (matrix.arranged_zeros(width), Doubles::zeros(2, columns));
        let (mut features, mut imbalance) =
            (PreciseRows::new(matrix, &model.centre), vec![CompensatedSum::default(); width]);
        let (mut compensated, ones) =
            (vec![CompensatedSum::default(); model.huge_columns.len() * width], vec![1.0; columns]);
        let mut totals =
            Totals { rows: rows.len() as f64, terms: kept.len() as f64, tasks: 1.0, ..Totals::default() };

        for block in loss.blocks(rows.clone(), capacity * CACHED_SCORES.div_ceil(width * capacity)) {
            let (duals, own) = (&duals[exact.duals_of(&block)], datafit.rows(block.clone()));
            let (mut scores, mut slopes) = (bias.repeat(block.len()), vec![0.0; block.len() * width]);
            totals.slope_error += exact.slopes(&own, duals, &mut slopes);
            let slope_sizes: Vec<f64> =
                slopes.chunks_exact(width).map(|row| reduce(row, 0.0, f64::abs, |a, b| a + b)).collect();
            let mut score_sizes = vec![largest_bias; block.len()];
            for piece in
                (0..block.len()).step_by(capacity).map(|first| first..block.len().min(first + capacity))
            {
                for columns in &panels {
                    features.load(block.start + piece.start..block.start + piece.end, columns.clone());
                    features.measure(
                        &slope_sizes[piece.clone()],
                        &largest_weights,
                        &mut sizes,
                        &mut score_sizes[piece.clone()],
                    );
                    features.add_scores(&weights, &mut scores[loss.scores_of(&piece)]);
                    features.add_sums(&slopes[loss.scores_of(&piece)], &mut gradient);
                }
            }
            for (&column, sums) in model.huge_columns.iter().zip(compensated.chunks_exact_mut(width)) {
                for (row, slopes) in block.clone().zip(slopes.chunks_exact(width)) {
                    let mut feature = [0.0];
                    matrix.read_scaled(row, column, [&model.centre, &ones], &mut feature);
                    sums.iter_mut().zip(slopes).for_each(|(sum, slope)| sum.add(slope * feature[0]));
                }
            }
            let mut errors: Vec<f64> =
                score_sizes.iter().map(|size| rounding(columns + 3) * size + model.bias_error).collect();
            if width > 1 {
                let by_row = std::mem::replace(&mut errors, vec![0.0; scores.len()]);
                errors.chunks_exact_mut(width).zip(by_row).for_each(|(row, error)| row.fill(error));
            }

            let [value, bound] = exact.value_and_bound(&own, &scores, &errors);
            let conjugate = exact.conjugate_at_most(&own, duals);
            totals.value += value;
            totals.loss += bound;
            totals.loss_size += bound;
            totals.conjugate += conjugate;
            totals.conjugate_size += conjugate.abs();
            totals.slope_size += slope_sizes.iter().sum::<f64>();
            vectorize(
                #[inline(always)]
                || {
                    totals.add_line(&slopes, &scores, &errors);
                    for row in slopes.chunks_exact(width) {
                        imbalance.iter_mut().zip(row).for_each(|(sum, &slope)| sum.add(slope));
                    }
                    let kept = &mut kept[(block.start - rows.start) * width..];
                    kept.iter_mut().zip(&scores).for_each(|(kept, &score)| *kept = score as f32);
                },
            );
        }
        let mut gradient = matrix.unarranged(&gradient);
        for (&column, sums) in model.huge_columns.iter().zip(compensated.chunks_exact(width)) {
            gradient
                .iter_mut()
                .skip(column)
                .step_by(columns)
                .zip(sums)
                .for_each(|(to, sum)| *to = sum.total());
        }
        Self {
            totals,
            imbalance: imbalance.iter().map(CompensatedSum::total).collect(),
            gradient,
            largest: sizes.row(0).to_vec(),
            weighted: sizes.row(1).to_vec(),
        }
    }

    /// The origin is one more row, whose loss is its score, `weight` times over.
    fn add_origin(&mut self, model: &Model, weight: f64) {
        let size = model.bias[0].abs()
            + model.centre.iter().zip(&model.largest_weights).map(|(c, w)| c.abs() * w).sum::<f64>();
        let score = model.bias[0] - dot(&model.weights, &model.centre);
        let error = rounding(model.centre.len() + 3) * size + model.bias_error;
        let totals = &mut self.totals;
        totals.value += weight * score;
        totals.loss += weight * (score + error);
        totals.loss_size += weight * size;
        totals.line += weight * score;
        totals.line_size += weight * size;
        totals.line_error += weight * error;
        totals.slope_size += weight;
        self.imbalance[0] += weight;
        for (column, centre) in model.centre.iter().enumerate() {
            self.gradient[column] -= weight * centre;
            self.weighted[column] += weight * centre.abs();
        }
    }
}

pub(super) fn largest_size(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}

/// Knuth's two-sum keeps what each addition loses, so that the total has about one rounding.
#[derive(Clone, Default)]
struct CompensatedSum {
    rounded: f64,
    lost: f64,
}

impl CompensatedSum {
    fn total(&self) -> f64 {
        self.rounded + self.lost
    }

    #[inline(always)]
    fn add(&mut self, term: f64) {
        let (before, after) = (self.rounded, self.rounded + term);
        self.lost += (before - (after - (after - before))) + (term - (after - before));
        self.rounded = after;
    }
}
