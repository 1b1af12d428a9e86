//! Inputs on which a solver can diverge, stall, or certify a point that is not the optimum.

use crate::peers::real_data;
use crate::sweep::families::{noisy_scores, normal_table};
use crate::sweep::judge::Verdict;
use crate::*;

const BACKENDS: [Option<Backend>; 3] = [None, Some(Backend::Simd), Some(Backend::Tensor)];
const FIVE_LOSSES: [Loss; 5] =
    [Loss::Softmax, Loss::Hinge, Loss::HingeMax, Loss::SquaredHinge, Loss::Logistic];

fn product<A: Copy, B: Copy>(
    first: impl IntoIterator<Item = A>,
    second: impl IntoIterator<Item = B> + Clone,
) -> Vec<(A, B)> {
    first.into_iter().flat_map(|a| second.clone().into_iter().map(move |b| (a, b))).collect()
}

fn single_precision(rows: &[Vec<f64>], targets: Targets) -> Dataset {
    let values = rows.iter().flatten().map(|&x| x as f32).collect();
    Dataset::new(Matrix::from_vec(values, rows[0].len()).unwrap(), targets).unwrap()
}

/// Standard normal rows, and two sides from a noisy linear rule.
fn two_sides(method: Method, rows: usize, columns: usize, seed: u64) -> (Vec<Vec<f64>>, Targets) {
    let random = &mut seeded(seed);
    let features = normal_table(rows, columns, random);
    let sides: Vec<bool> = noisy_scores(&features, 1, random).iter().map(|scores| scores[0] > 0.0).collect();
    (features, method.sides(&sides))
}

/// Unit noise about class centres of the given spread.
fn blobs((rows, columns, classes): (usize, usize, usize), spread: f64) -> (Vec<Vec<f64>>, Targets) {
    let random = &mut seeded(1);
    let (centres, mut features) =
        (normal_table(classes, columns, random), normal_table(rows, columns, random));
    for (row, centre) in features.iter_mut().zip(centres.iter().cycle()) {
        row.iter_mut().zip(centre).for_each(|(x, centre)| *x += spread * centre);
    }
    (features, Targets::classes((0..rows).map(|row| row % classes)))
}

fn unscaled(method: Method, l2: f64, backend: Option<Backend>) -> TrainOptions {
    TrainOptions { scale: Some(Scale::None), backend, ..method.options(l2) }
}

#[track_caller]
fn assert_truthful(model: &Model, fit: &Fit, data: &Dataset, options: &TrainOptions) {
    let verdict = Verdict::new(model, data, options);
    let faults = verdict.faults(fit, options.tolerance);
    assert!(faults.is_empty(), "{faults:?}: {fit}, against {verdict:?}");
    assert!(verdict.is_sharp(), "the independent solver fell short: {verdict:?}");
}

/// Certified, and the independent solver agrees.
#[track_caller]
fn optimal(data: &Dataset, options: &TrainOptions) -> (Model, Fit) {
    let (model, fit) = certified(data, options);
    assert_truthful(&model, &fit, data, options);
    (model, fit)
}

/// For problems too large for the independent solver: certified, with the objective of the saved file.
#[track_caller]
fn certified_as_saved(data: &Dataset, options: &TrainOptions) -> Fit {
    let (model, fit) = certified(data, options);
    let recomputed = objective(&model, data, options);
    assert!(
        (fit.objective - recomputed).abs() <= 1e-7 * recomputed,
        "the file gives {recomputed}, not {fit}"
    );
    fit
}

/// Standardising undoes a column's unit, so the optimum is that of the rows as drawn.
#[test]
fn a_column_in_units_of_1e_minus_33_leaves_the_optimum_as_it_was() {
    let (mut features, targets) = blobs((4000, 200, 40), 0.3);
    let plain = certified(&single_precision(&features, targets.clone()), &SOFTMAX.options(1e-3)).1;
    features.iter_mut().for_each(|row| row[17] *= 1e-33);
    let data = single_precision(&features, targets);
    each(BACKENDS, |&backend| {
        let fit = certified_as_saved(&data, &TrainOptions { backend, ..SOFTMAX.options(1e-3) });
        assert_same_optimum(fit.objective, plain.objective);
    });
}

#[test]
fn one_sentinel_cell_does_not_hide_the_optimum() {
    each(product(product([SOFTMAX, LOGISTIC, HINGE], BACKENDS), 0..8), |&((method, backend), seed)| {
        let (mut features, targets) = two_sides(method, 2000, 3, seed);
        let place = seed as usize;
        features[211 * place][place % 3] = [99_999_999.0, 999_999_999.0][place % 2];
        optimal(&single_precision(&features, targets), &unscaled(method, 1e-2, backend));
    });
}

/// The sentinel row's score is 1e9 times the sum of the weights, which `f32` weights may be unable to
/// make small enough. So the fit need not be certified, but all that it claims must hold.
#[test]
fn ridge_with_a_whole_row_of_sentinels_claims_nothing_untrue() {
    each(product(product([1e-2, 1.0], BACKENDS), 0..6), |&((l2, backend), seed)| {
        let random = &mut seeded(seed);
        let mut features = normal_table(500, 3 + seed as usize, random);
        let targets = Targets::values(noisy_scores(&features, 1, random).concat());
        features[83 * seed as usize].fill(999_999_999.0);
        let data = single_precision(&features, targets);
        let options = TrainOptions { max_passes: 1000, ..unscaled(RIDGE, l2, backend) };
        let (model, fit) = fitted(&data, &options);
        assert_truthful(&model, &fit, &data, &options);
    });
}

#[test]
fn the_bias_reaches_the_log_odds_of_extreme_class_weights() {
    each(product([1e5f32, 1e7, 1e8, 1e9], BACKENDS), |&(heavy, backend)| {
        let features = normal_table(400, 5, &mut seeded(1));
        let sides: Vec<bool> = (0..features.len()).map(|row| row % 2 == 1).collect();
        let weights = sides.iter().map(|&side| if side { 1.0 } else { heavy }).collect();
        let data = single_precision(&features, LOGISTIC.sides(&sides)).with_weights(weights).unwrap();
        let (model, _) = optimal(&data, &TrainOptions { backend, ..LOGISTIC.options(100.0) });
        // An error δ in the bias raises F by a share δ² / (2 + 2 ln heavy), so the tolerance allows 0.07.
        let (bias, log_odds) = (saved(&model).get("bias")[0], -f64::from(heavy).ln());
        assert!((bias - log_odds).abs() <= 0.07, "{bias} is not {log_odds}");
    });
}

#[test]
fn wide_rows_under_a_tiny_penalty_reach_the_optimum() {
    each(product(product([1e-7, 1e-8, 1e-9, 1e-10], BACKENDS), 0..3), |&((l2, backend), seed)| {
        let (features, targets) = two_sides(LOGISTIC, 40, 80, seed);
        optimal(&single_precision(&features, targets), &TrainOptions { backend, ..LOGISTIC.options(l2) });
    });
}

fn nearly_unpenalised(loss: Loss) -> TrainOptions {
    TrainOptions { loss: Some(loss), l2: vec![1e-6], ..Default::default() }
}

#[test]
fn wine_and_iris_are_certified_at_once_under_a_tiny_penalty() {
    each(product(["wine", "iris"], FIVE_LOSSES), |&(name, loss)| {
        let (_, fit) = optimal(&real_data(name, Task::Classify), &nearly_unpenalised(loss));
        assert!(fit.passes <= 200, "{fit}");
    });
}

#[cfg(feature = "formats")]
#[test]
fn digits_are_certified_under_a_tiny_penalty() {
    let data = candle_linear::io::digits().train;
    each(product(FIVE_LOSSES, [Scale::Standard, Scale::None]), |&(loss, scale)| {
        certified_as_saved(&data, &TrainOptions { scale: Some(scale), ..nearly_unpenalised(loss) });
    });
}

/// Each of the 4,950 outputs sees 20 rows, which are separable once there are as many columns.
#[test]
fn all_pairs_of_many_small_classes_take_tens_of_passes() {
    let options = Method(Kind::Classes(Multiclass::AllPairs), Loss::Hinge).options(1e-2);
    each([3, 20, 64], |&columns| {
        let (features, targets) = blobs((1000, columns, 100), 1.0);
        let data = single_precision(&features, targets);
        let fit = if columns <= 3 { optimal(&data, &options).1 } else { certified_as_saved(&data, &options) };
        assert!(fit.passes < 100, "{fit}");
    });
}
