//! The lasso and the elastic net: optima against `expected/lasso.json`, zeros, the search and its path.

use candle_linear::SolverKind;
use serde::Deserialize;

use crate::clusters::{shares, train_shares};
use crate::peers::real_data;
use crate::sweep::families::{Family, ORDINARY, Problem};
use crate::*;

#[derive(Debug, Deserialize)]
struct Case {
    data: String,
    task: Task,
    loss: Loss,
    scale: Scale,
    l1: f64,
    l2: f64,
    bias: bool,
    objective: f64,
}

fn with_l1(method: Method, l1: &[f64]) -> TrainOptions {
    TrainOptions { l1: Some(l1.to_vec()), ..method.automatic() }
}

fn smooth_methods() -> impl Iterator<Item = Method> {
    methods().into_iter().filter(|Method(kind, loss)| {
        matches!(loss, Loss::Softmax | Loss::Logistic | Loss::Squared | Loss::SquaredHinge)
            && matches!(kind, Kind::Classes(_) | Kind::LabelSets | Kind::Values)
            && *kind != Kind::Classes(Multiclass::AllPairs)
    })
}

/// The target is `3 x₀ − 2 x₁ + x₂` and a little noise.
fn three_of(rows: usize, columns: usize) -> Dataset {
    let random = &mut seeded(0);
    let values: Vec<f64> = (0..rows * columns).map(|_| normal(random)).collect();
    let targets = values.chunks(columns).map(|x| 3.0 * x[0] - 2.0 * x[1] + x[2] + 0.3 * normal(random));
    dataset(values.clone(), columns, Targets::values(targets.collect::<Vec<_>>()))
}

#[test]
fn optima_equal_those_of_other_solvers_on_dense_and_sparse_rows() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("../expected/lasso.json")).unwrap();
    each(cases, |case| {
        let dense = real_data(&case.data, case.task);
        let options = TrainOptions {
            loss: Some(case.loss),
            scale: Some(case.scale),
            bias: case.bias,
            l1: Some(vec![case.l1]),
            l2: vec![case.l2],
            ..Default::default()
        };
        for data in [with_features(&dense, sparse(dense.features())), dense] {
            let (model, fit) = certified(&data, &options);
            assert_eq!(fit.solver, SolverKind::CoordinateDescent);
            assert_same_optimum(objective(&model, &data, &options), case.objective);
            assert_same_optimum(fit.objective, case.objective);
            // The gap must cover the true excess, but for the rounding of sparse features to `f32`.
            assert!(fit.objective * (1.0 - fit.gap.unwrap()) <= case.objective * (1.0 + 1e-6));
        }
    });
}

/// On orthogonal columns of ±1, each weight is its least-squares value, shrunk.
#[test]
fn orthogonal_columns_are_soft_thresholded_to_exact_zeros() {
    let sign =
        |row: u32, column: u32| if (row & (column + 1)).count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
    let plain = [3.0, -1.5, 0.9, -0.2, 0.0];
    let values: Vec<f64> = (0..16).flat_map(|row| (0..5).map(move |column| sign(row, column))).collect();
    let targets: Vec<f64> = values.chunks(5).map(|x| 7.0 + reference::dot(x, &plain)).collect();
    let data = dataset(values, 5, Targets::values(targets));
    for (l2, right) in [(0.0, [2.0, -0.5, 0.0, 0.0, 0.0]), (1.0, [1.0, -0.25, 0.0, 0.0, 0.0])] {
        let (model, fit) = certified(&data, &TrainOptions { l2: vec![l2], ..with_l1(RIDGE, &[1.0]) });
        let file = saved(&model);
        assert_close(&file.get("weight"), &right, 1e-5);
        assert_close(&file.get("bias"), &[7.0], 1e-5);
        assert!(file.get("weight")[2..] == [0.0; 3] && fit.nonzero == Some(2) && file.json["l1"] == 1.0);
        assert_eq!(loaded(&file).unwrap().metadata(), model.metadata());
    }
}

#[test]
fn a_weight_of_three_equals_three_copies_under_every_loss() {
    each(smooth_methods(), |&method| {
        let (data, options) = (method.data((90, 120, 4), 1), with_l1(method, &[0.02]));
        let copies: Vec<usize> = (0..90).flat_map(|row| vec![row; row % 4]).collect();
        let weighted = data.clone().with_weights((0..90).map(|row| (row % 4) as f32).collect()).unwrap();
        let (model, fit) = certified(&weighted, &options);
        assert_same_optimum(fit.objective, objective(&model, &weighted, &options));
        assert_same_optimum(fit.objective, certified(&data.select(&copies), &options).1.objective);
    });
}

#[test]
fn the_search_finds_the_columns_that_matter_and_returns_its_path() {
    let data = three_of(120, 600);
    let (model, training) = train(&data, &with_l1(RIDGE, &[])).unwrap();
    let (fit, validation, weights) =
        (training.fit.unwrap(), training.validation.unwrap(), saved(&model).get("weight"));
    assert!(fit.converged && fit.l2 == 0.0 && fit.l1 == validation.candidates[validation.chosen].l1);
    assert_close(&weights[..3], &[3.0, -2.0, 1.0], 0.15);
    assert!(fit.nonzero.unwrap() < 60 && weights[3..].iter().all(|weight| weight.abs() < 0.1));

    let tried: Vec<f64> = validation.candidates.iter().map(|candidate| candidate.l1.unwrap()).collect();
    assert!(tried.is_sorted_by(|a, b| a > b) && fit.path.iter().map(|point| point.l1).eq(tried));
    assert!(fit.path[0].weights.is_empty());
    let first = fit.path.iter().find(|point| !point.weights.is_empty()).unwrap();
    assert_eq!((first.weights[0].output, first.weights[0].feature), (0, 0));
    for point in fit.path.iter().step_by(5) {
        let mut along = vec![0.0; 600];
        point.weights.iter().for_each(|weight| along[weight.feature] = weight.value);
        assert_close(&along, &saved(&certified(&data, &with_l1(RIDGE, &[point.l1])).0).get("weight"), 0.02);
    }
}

#[test]
fn every_loss_searches_and_gives_the_same_bytes_again() {
    each(smooth_methods(), |&method| {
        let data = method.data((150, 12, 3), 2);
        let [(model, fit), (again, _)] = [(); 2].map(|()| certified(&data, &with_l1(method, &[])));
        assert!(fit.path.len() > 5 && fit.nonzero.unwrap() > 0);
        assert_eq!(saved(&model).get("weight"), saved(&again).get("weight"));
    });
}

/// Any model bounds the optimum from above, so no gap may be less than the lead of a much closer fit.
#[test]
fn seeded_problems_are_certified_and_no_closer_fit_contradicts_a_gap() {
    let suits = |Problem { method, family, .. }: &Problem| {
        ORDINARY.contains(family) && smooth_methods().any(|own| (own.0, own.1) == (method.0, method.1))
    };
    let (problems, mut uncertified): (Vec<_>, _) =
        ((0..600).map(Problem::new).filter(suits).collect(), Vec::new());
    for problem in &problems {
        let Problem { data, options, number, .. } = problem;
        let l1 = Some(vec![0.03 * options.l2[0].sqrt()]);
        let l2 = if number % 4 == 0 { options.l2.clone() } else { vec![0.0] };
        let options = TrainOptions { l1, l2, backend: None, max_passes: 200, ..options.clone() };
        let (model, fit) = fitted(data, &options);
        let closer = fitted(data, &TrainOptions { tolerance: 1e-6, max_passes: 60, ..options.clone() }).0;
        let [ours, least] = [model, closer].map(|model| objective(&model, data, &options));
        assert!(ours - least <= (fit.gap.unwrap_or(1.0) + 1e-8) * ours, "{problem}: {ours}, {least}: {fit}");
        // The manual promises no certificate for unscaled columns in huge units.
        let is_in_huge_units =
            options.scale == Some(Scale::None) && matches!(problem.family, Family::Offsets | Family::Units);
        uncertified.extend((!fit.converged && !is_in_huge_units).then(|| format!("{problem}: {fit}")));
    }
    println!("{} of {} are not certified:\n{}", uncertified.len(), problems.len(), uncertified.join("\n"));
    assert!(50 * uncertified.len() <= problems.len());
}

#[test]
fn lists_of_both_penalties_are_crossed() {
    let options = TrainOptions { l2: vec![10.0, 0.0], ..with_l1(RIDGE, &[0.05, 2.0]) };
    let training = train(&three_of(100, 20), &options).unwrap().1;
    let fit = training.fit.unwrap();
    assert_eq!((fit.l1, fit.l2, fit.path.len()), (Some(0.05), 0.0, 2));
    assert_eq!(training.validation.unwrap().candidates.len(), 4);
}

#[test]
fn rows_with_nothing_to_learn_give_no_weights() {
    let constant_columns =
        dataset(vec![5.0; 60], 3, Targets::values((0..20).map(f64::from).collect::<Vec<_>>()));
    let constant_target = dataset((0..60).map(f64::from).collect(), 3, Targets::values(vec![2.0; 20]));
    for (data, l1) in [(&constant_columns, &[][..]), (&constant_target, &[]), (&three_of(20, 3), &[1e30])] {
        assert_eq!(fitted(data, &with_l1(RIDGE, l1)).1.nonzero, Some(0));
    }
}

#[test]
fn what_has_no_lasso_is_refused_by_name() {
    let (data, plain) = (SOFTMAX.data((40, 3, 3), 0), with_l1(SOFTMAX, &[0.1]));
    let cases = [
        (with_l1(HINGE, &[0.1]), "SquaredHinge"),
        (with_l1(SOFTMAX, &[-1.0]), "from 0"),
        (with_l1(SOFTMAX, &[f64::NAN]), "from 0"),
        (TrainOptions { multiclass: Some(Multiclass::AllPairs), ..with_l1(LOGISTIC, &[]) }, "AllPairs"),
        (TrainOptions { basis: Some(BasisKind::Rbf), ..plain.clone() }, "Rbf"),
        (TrainOptions { backend: Some(Backend::Tensor), ..plain.clone() }, "GPU"),
        (TrainOptions { model: ModelKind::Knn, l1: Some(vec![]), ..Default::default() }, "Knn"),
    ];
    each(cases, |(options, word)| assert_refused(train(&data, options), &["l1", word]));
    assert_refused(train_shares(&shares(&data, 2), &plain), &["l1", "processes"]);
}

/// As in spectra, a shared level makes all columns nearly equal, and only a difference of two tells the target.
#[test]
fn the_search_goes_on_through_a_level_stretch_of_collinear_columns() {
    let (rows, columns, random) = (40, 200, &mut seeded(0));
    let (mut features, mut values) = (Vec::new(), Vec::new());
    for _ in 0..rows {
        let (level, signal) = (normal(random), normal(random));
        let cell =
            |column: usize| level + 0.02 * signal * (column as f64 / 30.0).sin() + 1e-3 * normal(random);
        features.extend((0..columns).map(cell));
        values.push(signal);
    }
    let data = Dataset::new(Matrix::from_vec(features, columns).unwrap(), Targets::values(values)).unwrap();
    let (_, training) = train(&data, &TrainOptions { l1: Some(vec![]), ..Default::default() }).unwrap();
    assert!(training.fit.unwrap().converged);
    assert!(training.validation.unwrap().metrics.figure("r2").unwrap() > 0.9);
}
