//! A barrier method in `f64` for `F(θ) = Σ terms + ½ Σ penalty_j θ_j²`. It shares no code with the crate.

use super::ldl::Ldl;
use super::terms::Term;
use crate::reference::dot;

/// The smoothing ends at this share of `|F|`.
const FINAL_SMOOTHING: f64 = 1e-10;
const SMOOTHING_RATIO: f64 = 30.0;
const MAX_STAGES: usize = 20;
const MAX_STEPS_PER_STAGE: usize = 50;

pub struct Program {
    pub terms: Vec<Term>,
    pub penalty: Vec<f64>,
}

pub struct Minimum {
    /// The iterate of least true objective.
    pub point: Vec<f64>,
    /// Whether the last stage ended with a negligible Newton decrement.
    pub converged: bool,
}

impl Program {
    pub fn minimise(&self, start: Vec<f64>) -> Minimum {
        let pieces = self.pieces_at(&start).len() as f64;
        let mut least = self.value(&start);
        let mut best = Minimum { point: start.clone(), converged: false };
        let (mut point, mut smoothing) = (start, 1.0);
        for _ in 0..MAX_STAGES {
            let scale = if least == 0.0 { 1.0 } else { least.abs() };
            let (before, barrier) = (least, smoothing * scale / pieces);
            best.converged = false;
            for _ in 0..MAX_STEPS_PER_STAGE {
                let (direction, decrement) = self.newton_direction(&point, barrier, scale);
                let step = self.line_search(&point, &direction, barrier);
                if step > 0.0 {
                    point.iter_mut().zip(&direction).for_each(|(x, d)| *x += step * d);
                }
                let value = self.value(&point);
                if value < least {
                    least = value;
                    best.point.clone_from(&point);
                }
                best.converged = decrement.abs() <= barrier;
                if best.converged || step == 0.0 {
                    break;
                }
            }
            if smoothing <= FINAL_SMOOTHING && before - least <= 1e-6 * least.abs() {
                break;
            }
            smoothing = FINAL_SMOOTHING.max(smoothing / SMOOTHING_RATIO);
        }
        best
    }

    fn pieces_at(&self, point: &[f64]) -> Vec<f64> {
        self.terms.iter().flat_map(|term| &term.pieces).map(|piece| piece.at(point)).collect()
    }

    /// Each term, with its range among all the pieces.
    fn spans(&self) -> impl Iterator<Item = (&Term, std::ops::Range<usize>)> {
        self.terms.iter().scan(0, |end, term| {
            *end += term.pieces.len();
            Some((term, *end - term.pieces.len()..*end))
        })
    }

    fn penalty_gradient(&self, point: &[f64]) -> Vec<f64> {
        self.penalty.iter().zip(point).map(|(penalty, x)| penalty * x).collect()
    }

    fn value(&self, point: &[f64]) -> f64 {
        let z = self.pieces_at(point);
        let loss: f64 = self.spans().map(|(term, span)| term.value(&z[span])).sum();
        loss + 0.5 * dot(&self.penalty_gradient(point), point)
    }

    /// `−H⁻¹g` and `gᵀH⁻¹g` of the smoothed objective, whose size is about `scale`.
    fn newton_direction(&self, point: &[f64], barrier: f64, scale: f64) -> (Vec<f64>, f64) {
        // A bias has no penalty, and the losses may give it no curvature either.
        let floor = 1e-60 * scale.min(scale.recip());
        let mut hessian = Ldl::new(self.penalty.iter().map(|&p| if p > 0.0 { p } else { floor }).collect());
        let (z, mut gradient) = (self.pieces_at(point), self.penalty_gradient(point));
        let mut slopes = vec![0.0; z.len()];
        for (term, span) in self.spans() {
            let slopes = &mut slopes[span.clone()];
            term.curvature(&z[span], barrier, slopes, &mut |weight, v| hessian.add(weight, v));
            for (piece, slope) in term.pieces.iter().zip(slopes) {
                gradient
                    .iter_mut()
                    .zip(&piece.coefficients)
                    .for_each(|(g, a)| *g += term.weight * *slope * a);
            }
        }
        let direction: Vec<f64> = hessian.solve(&gradient).iter().map(|x| -x).collect();
        let decrement = -dot(&gradient, &direction);
        (direction, decrement)
    }

    /// A step near the minimum along `direction`, by bracketing and bisection on the derivative. It is 0
    /// if the direction does not descend.
    fn line_search(&self, point: &[f64], direction: &[f64], barrier: f64) -> f64 {
        let z = self.pieces_at(point);
        let pieces = self.terms.iter().flat_map(|term| &term.pieces);
        let rates: Vec<f64> = pieces.map(|piece| dot(&piece.coefficients, direction)).collect();
        let penalty_rate = self.penalty_gradient(direction);
        let mut slopes = vec![0.0; z.len()];
        let mut derivative = |step: f64| {
            let moved: Vec<f64> = z.iter().zip(&rates).map(|(z, rate)| z + step * rate).collect();
            let mut sum = dot(&penalty_rate, point) + step * dot(&penalty_rate, direction);
            for (term, span) in self.spans() {
                term.slopes(&moved[span.clone()], barrier, &mut slopes[span.clone()]);
                sum += term.weight * dot(&slopes[span.clone()], &rates[span]);
            }
            sum
        };
        let initial = derivative(0.0);
        if !initial.is_finite() || initial >= 0.0 {
            return 0.0;
        }
        let (mut low, mut high, mut step) = (0.0, f64::INFINITY, 1.0);
        for _ in 0..200 {
            // The share of the initial descent that is left: negative beyond the minimum.
            let left = derivative(step) / initial;
            if (0.0..=0.1).contains(&left) || (step == 1.0 && left.abs() <= 0.01) {
                return step;
            }
            *(if left > 0.0 { &mut low } else { &mut high }) = step;
            step = match (low, high) {
                (_, f64::INFINITY) => 4.0 * low,
                (0.0, _) => high / 4.0,
                _ => low.midpoint(high),
            };
            if step == low || step == high {
                break;
            }
        }
        low
    }
}
