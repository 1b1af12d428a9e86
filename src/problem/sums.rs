//! The duality gap's one pass over the rows, in `f64`: the loss of a saved model, the linear function that
//! some duals put below the loss, and the sizes that bound the rounding of both.

use std::ops::Range;

use rayon::prelude::*;

use super::model::Model;
use super::sparse_products::SparseProducts;
use super::totals::{CompensatedSum, RowBlock, Totals, add_up};
use super::{Datafit, Problem, Segment};
use crate::loss::CACHED_SCORES;
use crate::loss::exact::rounding;
use crate::matrix::PreciseRows;
use crate::simd::Doubles;
use crate::simd::vector::{dot, update};
use crate::system::pages::zeros;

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
    pub(super) fn new(problem: &Problem, model: &Model, duals: &[f64], scores: &mut [f32]) -> Self {
        let (datafit, features) = (&problem.datafit, model.features);
        let is_plain = features.unit() == 1.0
            && model.huge_columns.is_empty()
            && model.centre.iter().all(|&centre| centre == 0.0);
        let mut sums = if features.is_sparse() && is_plain && datafit.segments.len() == 1 {
            Self::of_sparse_rows(datafit, model, duals, scores)
        } else {
            Self::of_panels(datafit, model, duals, scores)
        };
        let Self { totals, imbalance, gradient, largest, weighted } = &mut sums;
        [totals.numbers(), imbalance, gradient, largest, weighted]
            .into_iter()
            .for_each(|sums| problem.cluster.sum(sums));
        if datafit.adds_origin {
            sums.add_origin(model, datafit.normaliser);
        }
        sums
    }

    /// All the scores, then the losses, then all of `v`. Each row's slopes take the place of its scores.
    fn of_sparse_rows(datafit: &Datafit, model: &Model, duals: &[f64], mut kept: &mut [f32]) -> Self {
        let (loss, mut products) = (&*datafit.loss, SparseProducts::new(model.features, datafit.outputs));
        let (mut numbers, mut sizes) =
            (products.scores(&model.weights), products.row_sizes(&model.largest_weights));
        let (mut numbers_left, mut sizes_left) = (&mut numbers[..], &mut sizes[..]);
        let own = |(_, rows): (usize, Range<usize>)| {
            let (count, sizes) = (loss.scores_of(&rows).len(), sizes_left.split_off_mut(..rows.len())?);
            Some((rows, numbers_left.split_off_mut(..count)?, sizes, kept.split_off_mut(..count)?))
        };
        let tasks: Vec<_> = datafit.tasks(0).into_iter().filter_map(own).collect();
        let parts = tasks.into_par_iter().map(|(rows, numbers, sizes, kept)| {
            let (first, blocks) = (rows.start, loss.cached_blocks(rows));
            add_up(datafit, &model.bias, model, blocks, duals, kept, |block| {
                let own = block.rows.start - first..block.rows.end - first;
                let (numbers, sizes) = (&mut numbers[loss.scores_of(&own)], &mut sizes[own]);
                update(&mut block.scores, numbers, |bias, product| bias + product);
                update(&mut block.score_sizes, sizes, |bias, product| bias + product);
                numbers.copy_from_slice(&block.slopes);
                sizes.copy_from_slice(&block.slope_sizes);
            })
        });
        let (mut totals, mut imbalance) = (Totals::default(), vec![0.0; datafit.outputs]);
        for (mut part, own) in parts.collect::<Vec<_>>() {
            update(totals.numbers(), part.numbers(), |sum, part| sum + part);
            update(&mut imbalance, &own, |sum, part| sum + part);
        }
        let (largest, weighted) = products.column_sizes(&sizes).into_iter().map(<(f64, f64)>::from).unzip();
        Self { totals, imbalance, gradient: products.sums(&numbers), largest, weighted }
    }

    /// Each thread makes both products with one block of its rows while that is in cache.
    fn of_panels(datafit: &Datafit, model: &Model, duals: &[f64], mut scores: &mut [f32]) -> Self {
        let columns = model.centre.len();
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
        let (loss, matrix) = (&*datafit.loss, model.features);
        let (width, columns, (panels, capacity)) = (loss.width(), matrix.columns(), matrix.panels());
        let weights: Vec<f64> = segment.pick(&model.weights, columns).into_iter().map(f64::from).collect();
        let (weights, bias) = (matrix.arranged(&weights), segment.pick(&model.bias, 1));
        let largest_weights = Doubles::new(&model.largest_weights, columns);
        let (mut gradient, mut sizes) = (matrix.arranged_zeros(width), Doubles::zeros(2, columns));
        let mut features = PreciseRows::new(matrix, &model.centre);
        let (mut compensated, ones) =
            (vec![CompensatedSum::default(); model.huge_columns.len() * width], vec![1.0; columns]);

        let blocks = loss.blocks(rows, capacity * CACHED_SCORES.div_ceil(width * capacity));
        let (totals, imbalance) = add_up(datafit, &bias, model, blocks, duals, kept, |block| {
            let RowBlock { rows, slopes, slope_sizes, scores, score_sizes } = block;
            for piece in
                (0..rows.len()).step_by(capacity).map(|first| first..rows.len().min(first + capacity))
            {
                for columns in &panels {
                    features.load(rows.start + piece.start..rows.start + piece.end, columns.clone());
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
                for (row, slopes) in rows.clone().zip(slopes.chunks_exact(width)) {
                    let mut feature = [0.0];
                    matrix.read_scaled(row, column, [&model.centre, &ones], &mut feature);
                    sums.iter_mut().zip(slopes).for_each(|(sum, slope)| sum.add(slope * feature[0]));
                }
            }
        });
        let mut gradient = matrix.unarranged(&gradient);
        for (&column, sums) in model.huge_columns.iter().zip(compensated.chunks_exact(width)) {
            gradient
                .iter_mut()
                .skip(column)
                .step_by(columns)
                .zip(sums)
                .for_each(|(to, sum)| *to = sum.total());
        }
        Self { totals, imbalance, gradient, largest: sizes.row(0).to_vec(), weighted: sizes.row(1).to_vec() }
    }

    /// The origin is one more row, whose loss is its score, `weight` times over.
    fn add_origin(&mut self, model: &Model, weight: f64) {
        let size = model.bias[0].abs()
            + model.centre.iter().zip(&model.largest_weights).map(|(c, w)| c.abs() * w).sum::<f64>();
        let score = model.bias[0] - dot(&model.weights[..], &model.centre[..]);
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
