//! Sums of products in twice the precision of `f64`: `Dot2` of Ogita, Rump and Oishi, "Accurate sum and
//! dot product", 2005.

use std::ops::{Add, Neg, Sub};

/// The number `rounded + error`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Compensated {
    rounded: f64,
    error: f64,
}

impl Compensated {
    pub fn dot(a: &[f64], b: &[f64]) -> Self {
        let product = |(&a, &b): (&f64, &f64)| Self { rounded: a * b, error: a.mul_add(b, -(a * b)) };
        a.iter().zip(b).map(product).fold(Self::default(), Add::add)
    }

    pub fn value(self) -> f64 {
        self.rounded + self.error
    }
}

impl From<f64> for Compensated {
    fn from(rounded: f64) -> Self {
        Self { rounded, error: 0.0 }
    }
}

impl<T: Into<Compensated>> Add<T> for Compensated {
    type Output = Self;

    /// Knuth's `TwoSum`.
    fn add(self, other: T) -> Self {
        let other = other.into();
        let rounded = self.rounded + other.rounded;
        let taken = rounded - self.rounded;
        let lost = (self.rounded - (rounded - taken)) + (other.rounded - taken);
        Self { rounded, error: self.error + other.error + lost }
    }
}

impl Neg for Compensated {
    type Output = Self;

    fn neg(self) -> Self {
        Self { rounded: -self.rounded, error: -self.error }
    }
}

impl<T: Into<Compensated>> Sub<T> for Compensated {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self.add(other.into().neg())
    }
}
