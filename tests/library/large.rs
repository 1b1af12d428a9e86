//! Problems large enough for byte products, quantised copies and subsampled Hessians. The tensor backend has
//! none of those, so its optimum is the truth.

use half::f16;

use crate::clusters::{shares, train_shares};
use crate::optima::assert_honest;
use crate::*;

/// The same targets, with features that no byte holds exactly, each then changed by `change` of its
/// row, column and value.
fn floats(data: &Dataset, change: impl Fn(usize, usize, f64) -> f64) -> Dataset {
    let (random, columns) = (&mut seeded(0), data.features().columns());
    let each = |(place, value): (usize, f32)| {
        change(place / columns, place % columns, f64::from(value) + 0.05 * normal(random)) as f32
    };
    let values = data.features().to_vec().into_iter().enumerate().map(each).collect();
    with_features(data, Matrix::from_vec::<f32>(values, columns).unwrap())
}

fn bytes(data: &Dataset) -> Dataset {
    let values = data.features().to_vec().iter().map(|value| (value * 16.0) as u8).collect();
    with_features(
        data,
        Matrix::from_vec::<u8>(values, data.features().columns()).unwrap().with_unit(1.0 / 16.0),
    )
}

/// Returns the fit, having checked it against the tensor backend's and the float64 objective.
#[track_caller]
fn assert_optimal(data: &Dataset, options: &TrainOptions) -> Fit {
    let plain = certified(data, &TrainOptions { backend: Some(Backend::Tensor), ..options.clone() }).0;
    let (best, (model, fit)) = (objective(&plain, data, options), certified(data, options));
    assert_honest(&fit, objective(&model, data, options), best);
    assert_same_optimum(fit.objective, best);
    fit
}

#[test]
fn every_method_is_certified_on_the_true_features() {
    each(methods(), |method| {
        let data = method.data((2400, 850, 4), 1);
        let options = TrainOptions { scale: Some(Scale::None), ..method.options(0.3) };
        assert_optimal(&floats(&data, |_, _, value| value), &options);
        assert_optimal(&bytes(&data), &TrainOptions { scale: Some(Scale::Standard), ..options });
    });
}

#[test]
fn awkward_columns_do_not_mislead_a_quantised_copy() {
    type Change = fn(usize, usize, f64) -> f64;
    let changes: [(&str, Change); 5] = [
        ("constant", |_, column, value| if column % 5 == 0 { 7.5 * column as f64 } else { value }),
        ("spiked", |row, column, value| if row == 3 * column { 40.0 * value } else { value }),
        ("offset", |_, column, value| value + [0.0, 50.0, 1e3][column % 3]),
        ("units", |_, column, value| value * 10f64.powi(column as i32 % 4 - 2)),
        ("rare", |row, column, value| if column % 2 == 0 && row != column { 0.0 } else { value }),
    ];
    let data = Method(Kind::Classes(Multiclass::Joint), Loss::Softmax).data((8000, 150, 5), 2);
    each(changes, |(_, change)| {
        for (scale, l2) in [(Scale::None, 1e-2), (Scale::Standard, 1e-5)] {
            assert_optimal(
                &floats(&data, change),
                &TrainOptions { scale: Some(scale), l2: vec![l2], ..Default::default() },
            );
        }
    });
}

#[test]
fn subsampled_newton_steps_reach_the_optimum_in_few_passes() {
    let methods = [
        Method(Kind::Classes(Multiclass::Joint), Loss::Softmax),
        Method(Kind::Classes(Multiclass::Joint), Loss::SquaredHinge),
        Method(Kind::Classes(Multiclass::OneVsAll), Loss::Logistic),
    ];
    each(methods, |method| {
        let (data, random) = (method.data((18_000, 310, 8), 3), &mut seeded(3));
        let weights = (0..data.rows()).map(|_| random.random_range(0.2..2.0)).collect();
        let data = floats(&data, |_, _, value| value).with_weights(weights).unwrap();
        let options = method.options(1e-1);
        let fit = assert_optimal(&data, &options);
        assert!(fit.passes <= 20, "{fit}");
        assert_same_optimum(
            train_shares(&shares(&data, 3), &options).unwrap().1.fit.unwrap().objective,
            fit.objective,
        );
    });
}

#[test]
fn columns_that_a_sample_misses_do_not_stop_a_fit_without_a_penalty() {
    let method = Method(Kind::Classes(Multiclass::Joint), Loss::Softmax);
    let plain = method.data((18_000, 310, 8), 6);
    let rare = floats(
        &plain,
        |row, column, value| if column < 30 && row % 9000 != column { 0.0 } else { value.abs() },
    );
    each([bytes(&rare), rare], |data| {
        let options = |l2| TrainOptions { scale: Some(Scale::None), max_passes: 100, ..method.options(l2) };
        let (free, penalised) = (fitted(data, &options(0.0)).1, certified(data, &options(1e-3)).1);
        assert!(free.objective < penalised.objective, "{free} against {penalised}");
    });
}

#[test]
fn a_fit_without_a_proof_still_reports_its_true_objective() {
    let method = Method(Kind::Values, Loss::Squared);
    let data = floats(&method.data((20_000, 110, 2), 4), |_, _, value| f16::from_f64(value).into());
    for (l2, max_passes) in [(0.0, 1000), (0.0, 3), (1e-3, 3)] {
        let options = TrainOptions { max_passes, ..method.options(l2) };
        let (model, fit) = fitted(&data, &options);
        let recomputed = objective(&model, &data, &options);
        assert_honest(&fit, recomputed, recomputed);
    }
}

#[test]
fn calibrating_on_the_way_agrees_with_calibrating_by_folds() {
    each([Loss::Hinge, Loss::SquaredHinge, Loss::HingeMax], |&loss| {
        let method = Method(Kind::Classes(Multiclass::Joint), loss);
        let (data, options) = (method.data((10_000, 4, 4), 5), method.options(1e-2));
        let factor = |options| certified(&data, &options).0.metadata()["calibration"].as_f64().unwrap();
        let ratio = factor(options.clone()) / factor(TrainOptions { folds: Some(5), ..options });
        assert!((0.8..1.25).contains(&ratio), "{ratio}");
    });
}

#[test]
fn many_classes_reach_the_optimum_with_none_implied() {
    each([Loss::Softmax, Loss::SquaredHinge], |&loss| {
        let method = Method(Kind::Classes(Multiclass::Joint), loss);
        let data = floats(&method.data((6000, 64, 24), 7), |_, _, value| value);
        let fit = assert_optimal(&data, &method.options(1e-1));
        assert!(fit.passes <= 40, "{fit}");
    });
}

#[test]
fn a_tight_tolerance_does_not_let_the_biases_drift_together() {
    each(0..4, |&seed| {
        let method = Method(Kind::Classes(Multiclass::Joint), Loss::Softmax);
        let options = TrainOptions {
            tolerance: 1e-6,
            backend: Some(Backend::Tensor),
            max_passes: 100,
            ..method.options(1e-4)
        };
        let model = fitted(&method.data((1500, 8, 17), seed), &options).0;
        assert!(saved(&model).get("bias").iter().sum::<f64>().abs() < 1.0);
    });
}
