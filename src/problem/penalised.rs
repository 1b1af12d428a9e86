//! The duality gap's sums over the weights: the penalty `R(W)`, and `⟨v, W⟩ + R*(−v)`.

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, MatMut, Par};
use rayon::prelude::*;

use super::columns::times;
use super::model::{Model, largest_by_column};
use super::{Penalty, Problem};
use crate::loss::exact::rounding;
use crate::simd::vector::{CHUNK, dot, zipped};
use crate::simd::{math, real, vectorize};

/// The weights of one output that are worked on at a time.
const PIECE: usize = 512;

/// The weights and `v` in the units in which the penalty sees them, [outputs, columns], with bounds on
/// the errors in each column of them.
pub(super) struct Penalised<'a> {
    weights: Weights<'a>,
    weight_error: Vec<f64>,
    /// `v` is this times its column's `factor`.
    sums: Vec<f64>,
    factor: Vec<f64>,
    pub(super) gradient_error: Vec<f64>,
}

enum Weights<'a> {
    /// As saved, with each column's deviation.
    Saved(&'a [f32], &'a [f64]),
    Whitened(Vec<f64>),
}

/// Some consecutive weights of one output, with their `v`, and the errors in both.
struct Piece<'a> {
    weights: &'a [f64],
    weight_error: &'a [f64],
    gradient: &'a [f64],
    gradient_error: &'a [f64],
}

impl<'a> Penalised<'a> {
    /// `v` is `sums` times `mean`.
    pub(super) fn new(
        problem: &'a Problem,
        model: &'a Model,
        mut sums: Vec<f64>,
        mean: f64,
        mut gradient_error: Vec<f64>,
    ) -> Self {
        let (columns, deviation) = (gradient_error.len(), &problem.columns.deviation);
        let Some((_, whitening)) = &problem.columns.unwhitened else {
            gradient_error.iter_mut().zip(deviation).for_each(|(error, deviation)| *error /= deviation);
            return Self {
                weights: Weights::Saved(&model.weights, deviation),
                weight_error: zipped(&model.largest_weights, deviation, |size, own| rounding(1) * size * own),
                sums,
                factor: deviation.iter().map(|deviation| mean / deviation).collect(),
                gradient_error,
            };
        };
        // The weights are `W L`, and `v` becomes `v L⁻ᵀ`. Substitution solves exactly with an `L` whose
        // entries are each a little off (Higham, theorem 8.5), and `L⁻¹` magnifies that by at most its norm.
        let (lower, own) = (whitening.lower.as_ref(), rounding(columns + 1));
        let sizes = Mat::from_fn(columns, columns, |row, column| lower[(row, column)].abs());
        let weight_error =
            times(&model.largest_weights, sizes.as_ref()).iter().map(|size| own * size).collect();
        let outputs = sums.len() / columns;
        sums.iter_mut().for_each(|sum| *sum *= mean);
        let gradient = MatMut::from_column_major_slice_mut(&mut sums, columns, outputs);
        solve_lower_triangular_in_place(lower, gradient, Par::Seq);
        let substituted = times(&largest_by_column(&sums, columns), sizes.transpose());
        let errors = zipped(&gradient_error, &substituted, |error, size| error + own * size);
        let weights: Vec<f64> = model.weights.iter().map(|&weight| weight.into()).collect();
        Self {
            weights: Weights::Whitened(times(&weights, lower)),
            weight_error,
            sums,
            factor: vec![1.0; columns],
            gradient_error: vec![whitening.inverse_norm * dot(&errors, &errors).sqrt(); columns],
        }
    }

    /// What `term` makes of each piece and three buffers as long, on all cores. It must be `#[inline(always)]`.
    fn map<T: Send>(&self, term: impl Fn(Piece, [&mut [f64]; 3]) -> T + Sync) -> Vec<T> {
        let columns = self.factor.len();
        let (outputs, length) = (self.sums.len() / columns, columns.min(PIECE));
        let each = |buffers: &mut [Vec<f64>; 5], index: usize| {
            let first = index / outputs * PIECE;
            let (own, start) = (first..columns.min(first + PIECE), index % outputs * columns + first);
            let [weights, gradient, a, b, c] = buffers.each_mut().map(|buffer| &mut buffer[..own.len()]);
            vectorize(
                #[inline(always)]
                || {
                    match &self.weights {
                        Weights::Saved(saved, deviation) => {
                            let (saved, deviation) = (&saved[start..][..own.len()], &deviation[own.clone()]);
                            fill(weights, |j| f64::from(saved[j]) * deviation[j]);
                        }
                        Weights::Whitened(all) => weights.copy_from_slice(&all[start..][..own.len()]),
                    }
                    let (sums, factor) = (&self.sums[start..][..own.len()], &self.factor[own.clone()]);
                    fill(gradient, |j| sums[j] * factor[j]);
                    let (weight_error, gradient_error) =
                        (&self.weight_error[own.clone()], &self.gradient_error[own]);
                    term(Piece { weights, weight_error, gradient, gradient_error }, [a, b, c])
                },
            )
        };
        let pieces = (0..outputs * columns.div_ceil(PIECE)).into_par_iter().with_min_len(CHUNK / 4 / length);
        pieces.map_init(|| [(); 5].map(|()| vec![0.0; length]), each).collect()
    }

    /// `R(W)`, and an upper bound on it.
    pub(super) fn penalty_and_bound(&self, penalty: &dyn Penalty) -> [f64; 2] {
        let [value, bound] = total(self.map(
            #[inline(always)]
            |piece, [values, bounds, _]| {
                values.copy_from_slice(piece.weights);
                fill(bounds, |j| piece.weights[j].abs() + piece.weight_error[j]);
                penalty.values(values);
                penalty.values(bounds);
                [real::sum(values), real::sum(bounds)]
            },
        ));
        [value, bound * (1.0 + rounding(self.sums.len() + 10))]
    }

    /// At most the least `minorant + ⟨v, W′ − W⟩ + R(W′)` over all `W′`, which is
    /// `minorant − ⟨v, W⟩ − R*(−v)`.
    pub(super) fn least_total(&self, problem: &Problem, minorant: f64) -> f64 {
        // No loss is negative, so a share of a function below it is below it too. That keeps `R*` finite, and
        // under an elastic net it may be better to keep `R*` at zero.
        let penalty = &*problem.penalty;
        let mut limits = vec![penalty.steepest()];
        limits.extend(penalty.as_elastic_net().filter(|net| net.l1 > 0.0 && net.l2 > 0.0).map(|net| net.l1));
        let steepest = if limits.iter().any(|limit| limit.is_finite()) { self.steepest() } else { 0.0 };
        let bound = |limit: f64| match (limit / steepest * (1.0 - rounding(4))).min(1.0) {
            // The origin's score can be negative.
            share if share < 1.0 && problem.datafit.adds_origin => f64::NEG_INFINITY,
            share => self.least_total_of_share(penalty, minorant, share),
        };
        limits.into_iter().map(bound).fold(f64::NEG_INFINITY, f64::max)
    }

    /// At least the largest `|v|`.
    fn steepest(&self) -> f64 {
        let each = self.map(
            #[inline(always)]
            |piece, [sizes, ..]| {
                fill(sizes, |j| piece.gradient[j].abs() + piece.gradient_error[j]);
                math::reduce(sizes, 0.0, |size| size, f64::max)
            },
        );
        each.into_iter().fold(0.0, f64::max)
    }

    fn least_total_of_share(&self, penalty: &dyn Penalty, minorant: f64, share: f64) -> f64 {
        let [sum, size] = total(self.map(
            #[inline(always)]
            |Piece { weights, weight_error, gradient, gradient_error }, [low, high, terms]| {
                // The term is convex in `v`, so it is greatest at one end of the range that `v` may lie in.
                let end = |j: usize, sign: f64| share * (gradient[j] + sign * gradient_error[j]);
                fill(low, |j| end(j, -1.0));
                fill(high, |j| end(j, 1.0));
                penalty.conjugates(low);
                penalty.conjugates(high);
                let steepest = |j: usize| share * (gradient[j].abs() + gradient_error[j]);
                fill(terms, |j| {
                    let greatest =
                        (low[j] + end(j, -1.0) * weights[j]).max(high[j] + end(j, 1.0) * weights[j]);
                    greatest + steepest(j) * weight_error[j]
                });
                let sum = real::sum(terms);
                fill(terms, |j| low[j] + high[j] + 2.0 * steepest(j) * weights[j].abs());
                [sum, real::sum(terms)]
            },
        ));
        share * minorant - sum - rounding(self.sums.len() + 10) * (size + share * minorant.abs())
    }
}

#[inline(always)]
fn fill(values: &mut [f64], value: impl Fn(usize) -> f64) {
    values.iter_mut().enumerate().for_each(|(place, to)| *to = value(place));
}

fn total(parts: Vec<[f64; 2]>) -> [f64; 2] {
    parts.into_iter().fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]])
}
