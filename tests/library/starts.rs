//! Starting from a saved model, and what becomes of a fit that ends badly.

use candle_linear::{Error, SolverKind};

use crate::*;

fn from(start: &Model, options: &TrainOptions) -> TrainOptions {
    TrainOptions { init: Some(loaded(&saved(start)).unwrap()), ..options.clone() }
}

#[test]
fn a_start_changes_no_optimum_and_is_never_made_worse() {
    let backends = [None, Some(Backend::Simd)];
    each(
        methods().into_iter().flat_map(|method| backends.map(|backend| (method, backend))),
        |&(method, backend)| {
            let (data, options) =
                (method.data((120, 6, 3), 1), TrainOptions { backend, ..method.options(1e-2) });
            let (best, cold) = certified(&data, &options);
            let other =
                fitted(&method.data((60, 6, 3), 2), &TrainOptions { backend, ..method.options(1.0) }).0;
            assert_same_optimum(certified(&data, &from(&other, &options)).1.objective, cold.objective);
            for start in [&best, &other] {
                let short = fitted(&data, &TrainOptions { max_passes: 2, ..from(start, &options) }).0;
                let [before, after] = [start, &short].map(|model| objective(model, &data, &options));
                // The one-class threshold moves to a score, which may cost a share of the tolerance.
                assert!(
                    after <= before + if method.0 == Kind::Unlabelled { 1e-4 } else { 1e-9 } * before.abs()
                );
            }
        },
    );
}

#[test]
fn a_start_at_the_optimum_saves_most_passes() {
    each([SOFTMAX, LOGISTIC, RIDGE], |method| {
        let data = method.data((400, 30, 4), 3);
        let options = TrainOptions { backend: Some(Backend::Simd), ..method.options(1e-3) };
        let start = certified(&data, &TrainOptions { tolerance: 1e-6, ..options.clone() }).0;
        assert!(certified(&data, &from(&start, &options)).1.passes <= 2);
    });
}

#[test]
fn a_start_keeps_its_basis_and_its_offsets() {
    let plain = RIDGE.data((80, 3, 1), 4);
    let far = rows_of(plain.features()).concat().iter().map(|value| value + 1.7e9).collect();
    let Targets::Values { values, .. } = plain.targets() else { unreachable!() };
    let far = dataset(far, 3, Targets::values(values.iter().map(|value| value + 1.7e9)));
    let rbf = TrainOptions { basis: Some(BasisKind::Rbf), ..RIDGE.options(1e-2) };
    each([(far, RIDGE.options(1e-2), None), (plain, rbf, Some(20))], |(data, options, basis_size)| {
        let (start, fit) = certified(data, &TrainOptions { basis_size: *basis_size, ..options.clone() });
        let (model, again) = fitted(data, &TrainOptions { max_passes: 1, seed: 9, ..from(&start, options) });
        assert_close(&[again.objective], &[fit.objective], 1e-6);
        assert_close(&saved(&model).get("weight"), &saved(&start).get("weight"), 1e-4);
    });
}

#[test]
fn a_start_that_means_nothing_for_the_rows_is_refused() {
    let (data, options) = (SOFTMAX.data((60, 4, 3), 5), SOFTMAX.options(1e-2));
    let pairs = Method(Kind::Classes(Multiclass::AllPairs), Loss::Hinge);
    let rbf = TrainOptions { basis: Some(BasisKind::Rbf), ..options.clone() };
    let knn = TrainOptions { model: ModelKind::Knn, ..Default::default() };
    let starts = [
        (train(&SOFTMAX.data((60, 5, 3), 5), &options), "5 features"),
        (train(&RIDGE.data((60, 4, 3), 5), &RIDGE.options(1.0)), "`task: Regress`"),
        (train(&data, &pairs.options(1.0)), "other splits"),
        (train(&data, &rbf), "`basis: Rbf`"),
        (train(&data, &knn), "linear model"),
    ];
    for (start, cause) in starts {
        assert_refused(train(&data, &from(&start.unwrap().0, &options)), &["`init`", cause]);
    }
}

/// No `f64` duals cancel finely enough along a column in these units.
#[test]
fn a_fit_far_from_certified_is_an_error_unless_its_passes_were_set() {
    let plain = SOFTMAX.data((100, 2, 2), 6);
    let values = rows_of(plain.features()).into_iter().flat_map(|row| [row[0], 1e25 * row[1]]);
    let data = dataset(values.collect(), 2, plain.targets().clone());
    let options = TrainOptions { scale: Some(Scale::None), ..SOFTMAX.options(1e-2) };
    assert!(matches!(train(&data, &options), Err(Error::NotConverged(_))));
    assert!(!fitted(&data, &TrainOptions { max_passes: 500, ..options.clone() }).1.converged);
    certified(&data, &TrainOptions { scale: Some(Scale::Standard), ..options });
}

#[test]
fn few_rows_of_many_columns_go_to_newton_unless_a_backend_is_named() {
    let (data, options) = (RIDGE.data((40, 3000, 1), 7), RIDGE.options(1e-1));
    assert_eq!(certified(&data, &options).1.solver, SolverKind::Newton);
    let named = TrainOptions { backend: Some(Backend::Simd), ..options };
    assert_eq!(certified(&data, &named).1.solver, SolverKind::QuasiNewton);
}

#[test]
fn a_column_too_small_for_single_precision_weights_is_left_unscaled() {
    let plain = SOFTMAX.data((100, 3, 3), 8);
    let values = rows_of(plain.features()).into_iter().flat_map(|row| [row[0], row[1], 1e-42 * row[2]]);
    let data = dataset(values.collect(), 3, plain.targets().clone());
    let weights = saved(&certified(&data, &SOFTMAX.options(1e-2)).0).get("weight");
    assert!(weights.iter().skip(2).step_by(3).all(|weight| weight.abs() < 1e-30));
}

#[test]
fn a_start_whose_outputs_do_not_sum_to_zero_is_no_slower_under_a_joint_loss() {
    let data = SOFTMAX.data((400, 30, 5), 9);
    let options = TrainOptions { backend: Some(Backend::Simd), ..SOFTMAX.options(1e-3) };
    let start = certified(&data, &LOGISTIC.options(1e-3)).0;
    assert!(certified(&data, &from(&start, &options)).1.passes <= certified(&data, &options).1.passes + 5);
}

/// Sparse features are not scaled by default, and a time that some rows lack cannot be shifted to zero.
#[test]
fn unix_times_among_sparse_features_are_certified_in_seconds_and_kept_in_milliseconds() {
    each([SOFTMAX, HINGE, RIDGE], |method| {
        let plain = method.data((3000, 12, 2), 10);
        let timed = |unit: f64| {
            let time = |row: usize| if row % 10 < 3 { 0.0 } else { unit * (1.7e9 + 997.0 * row as f64) };
            let rows = rows_of(plain.features()).into_iter().enumerate();
            let values = rows.flat_map(|(row, values)| values.into_iter().chain([time(row)]));
            with_features(&plain, sparse(&Matrix::from_vec(values.collect(), 13).unwrap()))
        };
        let seconds = certified(&timed(1.0), &method.options(1e-4)).1;
        assert_same_optimum(fitted(&timed(1e3), &method.options(1e-4)).1.objective, seconds.objective);
    });
}
