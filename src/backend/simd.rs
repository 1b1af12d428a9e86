//! Scores, loss and gradient, fused over each block of rows while it is in cache.
//!
//! The backend keeps every row's scores and slopes, and a pass applies only what changed: it adds
//! the scores of the *step* in the weights, and the gradient of the *change* in the slopes. Rounding
//! is then relative to the change, so 16-bit products lose nothing as the solver closes in; and a
//! row whose slopes stand still, as most do under a hinge, is skipped in the gradient.
//!
//! A loss that compares outputs needs one product fewer than it has outputs: scores are taken relative
//! to the last output's, and that output's gradient is minus the sum of the others.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Backend, Pass, Problem, Request, Segment};
use crate::Result;
use crate::loss::{Block, Terms};
use crate::matrix::{Accumulator, Multiplier, split_evenly};
use crate::simd::{Precision, math, vectorize};

pub(crate) struct SimdBackend {
    problem: Arc<Problem>,
    /// For each segment, the weights and bias behind `scores`.
    applied: Vec<(Vec<f64>, Vec<f64>)>,
    scores: Vec<f32>,
    /// The weighted slopes behind `gradient`, [rows, products].
    slopes: Vec<f32>,
    gradient: Vec<f64>,
    centres: Vec<f32>,
    /// Full for the first pass after starting afresh, whose step is the whole of the weights.
    precision: Precision,
}

/// What one thread does with each of its rows.
struct Sweep<'a> {
    problem: &'a Problem,
    request: Request<'a>,
    step: Option<Multiplier>,
    bias_step: Vec<f32>,
    precision: Precision,
}

/// The weight vectors that each row is multiplied by.
fn products(problem: &Problem) -> usize {
    problem.loss.width() - usize::from(problem.loss.compares_outputs())
}

impl SimdBackend {
    pub(crate) fn new(problem: Arc<Problem>) -> Self {
        let (rows, columns, width) =
            (problem.features.rows(), problem.features.columns(), problem.loss.width());
        let products = products(&problem);
        Self {
            applied: problem
                .segments
                .iter()
                .map(|_| (vec![0.0; products * columns], vec![0.0; width]))
                .collect(),
            scores: vec![0.0; rows * width],
            slopes: vec![0.0; rows * products],
            gradient: vec![0.0; problem.outputs * columns],
            centres: vec![0.0; problem.loss.duals_before(rows)],
            precision: Precision::Rounded,
            problem,
        }
    }

    /// Starts from zero again if the step is far longer than the weights it leads to, as after a
    /// rejected trial, whose rounding would otherwise stay in the scores.
    fn forget_if_far(&mut self, weights: &[Vec<f64>], bias: &[f64]) {
        let largest =
            |values: &[f64]| values.iter().fold(0f32, |most, value| math::larger(most, value.abs() as f32));
        let new = weights.iter().map(|weights| largest(weights)).fold(0.0, f32::max);
        let old = self.applied.iter().map(|applied| largest(&applied.0)).fold(0.0, f32::max);
        let old_bias = self.applied.iter().map(|applied| largest(&applied.1)).fold(0.0, f32::max);
        if old > 4.0 * new || old_bias > 16.0 * (1.0 + largest(bias)) {
            self.start_afresh();
        }
    }

    fn sweep_segment(&mut self, index: usize, weights: Option<&[f64]>, request: Request, pass: &mut Pass) {
        let problem = &*self.problem;
        let (segment, loss): (&Segment, _) = (&problem.segments[index], &*problem.loss);
        let (applied, applied_bias) = &mut self.applied[index];
        let difference =
            |new: &[f64], old: &[f64]| new.iter().zip(old).map(|(new, old)| (new - old) as f32).collect();
        let advance = |old: &mut [f64], step: &[f32]| {
            old.iter_mut().zip(step).for_each(|(old, &step)| *old += f64::from(step))
        };
        let step = weights.filter(|&weights| weights != &applied[..]).map(|weights| {
            let mut step: Vec<f32> = difference(weights, applied);
            let multiplier = Multiplier::new(&problem.features, &mut step, self.precision);
            advance(applied, &step);
            multiplier
        });
        let bias_step: Vec<f32> = difference(&segment.pick(request.bias, 1), applied_bias);
        advance(applied_bias, &bias_step);
        let bias_step = bias_step.repeat(problem.features.block_rows(loss.width()));
        let sweep = Sweep { problem, request, step, bias_step, precision: self.precision };

        let reads_features = sweep.step.is_some() || request.gradient;
        let work =
            100 * loss.width() + if reads_features { problem.features.row_work(loss.width()) } else { 0 };
        let mut scores = &mut self.scores[loss.scores_of(&segment.rows)];
        let products = products(problem);
        let mut slopes = &mut self.slopes[segment.rows.start * products..segment.rows.end * products];
        let mut centres = &mut self.centres[loss.duals_of(&segment.rows)];
        let mut tasks = Vec::new();
        for rows in split_evenly(segment.rows.clone(), work) {
            let rows = loss.boundary(rows.start)..loss.boundary(rows.end);
            let (count, duals) = (rows.len(), loss.duals_of(&rows).len());
            tasks.push((
                rows,
                take(&mut scores, count * loss.width()),
                take(&mut slopes, count * products),
                take(&mut centres, duals),
            ));
        }
        let parts = tasks
            .into_par_iter()
            .map(|(rows, scores, slopes, centres)| sweep.run(rows, scores, slopes, centres));
        for part in parts.collect::<Vec<_>>() {
            pass.value += part.value;
            pass.minorant += part.minorant;
            pass.distance += part.distance;
            segment.add_to(&mut pass.bias_gradient, &part.bias_gradient);
            if request.gradient {
                let mut change = part.gradient;
                if products < loss.width() {
                    let mut last = vec![0.0; problem.features.columns()];
                    for other in change.chunks_exact(last.len()) {
                        last.iter_mut().zip(other).for_each(|(last, other)| *last -= other);
                    }
                    change.extend(last);
                }
                segment.add_to(&mut self.gradient, &change);
            }
        }
    }
}

/// Splits off the front of a slice.
fn take<'a>(slice: &mut &'a mut [f32], count: usize) -> &'a mut [f32] {
    let (front, rest) = std::mem::take(slice).split_at_mut(count);
    *slice = rest;
    front
}

impl Sweep<'_> {
    /// The gradient in the result is the change since the last one.
    fn run(
        &self,
        rows: Range<usize>,
        mut scores: &mut [f32],
        mut slopes: &mut [f32],
        mut centres: &mut [f32],
    ) -> Pass {
        let (features, loss) = (&self.problem.features, &*self.problem.loss);
        let (width, sharpness) = (loss.width(), self.request.mu.recip() as f32);
        let (size, products) = (features.block_rows(width), products(self.problem));
        let mut narrow = vec![0.0; size * products];
        let mut gradient =
            self.request.gradient.then(|| Accumulator::new(features, products, self.precision));
        let (mut pass, mut terms) = (Pass::zeros(width, 0), Terms::default());
        // The bias gradient is summed a whole block wide, and folded at the end.
        let mut slope_sums = vec![0.0; size * width];
        for rows in loss.blocks(rows, size) {
            let (scores, slopes) =
                (take(&mut scores, rows.len() * width), take(&mut slopes, rows.len() * products));
            let centres = take(&mut centres, loss.duals_of(&rows).len());
            // A ranking group can be longer than a block of features.
            let pieces = || rows.clone().step_by(size).map(|first| first..rows.end.min(first + size));
            for (rows, scores) in pieces().zip(scores.chunks_mut(size * width)) {
                scores.iter_mut().zip(&self.bias_step).for_each(|(score, step)| *score += step);
                match &self.step {
                    Some(step) if products == width => step.add_scores(features, rows, scores),
                    Some(step) => {
                        let narrow = &mut narrow[..rows.len() * products];
                        narrow.fill(0.0);
                        step.add_scores(features, rows, narrow);
                        beside(scores, narrow, products, |score, product| *score += *product);
                    }
                    None => {}
                }
            }
            terms.fill(loss, &Block { rows: rows.clone(), scores, centres, sharpness });
            if self.request.recentre {
                centres.copy_from_slice(&terms.duals);
            }
            let weights = self.problem.weights.as_ref().map(|weights| &weights[rows.clone()]);
            vectorize(
                #[inline(always)]
                || add_up(&mut terms, weights, &mut pass, &mut slope_sums),
            );
            if let Some(gradient) = &mut gradient {
                let parts = terms.slopes.chunks_mut(size * width).zip(slopes.chunks_mut(size * products));
                for (rows, (new, old)) in pieces().zip(parts) {
                    let changes = if products == width {
                        new
                    } else {
                        let narrow = &mut narrow[..old.len()];
                        beside(new, narrow, products, |slope, copy| *copy = *slope);
                        narrow
                    };
                    changes.iter_mut().zip(&*old).for_each(|(change, old)| *change -= old);
                    gradient.add(features, rows, changes);
                    old.iter_mut().zip(changes).for_each(|(old, change)| *old += *change);
                }
            }
        }
        for sums in slope_sums.chunks_exact(width) {
            pass.bias_gradient.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        }
        Pass { gradient: gradient.map(Accumulator::finish).unwrap_or_default(), ..pass }
    }
}

/// Pairs each number of `narrow` [rows, width] with its place in `wide`, which has one more column.
fn beside(wide: &mut [f32], narrow: &mut [f32], width: usize, visit: impl Fn(&mut f32, &mut f32)) {
    if width == 1 {
        return wide
            .as_chunks_mut::<2>()
            .0
            .iter_mut()
            .zip(narrow)
            .for_each(|([wide, _], narrow)| visit(wide, narrow));
    }
    for (wide, narrow) in wide.chunks_exact_mut(width + 1).zip(narrow.chunks_exact_mut(width)) {
        wide.iter_mut().zip(narrow).for_each(|(wide, narrow)| visit(wide, narrow));
    }
}

/// Weights a block's terms, and adds them to the totals.
#[inline(always)]
fn add_up(terms: &mut Terms, weights: Option<&[f32]>, pass: &mut Pass, slope_sums: &mut [f64]) {
    if let Some(weights) = weights {
        for each in [&mut terms.value, &mut terms.minorant, &mut terms.distance] {
            each.iter_mut().zip(weights).for_each(|(term, weight)| *term *= weight);
        }
        for (slopes, weight) in terms.slopes.chunks_exact_mut(pass.bias_gradient.len()).zip(weights) {
            slopes.iter_mut().for_each(|slope| *slope *= weight);
        }
    }
    let value = math::sum_f64(&terms.value);
    pass.value += value;
    if terms.duals.is_empty() {
        pass.minorant += value;
    } else {
        pass.minorant += math::sum_f64(&terms.minorant);
        pass.distance += math::sum_f64(&terms.distance);
    }
    for slopes in terms.slopes.chunks(slope_sums.len()) {
        slope_sums.iter_mut().zip(slopes).for_each(|(sum, &slope)| *sum += f64::from(slope));
    }
}

impl Backend for SimdBackend {
    fn pass(&mut self, request: Request) -> Result<Pass> {
        let problem = self.problem.clone();
        let columns = problem.features.columns();
        let pick = |all| {
            let relative = |segment: &Segment| {
                let mut weights: Vec<f64> = segment.pick(all, columns);
                let last = weights.split_off(products(&problem) * columns);
                for other in weights.chunks_exact_mut(columns) {
                    other.iter_mut().zip(&last).for_each(|(other, last)| *other -= last);
                }
                weights
            };
            problem.segments.iter().map(relative).collect()
        };
        let weights: Option<Vec<Vec<f64>>> = request.weights.map(pick);
        if let Some(weights) = &weights {
            self.forget_if_far(weights, request.bias);
        }
        let mut pass = Pass::zeros(problem.outputs, 0);
        for index in 0..problem.segments.len() {
            self.sweep_segment(
                index,
                weights.as_ref().map(|weights| &weights[index][..]),
                request,
                &mut pass,
            );
        }
        self.precision = Precision::Rounded;
        Ok(Pass { gradient: if request.gradient { self.gradient.clone() } else { Vec::new() }, ..pass })
    }

    fn start_afresh(&mut self) {
        let centres = std::mem::take(&mut self.centres);
        *self = Self { centres, precision: Precision::Full, ..Self::new(self.problem.clone()) };
    }

    fn state(&self) -> Result<[Cow<'_, [f32]>; 2]> {
        Ok([Cow::from(&self.scores), Cow::from(&self.centres)])
    }

    fn project(&self, rows: &[usize], mut vectors: Vec<f32>) -> Result<Vec<f32>> {
        Ok(self.problem.features.select(rows).times(&mut vectors, Precision::Rounded))
    }

    fn combine(&self, rows: &[usize], coefficients: &[f32], count: usize) -> Result<Vec<f64>> {
        Ok(self.problem.features.select(rows).combine(coefficients, count, Precision::Rounded))
    }
}
