//! The evaluations that the certificate needs.

use super::run::Solver;
use super::{Evaluation, Grade, Position, Scope};
use crate::Result;

/// The most steps in levelling the biases.
const LEVELLING: usize = 100;
/// A stretch must be well beyond the rounding of scores to clear a margin for certain.
const LEAST_STRETCH: f64 = 4e-6;
/// The share of the target that the gradient's rounding may come to.
const DISCORD: f64 = 0.02;
/// Until the value falls by this share, the changes added to a sharp gradient are too small to spoil it.
const MOVED: f64 = 1e-3;

impl Solver<'_> {
    /// The gap that levelling the plane here would probably show.
    pub(super) fn gap_in_prospect(&self) -> f64 {
        self.best.gap_in_prospect(&self.here)
    }

    /// Takes a bound if it is free or likely to close the gap, and says whether it has.
    pub(super) fn is_certified(&mut self) -> Result<bool> {
        self.clear_margins()?;
        let is_near = self.gap_in_prospect() <= 0.9 * self.best.target();
        let is_free = self.here.at.grade == Grade::Exact && self.best.is_level(&self.here);
        Ok((is_near || is_free) && self.certify()?)
    }

    /// On separable rows `F` is just a tiny penalty, and rows a hair short of their margins outweigh
    /// the tolerance. Stretching the point a little clears them all.
    fn clear_margins(&mut self) -> Result<()> {
        let (at, target) = (&self.here.at, self.best.target());
        let stretch = (0.25 * self.settings.tolerance).max(LEAST_STRETCH);
        let is_hair = at.value - at.minorant <= stretch * at.on_kinks * self.settings.unit;
        if self.settings.kinked
            && is_hair
            && self.gap_in_prospect() > target
            && at.minorant - self.best.bowl(&self.here) <= 0.3 * target
        {
            if at.grade == Grade::Rough {
                self.trusts_rough = false;
                return self.stand(Scope::Exact);
            }
            let mut point: Vec<f64> = self.here.point.iter().map(|value| value * (1.0 + stretch)).collect();
            let mut at = self.objective.evaluate(&mut point, Scope::Bias)?;
            if at.has_no_loss {
                at.kink_rounding = 0.0;
            }
            self.best.offer(&Position { at, point });
            self.objective.evaluate(&mut self.here.point, Scope::Bias)?;
            self.passes += 1;
        }
        Ok(())
    }

    /// Takes the bound here, and says whether the gap has closed. It always rests on exact products.
    pub(super) fn certify(&mut self) -> Result<bool> {
        let grade = self.here.at.grade;
        let levels = self.settings.biases > 0 && (grade != Grade::Exact || !self.best.is_level(&self.here));
        if levels {
            self.level()?;
        }
        if levels || grade != Grade::Exact {
            self.stand(Scope::Exact)?;
        }
        if !self.doubts_gradient() {
            self.best.bound_by(&self.here);
        }
        Ok(self.best.gap() <= self.best.target())
    }

    /// Whether rounding in the gradient matters, and a new sum could mend it. Equal rows round alike, and
    /// along collinear columns, such as the categories of a table, only a small penalty resists the error.
    pub(super) fn doubts_gradient(&self) -> bool {
        let at = &self.here.at;
        let has_moved = self.at_sharp.is_none_or(|before| before - at.value > MOVED * before.abs());
        has_moved && at.discord > DISCORD * self.best.target()
    }

    pub(super) fn sharpen(&mut self) -> Result<()> {
        self.objective.sharpen();
        self.stand(Scope::Exact)?;
        self.at_sharp = Some(self.here.at.value);
        Ok(())
    }

    /// A free bias tilts the plane, so the biases are minimised alone, which reads no features.
    fn level(&mut self) -> Result<()> {
        let (point, first) = (&mut self.here.point, self.here.at.gradient.len() - self.settings.biases);
        let at = match self.here.at.grade {
            Grade::Rough => self.objective.evaluate(point, Scope::Bias)?,
            _ => Evaluation { gradient: self.here.at.gradient[first..].to_vec(), ..self.here.at },
        };
        let mut bias = Position { point: point[first..].to_vec(), at };
        self.bias_descent.interrupt();
        for _ in 0..LEVELLING {
            if self.best.is_level(&bias) {
                break;
            }
            let (direction, _) =
                self.bias_descent.direction(&bias, &self.objective.preconditioner(Scope::Bias));
            let next = self.bias_descent.step(&bias, &direction, |bias, _| {
                point[first..].copy_from_slice(bias);
                self.objective.evaluate(point, Scope::Bias)
            })?;
            let Some(next) = next else {
                self.bias_descent.forget();
                break;
            };
            bias = next;
        }
        point[first..].copy_from_slice(&bias.point);
        Ok(())
    }
}
