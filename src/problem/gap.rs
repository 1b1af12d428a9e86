//! The duality gap: an upper bound on `F` at a saved model, and a lower bound on `F` everywhere.
//!
//! It keeps no state and trusts no solver. It works in `f64`, and adds a bound on every rounding to the
//! first result and takes it off the second. `docs/architecture.md` has the proof, in these symbols:
//!
//! ```text
//! F(W′, b′) ≥ ⟨α, s⟩ − L*(a) + ⟨v, W′ − W⟩ + ⟨r, b′ − b⟩ + R(W′),    v = αᵀ X,    r = Σ_i α_i
//! ```

use super::balance::make_feasible;
use super::model::{Model, largest_size};
use super::penalised::Penalised;
use super::sums::Sums;
use super::{Bias, Problem, Saved};
use crate::loss::exact::rounding;
use crate::system::pages::blank;

/// A classification loss whose margin is beyond this is less than the least `f64`.
const FLAT_BEYOND: f64 = 750.0;

/// `lower ≤ F* ≤ F(saved) ≤ upper`.
pub(crate) struct Bounds {
    /// `F(saved)`, to about nine digits.
    pub(crate) value: f64,
    pub(crate) upper: f64,
    pub(crate) lower: f64,
    /// If the gap is wide: `lower` without the allowance for rounding in `v`. It proves nothing.
    pub(crate) likely_lower: f64,
    /// The model's scores [rows, width] against centred targets, which were computed on the way.
    pub(crate) scores: Vec<f32>,
}

impl Bounds {
    /// A bound on `(F − F*) / |F|`.
    pub(crate) fn relative_gap(&self) -> f64 {
        match self.upper - self.lower {
            0.0 => 0.0,
            gap if gap.is_finite() => gap / self.upper.abs() * (1.0 + rounding(2)),
            _ => f64::INFINITY,
        }
    }
}

/// Any `duals` give true bounds. Those of a point near the optimum give tight ones. They are left feasible.
pub(crate) fn duality_gap(problem: &Problem, saved: &Saved, duals: &mut Vec<f64>) -> Bounds {
    duals.resize(problem.datafit.loss.exact().duals_before(problem.columns.features.rows()), 0.0);
    make_feasible(problem, duals);
    let (model, datafit) = (Model::new(problem, saved), &problem.datafit);
    let mut scores = blank(problem.columns.features.rows() * datafit.loss.width());
    let Sums { totals, imbalance, gradient, largest, weighted } =
        Sums::new(problem, &model, duals, &mut scores);
    let mean = datafit.normaliser.recip();
    // Every sum over rows is within this of its size.
    let summed = rounding(totals.terms as usize + 10);
    // A compensated sum has a second-order error beside the few roundings of its terms and of its parts.
    let compensated = rounding(totals.tasks as usize + 4) + summed * summed;

    // How far `r` may be from zero, and how far `v` from its true value, column by column.
    let unbalanced = imbalance.iter().map(|sum| sum.abs()).sum::<f64>()
        + totals.slope_error
        + compensated * totals.slope_size;
    // How far an optimal bias can move when the largest score moves by one.
    let bias_factor = match datafit.bias {
        Bias::Free if datafit.loss.compares_outputs() => 2.0 * datafit.outputs as f64,
        Bias::Free => 1.0,
        Bias::Zero | Bias::Irrelevant => 0.0,
    };
    let per_feature = totals.slope_error + bias_factor * unbalanced;
    let plain = rounding(totals.rows as usize + 10);
    let error = |column: usize| {
        let row_sum = if model.huge_columns.contains(&column) { compensated } else { plain };
        mean * (row_sum * weighted[column] + per_feature * largest[column])
    };
    let gradient_error = (0..largest.len()).map(error).collect();
    let mut weights = Penalised::new(problem, &model, gradient, mean, gradient_error);

    // Some minimiser's bias is this close, apart from what `gradient_error` has paid for.
    let largest_target = datafit.loss.exact().margins().and_then(|margins| margins.largest_target());
    let largest_bias = largest_size(&model.bias) + model.bias_error;
    let flat_beyond = problem.cluster.total(largest_target.unwrap_or(FLAT_BEYOND));
    let bias_reach = bias_factor * (totals.largest_score + 2.0 * largest_bias + flat_beyond);
    let minorant = mean
        * (totals.line
            - totals.conjugate
            - totals.line_error
            - summed * (totals.line_size + totals.conjugate_size)
            - totals.slope_error * totals.largest_score
            - unbalanced * bias_reach);

    let [penalty, penalty_bound] = weights.penalty_and_bound(&*problem.penalty);
    let (value, upper) =
        (mean * totals.value + penalty, mean * (totals.loss + summed * totals.loss_size) + penalty_bound);
    let lower = weights.least_total(problem, minorant);
    let mut likely_lower = lower;
    if upper - lower > 1e-3 * upper.abs() {
        weights.gradient_error.fill(0.0);
        likely_lower = weights.least_total(problem, minorant);
    }
    // No loss or penalty is negative. Overflow proves nothing.
    let floor = if datafit.adds_origin { f64::NEG_INFINITY } else { 0.0 };
    Bounds {
        value,
        upper: if upper.is_nan() { f64::INFINITY } else { upper },
        lower: lower.max(floor),
        likely_lower: likely_lower.max(floor),
        scores,
    }
}
