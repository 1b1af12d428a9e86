//! Every loss as a convex function of a few affine pieces `z_j = a_j·θ + c_j`, with its smoothed derivatives.
//!
//! A kink is written as a constraint and replaced by a logarithmic barrier of weight `μ`, which costs at
//! most `μ` per constraint at the minimum (Boyd and Vandenberghe, *Convex Optimization*, section 11.2).

use crate::reference::{dot, log_add_exp};

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// `z`.
    Linear,
    /// `z² / 2`.
    Square,
    /// `max(0, z)²`.
    PositiveSquare,
    /// `max(0, z_1, ..., z_m)`.
    Max,
    /// `log(1 + Σ exp z_j)`.
    LogSumExp,
}

pub struct Piece {
    pub coefficients: Vec<f64>,
    pub constant: f64,
}

impl Piece {
    pub fn at(&self, point: &[f64]) -> f64 {
        dot(&self.coefficients, point) + self.constant
    }
}

/// `weight · shape(pieces)`. Only `Max` and `LogSumExp` take more than one piece.
pub struct Term {
    pub weight: f64,
    pub shape: Shape,
    pub pieces: Vec<Piece>,
}

impl Term {
    /// The true value, with no smoothing.
    pub fn value(&self, z: &[f64]) -> f64 {
        let unweighted = match self.shape {
            Shape::Linear => z[0],
            Shape::Square => 0.5 * z[0] * z[0],
            Shape::PositiveSquare => z[0].max(0.0).powi(2),
            Shape::Max => z.iter().copied().fold(0.0, f64::max),
            Shape::LogSumExp => z.iter().copied().fold(0.0, log_add_exp),
        };
        self.weight * unweighted
    }

    /// Writes the smoothed shape's slope in each piece to `slopes`. For `Max` and `LogSumExp` these are
    /// probabilities, and the result is that of the constant piece 0.
    pub fn slopes(&self, z: &[f64], barrier: f64, slopes: &mut [f64]) -> f64 {
        let mu = barrier / self.weight;
        let top = z.iter().copied().fold(0.0, f64::max);
        let mut normalised = |share: &dyn Fn(f64) -> f64| {
            slopes.iter_mut().zip(z).for_each(|(slope, &z)| *slope = share(z));
            let zero = share(0.0);
            let total = zero + slopes.iter().sum::<f64>();
            slopes.iter_mut().for_each(|slope| *slope /= total);
            zero / total
        };
        match self.shape {
            Shape::LogSumExp => return normalised(&|z| (z - top).exp()),
            Shape::Max => {
                let height = epigraph_height(z, top, mu);
                return normalised(&|z| mu / (height + (top - z)));
            }
            Shape::Linear => slopes[0] = 1.0,
            Shape::Square => slopes[0] = z[0],
            // `min_t t² − μ log(t − z)` has the slope `2t = z + √(z² + 2μ)`.
            Shape::PositiveSquare => {
                let sum = z[0].abs() + (z[0] * z[0] + 2.0 * mu).sqrt();
                slopes[0] = if z[0] > 0.0 { sum } else { 2.0 * mu / sum };
            }
        }
        0.0
    }

    /// Gives `add` the smoothed term's Hessian in `θ` as a sum of `h v vᵀ`, and writes the slopes.
    pub fn curvature(&self, z: &[f64], barrier: f64, slopes: &mut [f64], add: &mut impl FnMut(f64, &[f64])) {
        let (mu, first) = (barrier / self.weight, &self.pieces[0].coefficients);
        let zero = self.slopes(z, barrier, slopes);
        match self.shape {
            Shape::Linear => {}
            Shape::Square => add(self.weight, first),
            Shape::PositiveSquare => add(self.weight * slopes[0] / (z[0] * z[0] + 2.0 * mu).sqrt(), first),
            // Both Hessians are `Σ q_j (a_j − ā)(a_j − ā)ᵀ`, with `q = p` for `LogSumExp` and `p² / μ` for
            // `Max`. West's weighted form of Welford's update gives that sum without cancellation.
            Shape::Max | Shape::LogSumExp => {
                let mass = |p: f64| if self.shape == Shape::Max { p * p / mu } else { p };
                let (mut total, mut mean) = (mass(zero), vec![0.0; first.len()]);
                for (piece, &slope) in self.pieces.iter().zip(&*slopes).filter(|pair| mass(*pair.1) > 0.0) {
                    let share = mass(slope) / (total + mass(slope));
                    let apart: Vec<f64> = piece.coefficients.iter().zip(&mean).map(|(a, m)| a - m).collect();
                    add(self.weight * total * share, &apart);
                    mean.iter_mut().zip(&apart).for_each(|(mean, apart)| *mean += share * apart);
                    total += mass(slope);
                }
            }
        }
    }
}

/// `t − top` for the `t` that minimises `t − μ Σ log(t − z_j)`, the piece 0 included.
///
/// The condition is `S(t) = Σ μ / (t − z_j) = 1`. Newton's method on the concave `1 / S` rises to it.
fn epigraph_height(z: &[f64], top: f64, mu: f64) -> f64 {
    let mut height = mu;
    for _ in 0..20 {
        let shares = z.iter().chain([&0.0]).map(|z| mu / (height + (top - z)));
        let (sum, squares) = shares.fold((0.0, 0.0), |(sum, squares), p| (sum + p, squares + p * p));
        height += mu * sum * (sum - 1.0) / squares;
        if sum - 1.0 < 1e-7 {
            break;
        }
    }
    height
}
