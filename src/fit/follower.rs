//! Keeps the backend's weights at the solver's point, one step at a time.

use rayon::prelude::*;

use super::coordinates::Coordinates;
use super::source::Source;
use crate::simd::vector::{bands, centre, short_dot};
use crate::simd::{math, vectorize};
use crate::system::pages::zeros;

pub(super) struct Follower {
    /// The solver's weights [outputs, columns] that the backend has.
    applied: Vec<f64>,
    /// The next change in the backend's weights.
    pub(super) step: Vec<f32>,
    /// Each output's score at the centre of the columns.
    pub(super) at_centre: Vec<f64>,
    /// `‖W‖²`.
    pub(super) squared_length: f64,
}

/// The largest sizes among the backend's weights, and in the step to them.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    pub(super) weights: f32,
    pub(super) step: f32,
}

/// The objective's second derivative in a weight is about `curvature[output] · spread[column] + l2`.
#[derive(Clone, Copy)]
pub(super) struct Diagonal<'a> {
    pub(super) curvature: &'a [f64],
    pub(super) l2: f64,
}

/// Some columns of one output.
struct Piece<'a> {
    weights: &'a [f64],
    applied: &'a [f64],
}

impl Piece<'_> {
    #[inline(always)]
    fn changes(&self) -> impl Iterator<Item = f64> {
        self.weights.iter().zip(self.applied).map(|(weight, applied)| weight - applied)
    }
}

impl Follower {
    pub(super) fn new(source: &Source) -> Self {
        let (outputs, size) = (source.problem.outputs, source.problem.outputs * source.columns());
        Self { applied: zeros(size), step: zeros(size), at_centre: vec![0.0; outputs], squared_length: 0.0 }
    }

    /// Notes that the backend has gone back to zero weights.
    pub(super) fn reset(&mut self) {
        self.applied.fill(0.0);
    }

    /// Visits each band of `step`, on all cores, giving `visit` each output's piece of it and the step
    /// that `weights` call for, and then `finish` the whole band. Both must be `#[inline(always)]`.
    fn compare<T: Default + Send>(
        &mut self,
        weights: &[f64],
        source: &Source,
        visit: impl Fn(&mut T, Place, &mut [f32], &[f32]) + Sync,
        finish: impl Fn(&mut [&mut [f32]]) + Sync,
    ) -> Vec<T> {
        let (columns, applied, coordinates) = (source.columns(), &self.applied, &source.coordinates);
        let is_relative = source.problem.implies_last();
        let each = bands(&mut self.step, columns).into_par_iter().map(|mut band| {
            let piece = |output: usize| Piece {
                weights: &weights[output * columns..][band.columns.clone()],
                applied: &applied[output * columns..][band.columns.clone()],
            };
            let scale = &coordinates.scale[band.columns.clone()];
            let common: Vec<f64> = if is_relative {
                piece(band.rows.len() - 1).changes().collect()
            } else {
                vec![0.0; scale.len()]
            };
            let (mut found, mut wanted) = (T::default(), vec![0.0; scale.len()]);
            vectorize(
                #[inline(always)]
                || {
                    for (output, step) in band.rows.iter_mut().enumerate() {
                        let piece = piece(output);
                        for ((wanted, change), (common, scale)) in
                            wanted.iter_mut().zip(piece.changes()).zip(common.iter().zip(scale))
                        {
                            *wanted = ((change - common) * scale) as f32;
                        }
                        visit(
                            &mut found,
                            Place { output, first: band.columns.start, weights: piece.weights },
                            step,
                            &wanted,
                        );
                    }
                    finish(&mut band.rows);
                },
            );
            found
        });
        each.collect()
    }

    /// Sets `step` to lead to `weights`. If the last output is implied, its step is taken off all.
    pub(super) fn aim(&mut self, weights: &[f64], source: &Source) -> Reach {
        let scale = &source.coordinates.scale;
        let parts = self.compare(
            weights,
            source,
            #[inline(always)]
            |reach: &mut Reach, place, step, wanted| {
                for (size, (weight, scale)) in
                    step.iter_mut().zip(place.weights.iter().zip(&scale[place.first..]))
                {
                    *size = (weight * scale) as f32;
                }
                *reach = reach.max(Reach { weights: math::max_abs(step), step: math::max_abs(wanted) });
                step.copy_from_slice(wanted);
            },
            |_| {},
        );
        parts.into_iter().fold(Reach::default(), Reach::max)
    }

    /// After the backend has rounded `step`: leaves in it how far that has moved each of the solver's
    /// `weights`. Returns the sum of their squares, each times the objective's curvature in that weight.
    pub(super) fn measure_rounding(&mut self, weights: &[f64], source: &Source, diagonal: Diagonal) -> f64 {
        let Coordinates { unscale, spread, .. } = &source.coordinates;
        let compares_outputs = source.problem.loss.compares_outputs();
        let parts = self.compare(
            weights,
            source,
            #[inline(always)]
            |(cost, squares): &mut (f64, Vec<f64>), place, step, wanted| {
                squares.resize(step.len(), 0.0);
                let each = step
                    .iter_mut()
                    .zip(wanted)
                    .zip(unscale[place.first..].iter().zip(&spread[place.first..]));
                for (((step, wanted), (unscale, spread)), bent) in each.zip(&mut *squares) {
                    let error = f64::from(*step - wanted) * unscale;
                    (*step, *bent) =
                        (error as f32, error * (diagonal.curvature[place.output] * spread + diagonal.l2));
                }
                *cost += short_dot(step, squares);
            },
            #[inline(always)]
            |errors| {
                if compares_outputs {
                    centre(errors);
                }
            },
        );
        parts.iter().map(|part| part.0).sum()
    }

    /// Notes that the backend has taken the step. If `rounded`, `weights` move to where it really led.
    pub(super) fn arrive(&mut self, weights: &mut [f64], source: &Source, rounded: bool) {
        let (columns, step, coordinates) = (source.columns(), &self.step, &source.coordinates);
        let pairs = bands(weights, columns).into_par_iter().zip(bands(&mut self.applied, columns));
        let parts = pairs.map(|(band, applied)| {
            let centres = &coordinates.scaled_centre[band.columns.clone()];
            let (mut at_centre, mut squares) = (Vec::with_capacity(band.rows.len()), 0.0);
            vectorize(
                #[inline(always)]
                || {
                    for (output, (weights, applied)) in band.rows.into_iter().zip(applied.rows).enumerate() {
                        if rounded {
                            let errors = &step[output * columns + band.columns.start..];
                            weights
                                .iter_mut()
                                .zip(errors)
                                .for_each(|(weight, &error)| *weight += f64::from(error));
                        }
                        applied.copy_from_slice(weights);
                        at_centre.push(short_dot(weights, centres));
                        squares += short_dot(weights, weights);
                    }
                },
            );
            (at_centre, squares)
        });
        let parts: Vec<_> = parts.collect();
        self.squared_length = parts.iter().map(|part| part.1).sum();
        for (output, at_centre) in self.at_centre.iter_mut().enumerate() {
            *at_centre = parts.iter().map(|part| part.0[output]).sum();
        }
    }
}

/// Where a piece of a step lies, and the solver's weights there.
struct Place<'a> {
    output: usize,
    first: usize,
    weights: &'a [f64],
}

impl Reach {
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self { weights: self.weights.max(other.weights), step: self.step.max(other.step) }
    }
}
