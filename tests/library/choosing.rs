//! What validation chooses: λ, and the calibration of probabilities.

use crate::*;

/// The first rows to train on, and 1,500 more to test on.
fn split(data: &Dataset) -> [Dataset; 2] {
    [0..data.rows() - 1500, data.rows() - 1500..data.rows()]
        .map(|rows| data.select(&rows.collect::<Vec<_>>()))
}

/// Only the first column tells the sides apart, by `distance` standard deviations.
fn blobs(method: Method, (rows, columns): (usize, usize), one_in: usize, distance: f64) -> [Dataset; 2] {
    let (random, sides) = (&mut seeded(1), (0..rows + 1500).map(|row| row % one_in == 0).collect::<Vec<_>>());
    let value = |place: usize| {
        normal(random) + distance * f64::from(place.is_multiple_of(columns) && sides[place / columns])
    };
    split(&dataset((0..sides.len() * columns).map(value).collect(), columns, method.sides(&sides)))
}

/// The automatic choice tests nearly as well as the best of a wide grid, chosen with hindsight.
#[track_caller]
fn assert_sensible(method: Method, [data, test]: &[Dataset; 2], slack: f64) -> Model {
    let (model, fit) = certified(data, &method.automatic());
    let grid = (-4..3).map(|power| headline(&fitted(data, &method.options(10f64.powi(power))).0, test));
    let (ours, best) = (headline(&model, test), grid.fold(f64::MIN, f64::max));
    assert!(ours >= best - slack, "{ours} against {best}: {fit}");
    model
}

const CHIEF: [Method; 4] = [SOFTMAX, HINGE, LOGISTIC, Method(LOGISTIC.0, Loss::Squared)];

#[test]
fn the_automatic_penalty_suits_separable_and_noisy_classes() {
    each(CHIEF, |&method| {
        assert_sensible(method, &blobs(method, (100, 5), 2, 10.0), 0.005);
        assert_sensible(method, &blobs(method, (100, 60), 2, 2.5), 0.04);
    });
}

#[test]
fn the_automatic_penalty_does_not_vanish_on_separable_rows() {
    each(classifiers(), |&method| {
        let fit = fitted(&blobs(method, (100, 5), 2, 10.0)[0], &method.automatic()).1;
        assert!(fit.l2 >= 1e-5, "{fit}");
    });
}

#[test]
fn the_automatic_penalty_sees_past_unscaled_noise_in_large_units() {
    each(CHIEF, |&method| {
        let [data, test] = blobs(method, (200, 2), 2, 4.0).map(|data| {
            let rows = rows_of(data.features()).into_iter().flat_map(|x| [0.003 * x[0], 300.0 * x[1]]);
            dataset(rows.collect(), 2, data.targets().clone())
        });
        let (model, fit) = fitted(&data, &TrainOptions { scale: Some(Scale::None), ..method.automatic() });
        assert!(headline(&model, &test) > 0.95, "{fit}");
    });
}

#[test]
fn the_automatic_penalty_keeps_rare_classes_in_sight() {
    each(CHIEF.into_iter().flat_map(|method| [(method, 1.5), (method, 3.0)]), |&(method, distance)| {
        let sets = blobs(method, (600, 8), 25, distance);
        let model = assert_sensible(method, &sets, 0.01);
        // The best possible AUC is 0.86 at the shorter distance.
        let auc = serde_json::json!(model.evaluate(&sets[1], &|_| {}).unwrap())["auc"].as_f64().unwrap();
        // With classes so uneven and close, though, the hinge's true optimum has no weights.
        assert!(auc > 0.75 || (method, distance) == (HINGE, 1.5), "{auc}");
    });
}

#[test]
fn the_automatic_penalty_suits_regression_in_any_unit() {
    let kinds = [(40, 30, 3.0), (200, 5, 1e-3), (60, 30, 100.0)];
    let losses = [Loss::Squared, Loss::EpsilonInsensitive];
    each(
        kinds.into_iter().flat_map(|kind| losses.map(|loss| (kind, loss))),
        |&((rows, columns, noise), loss)| {
            let random = &mut seeded(2);
            let values: Vec<f64> = (0..(rows + 1500) * columns).map(|_| normal(random)).collect();
            let targets: Vec<f64> =
                values.chunks(columns).map(|x| x.iter().sum::<f64>() + noise * normal(random)).collect();
            let sets = |unit: f64| {
                split(&dataset(values.clone(), columns, Targets::values(targets.iter().map(|t| unit * t))))
            };
            let method = Method(Kind::Values, loss);
            let r2 = headline(&assert_sensible(method, &sets(1.0), 0.1), &sets(1.0)[1]);
            for [data, test] in [1e-6, 1e6].map(sets) {
                assert_close(&[headline(&fitted(&data, &method.automatic()).0, &test)], &[r2], 0.02);
            }
        },
    );
}

#[test]
fn every_task_chooses_from_a_list_and_refits_on_all_rows() {
    each(supervised(), |method| {
        let data = method.data((120, 5, 3), 3);
        let options = TrainOptions { l2: vec![1e-2, 1e4, 1.0], folds: Some(3), ..method.automatic() };
        let training = train(&data, &options).unwrap().1;
        let (fit, validation) = (training.fit.unwrap(), training.validation.unwrap());
        let tried: Vec<f64> = validation.candidates.iter().map(|candidate| candidate.l2.unwrap()).collect();
        assert_eq!((&tried[..], tried[validation.chosen]), (&[1e4, 1.0, 1e-2][..], fit.l2));
        assert_same_optimum(fit.objective, certified(&data, &method.options(fit.l2)).1.objective);
    });
}

#[test]
fn every_classifier_gives_probabilities_that_match_its_accuracy() {
    let [data, test] = split(&SOFTMAX.data((2100, 6, 4), 4));
    let log_loss = |model: &Model| {
        serde_json::json!(model.evaluate(&test, &|_| {}).unwrap())["log_loss"].as_f64().unwrap()
    };
    let best = log_loss(&fitted(&data, &SOFTMAX.options(1e-3)).0);
    each(classifiers(), |method| {
        let model = fitted(&data, &method.options(1e-3)).0;
        let predictions = model.predict(test.features()).unwrap();
        let Decisions::Classes(decided) = predictions.decisions else { unreachable!() };
        let mut confidence = 0.0;
        for (row, class) in predictions.probabilities.unwrap().chunks(4).zip(decided) {
            assert_close(&[row.iter().sum::<f32>()], &[1.0], 1e-5);
            assert!(row.iter().all(|&p| p >= 0.0 && p <= row[class as usize]));
            confidence += f64::from(row[class as usize]) / 1500.0;
        }
        assert_close(&[confidence], &[headline(&model, &test)], 0.06);
        assert!(log_loss(&model) < 1.25 * best, "{} against {best}", log_loss(&model));
    });
}
