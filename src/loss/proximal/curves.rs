//! The step of a curve: on each output by itself, and on the label's lead over each rival.

use super::{INEXACTNESS, MOST_ITERATIONS, NOISE, Proximal, UNBEATABLE, Visit, each, negate};
use crate::loss::{Comparison, Curve, PerOutput, Rivals};
use crate::simd::interleaved::{LINE, Line};
use crate::simd::{math, vectorize};

/// The step of a curve in each lane.
struct CurveStep {
    slope: Line,
    conjugate: Line,
    /// The derivative of `slope` in `z`.
    rate: Line,
}

impl CurveStep {
    #[inline(always)]
    fn new<C: Curve>(curve: C, z: &Line, old: &Line, coupling: f32) -> Self {
        // The smoothing of a kink is this very step.
        if C::KINKED {
            return Self::at(curve, z, old, coupling);
        }
        // Newton's method for the moved `y = z − q (curve′(y) − old)`. No curve changes between convex and
        // concave slopes but at zero, so on the root's side of zero the method converges.
        let slope_at_zero = curve.at(0f32, 0.0, 0.0).slope;
        let side = each(|lane| z[lane] - coupling * (slope_at_zero - old[lane]));
        let (mut y, mut step) = (*z, Self::at(curve, z, old, coupling));
        for _ in 0..MOST_ITERATIONS {
            let residual = each(|lane| y[lane] - z[lane] + coupling * (step.slope[lane] - old[lane]));
            let newton = each(|lane| residual[lane] / (1.0 + coupling * step.rate[lane]));
            let is_open = |lane: usize| {
                (residual[lane].abs() > INEXACTNESS * (y[lane] - z[lane]).abs())
                    & (newton[lane].abs() > NOISE * y[lane].abs())
            };
            if !math::any_nonzero(&each(|lane| f32::from(is_open(lane)))) {
                break;
            }
            y = each(|lane| y[lane] - newton[lane]);
            y = each(|lane| if y[lane] * side[lane] < 0.0 { 0.0 } else { y[lane] });
            step = Self::at(curve, &y, old, coupling);
        }
        step.rate = each(|lane| step.rate[lane] / (1.0 + coupling * step.rate[lane]));
        step
    }

    #[inline(always)]
    fn at<C: Curve>(curve: C, z: &Line, old: &Line, coupling: f32) -> Self {
        let mut step = Self { slope: [0.0; LINE], conjugate: [0.0; LINE], rate: [0.0; LINE] };
        for lane in 0..LINE {
            let point = curve.at(z[lane], old[lane], coupling.recip());
            step.slope[lane] = point.slope;
            step.conjugate[lane] = point.slope * z[lane] - point.minorant;
            step.rate[lane] = point.curvature;
        }
        step
    }
}

impl<C: Curve> PerOutput<C> {
    /// Each lane's `z = sign · s − target`, with its sign and its target. The sign of an unused lane is 0.
    #[inline(always)]
    fn margins_of(&self, visit: &Visit) -> [Line; 3] {
        let (own, mut given) = (&self.row(visit.row)[visit.outputs.clone()], [0.0; LINE]);
        given[..own.len()].copy_from_slice(own);
        let (sign, target) = match self.comparison {
            Comparison::Sign => (given, [0.0; LINE]),
            Comparison::Residual => (each(|lane| f32::from(lane < own.len())), given),
        };
        let (scores, costless) = (&visit.scores[0], if C::SLOPES[1] > 0.0 { 0.0 } else { UNBEATABLE });
        let z =
            each(|lane| if sign[lane] == 0.0 { costless } else { sign[lane] * scores[lane] - target[lane] });
        [z, sign, target]
    }
}

impl<C: Curve> Proximal for PerOutput<C> {
    fn value(&self, visit: &mut Visit) -> f32 {
        vectorize(
            #[inline(always)]
            || {
                let [z, ..] = self.margins_of(visit);
                math::sum(&values(self.curve, &z))
            },
        )
    }

    fn step(&self, visit: &mut Visit, coupling: f32) -> f32 {
        vectorize(
            #[inline(always)]
            || {
                let ([z, sign, target], old) = (self.margins_of(visit), visit.slopes[0]);
                let step = CurveStep::new(self.curve, &z, &each(|lane| sign[lane] * old[lane]), coupling);
                visit.stepped[0] = each(|lane| sign[lane] * step.slope[lane]);
                math::sum(&each(|lane| step.conjugate[lane] + step.slope[lane] * target[lane]))
            },
        )
    }

    fn slopes_to_duals(&self, row: usize, slopes: &mut [f64]) {
        let signed = (row..).take_while(|_| self.comparison == Comparison::Sign);
        for (slopes, row) in slopes.chunks_exact_mut(self.width).zip(signed) {
            slopes.iter_mut().zip(self.row(row)).for_each(|(slope, &sign)| *slope *= f64::from(sign));
        }
    }
}

#[inline(always)]
fn values<C: Curve>(curve: C, z: &Line) -> Line {
    let mut values = [0.0; LINE];
    for lane in 0..LINE {
        values[lane] = curve.at(z[lane], 0.0, 1.0).value;
    }
    values
}

impl<C: Curve> Proximal for Rivals<C> {
    fn value(&self, visit: &mut Visit) -> f32 {
        vectorize(
            #[inline(always)]
            || {
                self.labels.write_leads(visit);
                let mut total = 0.0;
                for leads in &visit.leads {
                    total += math::sum(&values(self.curve, leads));
                }
                total
            },
        )
    }

    /// The rivals are linked only by the change `t` in the total of their slopes, which lifts every lead by
    /// `q t`. Newton's method finds `t` inside a shrinking bracket.
    fn step(&self, visit: &mut Visit, coupling: f32) -> f32 {
        vectorize(
            #[inline(always)]
            || {
                let (line, lane) = self.labels.write_leads(visit);
                let before = -std::mem::take(&mut visit.slopes[line][lane]);
                let (mut change, mut low, mut high) = (0.0, f32::NEG_INFINITY, f32::INFINITY);
                let (mut total, mut conjugate) = (0.0, 0.0);
                for _ in 0..MOST_ITERATIONS {
                    let [mut totals, mut conjugates, mut rates, mut moves] = [[0.0; LINE]; 4];
                    for ((leads, old), new) in visit.leads.iter().zip(&visit.slopes).zip(&mut visit.stepped) {
                        let lifted = each(|lane| leads[lane] + coupling * change);
                        let step = CurveStep::new(self.curve, &lifted, &each(|lane| -old[lane]), coupling);
                        *new = each(|lane| -step.slope[lane]);
                        totals = each(|lane| totals[lane] + new[lane]);
                        conjugates = each(|lane| conjugates[lane] + step.conjugate[lane]);
                        rates = each(|lane| rates[lane] + step.rate[lane]);
                        moves = each(|lane| moves[lane] + (new[lane] - old[lane]).abs());
                    }
                    (total, conjugate) = (math::sum(&totals), math::sum(&conjugates));
                    let residual = total - before - change;
                    if residual.abs() <= INEXACTNESS * math::sum(&moves) + NOISE * total {
                        break;
                    }
                    (low, high) = if residual > 0.0 { (change, high) } else { (low, change) };
                    let newton = change + residual / (1.0 + coupling * math::sum(&rates));
                    if newton == change {
                        break;
                    }
                    change = if low < newton && newton < high { newton } else { 0.5 * (low + high) };
                }
                (visit.slopes[line][lane], visit.stepped[line][lane]) = (-before, -total);
                conjugate
            },
        )
    }

    fn slopes_to_duals(&self, _: usize, slopes: &mut [f64]) {
        negate(slopes);
    }
}
