//! The duality gap: an upper bound on `F` at a saved model, and a lower bound on `F` everywhere.
//!
//! It keeps no state and trusts no solver. It works in `f64`, and adds a bound on every rounding to the
//! first result and takes it off the second. `docs/architecture.md` has the proof, in these symbols:
//!
//! ```text
//! F(W′, b′) ≥ ⟨α, s⟩ − L*(a) + ⟨v, W′ − W⟩ + ⟨r, b′ − b⟩ + R(W′),    v = αᵀ X,    r = Σ_i α_i
//! ```

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, MatMut, Par};
use rayon::prelude::*;

use super::balance::make_feasible;
use super::columns::times;
use super::sums::{Model, Sums, largest_size};
use super::{Bias, Problem, Saved};
use crate::loss::exact::rounding;
use crate::simd::vector::{CHUNK, dot, zipped};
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
    let Sums { totals, imbalance, mut gradient, largest, weighted } =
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
    let mut row_sums = vec![rounding(totals.rows as usize + 10); largest.len()];
    model.huge_columns.iter().for_each(|&column| row_sums[column] = compensated);
    let error = |column: usize| mean * (row_sums[column] * weighted[column] + per_feature * largest[column]);
    let gradient_error = (0..largest.len()).map(error).collect();
    gradient.iter_mut().for_each(|sum| *sum *= mean);
    let mut weights = Penalised::new(problem, &model.weights, gradient, gradient_error);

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

    let [penalty, penalty_bound] = weights.penalty_and_bound(problem);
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

/// The weights and `v` in the units in which the penalty sees them, [outputs, columns], with bounds on
/// the errors in each column of them.
struct Penalised {
    weights: Vec<f64>,
    weight_error: Vec<f64>,
    gradient: Vec<f64>,
    gradient_error: Vec<f64>,
}

impl Penalised {
    fn new(problem: &Problem, weights: &[f64], mut gradient: Vec<f64>, gradient_error: Vec<f64>) -> Self {
        let (columns, deviation) = (gradient_error.len(), &problem.columns.deviation);
        let largest = |matrix: &[f64]| {
            let rows = matrix.chunks_exact(columns);
            rows.fold(vec![0.0; columns], |most, row| zipped(&most, row, |most, value| value.abs().max(most)))
        };
        let Some((_, whitening)) = &problem.columns.unwhitened else {
            let weights: Vec<f64> =
                weights.iter().zip(deviation.iter().cycle()).map(|(w, d)| w * d).collect();
            gradient.iter_mut().zip(deviation.iter().cycle()).for_each(|(v, deviation)| *v /= deviation);
            let weight_error = largest(&weights).iter().map(|size| rounding(1) * size).collect();
            let gradient_error = zipped(&gradient_error, deviation, |error, deviation| error / deviation);
            return Self { weights, weight_error, gradient, gradient_error };
        };
        // The weights are `W L`, and `v` becomes `v L⁻ᵀ`. Substitution solves exactly with an `L` whose
        // entries are each a little off (Higham, theorem 8.5), and `L⁻¹` magnifies that by at most its norm.
        let (lower, own) = (whitening.lower.as_ref(), rounding(columns + 1));
        let sizes = Mat::from_fn(columns, columns, |row, column| lower[(row, column)].abs());
        let weight_error = times(&largest(weights), sizes.as_ref()).iter().map(|size| own * size).collect();
        let outputs = gradient.len() / columns;
        solve_lower_triangular_in_place(
            lower,
            MatMut::from_column_major_slice_mut(&mut gradient, columns, outputs),
            Par::Seq,
        );
        let errors =
            zipped(&gradient_error, &times(&largest(&gradient), sizes.transpose()), |error, size| {
                error + own * size
            });
        let gradient_error = vec![whitening.inverse_norm * dot(&errors, &errors).sqrt(); columns];
        Self { weights: times(weights, lower), weight_error, gradient, gradient_error }
    }

    /// Adds up `term` of each weight's place and column, on all cores.
    fn sum(&self, term: impl Fn(usize, usize) -> [f64; 2] + Sync) -> [f64; 2] {
        let (columns, add) = (self.weight_error.len(), |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]]);
        let row = |output: usize| {
            (0..columns).map(|column| term(output * columns + column, column)).fold([0.0; 2], add)
        };
        let outputs = (0..self.weights.len() / columns).into_par_iter().with_min_len(CHUNK.div_ceil(columns));
        outputs.map(row).collect::<Vec<_>>().into_iter().fold([0.0; 2], add)
    }

    fn penalty_and_bound(&self, problem: &Problem) -> [f64; 2] {
        let penalty = &*problem.penalty;
        let each = |place: usize, column: usize| {
            [0.0, self.weight_error[column]].map(|error| penalty.value(self.weights[place].abs() + error))
        };
        let [value, bound] = self.sum(each);
        [value, bound * (1.0 + rounding(self.weights.len() + 10))]
    }

    /// At most the least `minorant + ⟨v, W′ − W⟩ + R(W′)` over all `W′`, which is
    /// `minorant − ⟨v, W⟩ − R*(−v)`.
    fn least_total(&self, problem: &Problem, minorant: f64) -> f64 {
        let penalty = &*problem.penalty;
        // No loss is negative, so a share of a function below it is below it too. That keeps `R*` finite.
        let errors = self.gradient_error.iter().cycle();
        let steepest =
            self.gradient.iter().zip(errors).fold(0.0, |most, (v, error)| (v.abs() + error).max(most));
        let share = (penalty.steepest() / steepest * (1.0 - rounding(4))).min(1.0);
        if share < 1.0 && problem.datafit.adds_origin {
            // The origin's score can be negative.
            return f64::NEG_INFINITY;
        }
        let [sum, size] = self.sum(|place, column| {
            let (weight, v, error) = (self.weights[place], self.gradient[place], self.gradient_error[column]);
            // The term is convex in `v`, so it is greatest at one end of the range that `v` may lie in.
            let [low, high] =
                [v - error, v + error].map(|v| (penalty.conjugate(share * v), share * v * weight));
            let from_weight = share * (v.abs() + error) * self.weight_error[column];
            [(low.0 + low.1).max(high.0 + high.1) + from_weight, low.0 + high.0 + low.1.abs() + high.1.abs()]
        });
        share * minorant - sum - rounding(self.weights.len() + 10) * (size + share * minorant.abs())
    }
}
