//! The step of the softmax: probabilities `p = softmax(u)` at the moved scores `u = s − q (p − p₀)`.

use super::{INEXACTNESS, MOST_ITERATIONS, NOISE, Proximal, Visit, each, negate};
use crate::loss::Softmax;
use crate::loss::curve::positive;
use crate::simd::interleaved::{LINE, Line};
use crate::simd::{math, vectorize};

/// Writes the slopes at the label's `leads`, and returns the loss there.
/// The rivals are summed apart from the label, so that a tiny loss keeps its digits.
#[inline(always)]
fn slopes_at(leads: &[Line], (line, lane): (usize, usize), slopes: &mut [Line]) -> f32 {
    let mut tops = [0.0; LINE];
    for leads in leads {
        tops = each(|lane| math::larger(tops[lane], -leads[lane]));
    }
    let (top, mut totals) = (math::max(&tops), [0.0; LINE]);
    for (leads, odds) in leads.iter().zip(&mut *slopes) {
        for lane in 0..LINE {
            odds[lane] = math::exp(-leads[lane] - top);
            totals[lane] += odds[lane];
        }
    }
    let (rivals, own) = (math::sum(&totals), if top == 0.0 { 1.0 } else { math::exp(-top) });
    let inverse = (rivals + own).recip();
    for odds in &mut *slopes {
        *odds = each(|lane| odds[lane] * inverse);
    }
    slopes[line][lane] = -rivals * inverse;
    top + math::ln_1p(positive(rivals + (own - 1.0)))
}

impl Proximal for Softmax {
    fn value(&self, visit: &mut Visit) -> f32 {
        vectorize(
            #[inline(always)]
            || {
                let label = self.0.write_leads(visit);
                slopes_at(&visit.leads, label, &mut visit.stepped)
            },
        )
    }

    /// Newton's method. Its matrix `I + q (diag p − p pᵀ)` is inverted by the Sherman-Morrison formula.
    fn step(&self, visit: &mut Visit, coupling: f32) -> f32 {
        vectorize(
            #[inline(always)]
            || {
                let (mut loss, mut alignment) = (0.0, 0.0);
                visit.moves.fill([0.0; LINE]);
                for _ in 0..MOST_ITERATIONS {
                    let label = self.0.write_leads(visit);
                    let Visit { slopes: old, stepped: new, leads, moves, .. } = visit;
                    let own = moves[label.0][label.1];
                    for (leads, moves) in leads.iter_mut().zip(&*moves) {
                        *leads = each(|lane| leads[lane] + (own - moves[lane]));
                    }
                    loss = slopes_at(leads, label, new);
                    leads[label.0][label.1] = 0.0;
                    let mut products = [0.0; LINE];
                    for (leads, new) in leads.iter().zip(&*new) {
                        products = each(|lane| products[lane] - leads[lane] * new[lane]);
                    }
                    alignment = math::sum(&products);
                    if newton_step(old, new, moves, coupling) {
                        break;
                    }
                }
                // The Fenchel-Young equality, `ℓ*(α) = ⟨α, u⟩ − ℓ(u)`.
                alignment - loss
            },
        )
    }

    fn slopes_to_duals(&self, _: usize, slopes: &mut [f64]) {
        negate(slopes);
    }
}

/// Changes `moves`, which is `u − s`, and returns whether the slopes were close enough already.
#[inline(always)]
fn newton_step(old: &[Line], new: &[Line], moves: &mut [Line], coupling: f32) -> bool {
    let [mut weighted, mut weights] = [[0.0; LINE]; 2];
    for ((old, new), moves) in old.iter().zip(new).zip(&*moves) {
        let (residual, damping) = residual_and_damping(old, new, moves, coupling);
        let weight = each(|lane| probability(new[lane]) * damping[lane]);
        weighted = each(|lane| weighted[lane] + weight[lane] * residual[lane]);
        weights = each(|lane| weights[lane] + weight[lane]);
    }
    let mean = math::sum(&weighted) / math::sum(&weights);
    let [mut errors, mut steps] = [[0.0; LINE]; 2];
    for ((old, new), moves) in old.iter().zip(new).zip(moves) {
        let (residual, damping) = residual_and_damping(old, new, moves, coupling);
        for lane in 0..LINE {
            let newton = (mean - residual[lane]) * damping[lane];
            errors[lane] += probability(new[lane]) * newton.abs();
            steps[lane] += INEXACTNESS * (new[lane] - old[lane]).abs() + NOISE * new[lane].abs();
            // A rise is taken as Newton's step in `p`, and a fall as that in `ln p`. Neither overshoots.
            moves[lane] += math::ln_1p(positive(newton)) - positive(-newton);
        }
    }
    math::sum(&errors) <= math::sum(&steps)
}

/// Only the label's slope is negative: it is `p − 1`.
#[inline(always)]
fn probability(slope: f32) -> f32 {
    if slope < 0.0 { 1.0 + slope } else { slope }
}

/// `u − s + q (p − p₀)`, and `1 / (1 + q p)`.
#[inline(always)]
fn residual_and_damping(old: &Line, new: &Line, moves: &Line, coupling: f32) -> (Line, Line) {
    let residual = each(|lane| moves[lane] + coupling * (new[lane] - old[lane]));
    (residual, each(|lane| (1.0 + coupling * probability(new[lane])).recip()))
}
