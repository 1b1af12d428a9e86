//! `H = Uᵀ D U`, built from rank-one terms by Givens rotations without square roots (Gentleman, 1973).
//!
//! `H` is never formed, so a row of 1e9 among rows of 1 loses nine digits rather than eighteen. The
//! rotations commute with any scaling of the columns, so their units do not matter.

use crate::reference::dot;

pub struct Ldl {
    diagonal: Vec<f64>,
    /// Row `i` holds the entries of the unit upper triangle `U` after column `i`.
    upper: Vec<Vec<f64>>,
    scratch: Vec<f64>,
}

impl Ldl {
    /// `H = diag(diagonal)`, which must be positive.
    pub fn new(diagonal: Vec<f64>) -> Self {
        let size = diagonal.len();
        Self { diagonal, upper: (1..=size).map(|i| vec![0.0; size - i]).collect(), scratch: vec![0.0; size] }
    }

    /// `H += weight · v vᵀ`.
    pub fn add(&mut self, mut weight: f64, v: &[f64]) {
        self.scratch.copy_from_slice(v);
        for (i, (diagonal, row)) in self.diagonal.iter_mut().zip(&mut self.upper).enumerate() {
            let pivot = self.scratch[i];
            if pivot == 0.0 || weight < 1e-250 {
                continue;
            }
            let sum = *diagonal + weight * pivot * pivot;
            let (cosine, sine) = (*diagonal / sum, weight * pivot / sum);
            for (u, v) in row.iter_mut().zip(&mut self.scratch[i + 1..]) {
                (*u, *v) = (cosine * *u + sine * *v, *v - pivot * *u);
            }
            *diagonal = sum;
            weight *= cosine;
        }
    }

    /// `H⁻¹ b`.
    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        let mut x = b.to_vec();
        for (i, row) in self.upper.iter().enumerate() {
            let known = x[i];
            x[i + 1..].iter_mut().zip(row).for_each(|(x, u)| *x -= u * known);
        }
        for (i, row) in self.upper.iter().enumerate().rev() {
            x[i] = x[i] / self.diagonal[i] - dot(row, &x[i + 1..]);
        }
        x
    }
}
