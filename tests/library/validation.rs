//! Figures that hold on new rows: folds that do not leak, and what is said of them.

use candle_linear::{Select, Split, Threshold, Validation};

use crate::*;

fn noise(count: usize, random: &mut Random) -> Vec<f64> {
    (0..count).map(|_| normal(random)).collect()
}

fn validated(data: &Dataset, options: &TrainOptions) -> (Model, Validation) {
    let (model, training) = train(data, options).unwrap();
    (model, training.validation.unwrap())
}

fn figure(validation: &Validation, key: &str) -> f64 {
    validation.metrics.figure(key).unwrap()
}

/// So many individuals of noise with a random side each, and `times` rows of each that differ by `jitter`.
fn individuals(
    method: Method,
    (count, columns): (usize, usize),
    times: usize,
    jitter: f64,
    seed: u64,
) -> Dataset {
    let random = &mut seeded(seed);
    let (centres, sides): (_, Vec<bool>) =
        (noise(count * columns, random), (0..count).map(|_| random.random()).collect());
    let values = centres.repeat(times).iter().map(|centre| centre + jitter * normal(random)).collect();
    dataset(values, columns, method.sides(&sides.repeat(times)))
}

#[test]
fn copies_of_noise_validate_at_chance() {
    let data = individuals(SOFTMAX, (200, 300), 5, 0.0, 7);
    let knn = TrainOptions { model: ModelKind::Knn, ..Default::default() };
    let sparse = with_features(&data, sparse(data.features()));
    each(
        [(&data, TrainOptions::default()), (&sparse, HINGE.automatic()), (&data, knn)],
        |(data, options)| {
            let validation = validated(data, options).1;
            assert!(
                validation.split == Split::Copies && figure(&validation, "accuracy") < 0.62,
                "{validation}"
            );
        },
    );
}

#[test]
fn rows_that_repeat_by_chance_are_split_like_any_others() {
    // Each of 12 values of a one-hot column has its own class, which can only be learnt from its repeats.
    let random = &mut seeded(1);
    let picks: Vec<usize> = (0..600).map(|_| random.random_range(0..12)).collect();
    let values =
        picks.iter().flat_map(|&pick| (0..12).map(move |column| f64::from(column == pick))).collect();
    let data = dataset(values, 12, Targets::classes(picks.iter().map(|pick| pick % 2)));
    let validation = validated(&data, &TrainOptions::default()).1;
    assert_eq!((validation.split, figure(&validation, "accuracy")), (Split::Shuffled, 1.0));
}

#[test]
fn a_group_stays_in_one_fold_under_every_task() {
    let groups: Vec<u32> = (0..1200).map(|row| row % 60).collect();
    let methods =
        [SOFTMAX, RIDGE, Method(Kind::LabelSets, Loss::Logistic), Method(Kind::Preferences, Loss::Hinge)];
    each(methods, |&method| {
        // Sixty individuals can look predictable by chance, so leads over a constant answer are averaged.
        let lead =
            |validation: &Validation| validation.metrics.headline().1 - validation.baseline.headline().1;
        let mut mean = 0.0;
        for seed in 0..8 {
            let data = individuals(method, (60, 80), 20, 0.05, seed);
            assert!(seed > 0 || lead(&validated(&data, &method.automatic()).1) > 0.25);
            let validation = validated(&data.with_groups(groups.clone()).unwrap(), &method.automatic()).1;
            let held = &validation.out_of_fold;
            let mut homes: Vec<_> = held.rows.iter().map(|&row| groups[row]).zip(&held.folds).collect();
            homes.sort();
            homes.dedup();
            assert_eq!((homes.len(), held.rows.len(), validation.split), (60, 1200, Split::Groups));
            mean += lead(&validation) / 8.0;
        }
        assert!(mean < 0.04, "{mean}");
    });
}

#[test]
fn random_walks_show_no_skill_on_later_rows() {
    let (rows, columns, random) = (600, 51, &mut seeded(3));
    let mut walks = noise(rows * columns, random);
    (columns..walks.len()).for_each(|place| walks[place] += walks[place - columns]);
    // The file is in no order of time.
    let days: Vec<usize> = (0..rows).map(|row| row * 7 % rows).collect();
    let values = days.iter().flat_map(|day| &walks[day * columns + 1..][..columns - 1]).copied().collect();
    let data = dataset(values, columns - 1, Targets::values(days.iter().map(|day| walks[day * columns])));
    assert!(figure(&validated(&data, &TrainOptions::default()).1, "r2") > 0.8);

    let timed = data.with_times(days.iter().map(|&day| day as f64).collect()).unwrap();
    let validation = validated(&timed, &TrainOptions::default()).1;
    let held = &validation.out_of_fold;
    assert!(held.rows.iter().zip(&held.folds).all(|(&row, &fold)| days[row] / 100 == fold + 1));
    assert!(!validation.beats_baseline && held.rows.len() == 500, "{}", validation.results());
}

#[test]
fn every_method_validates_by_group_and_by_time() {
    each(supervised(), |method| {
        let data = method.data((240, 4, 3), 5);
        let grouped = data.clone().with_groups((0..240).map(|row| row % 20).collect()).unwrap();
        let timed = |data: &Dataset| {
            data.clone().with_times((0..240).map(|row| f64::from(row % 20 * 3 + row / 80)).collect()).unwrap()
        };
        for (data, split) in
            [(timed(&data), Split::Time), (timed(&grouped), Split::Time), (grouped, Split::Groups)]
        {
            let validation = validated(&data, &TrainOptions { validate: true, ..method.options(0.01) }).1;
            assert!(validation.split == split && validation.metrics.headline().1.is_finite());
        }
    });
}

#[test]
fn out_of_fold_predictions_are_those_of_models_fitted_without_them() {
    each(
        supervised().filter(|method| {
            !matches!(method.0, Kind::Pairs | Kind::Relevance) && method.1 != Loss::EpsilonInsensitive
        }),
        |method| {
            let weights = (0..150).map(|row| [1.0, 2.0, 0.0, 1.0, 3.0][row % 5]).collect();
            let data = method.data((150, 4, 3), 2).with_weights(weights).unwrap();
            let options = TrainOptions { l2: vec![0.1, 0.100001], folds: Some(3), ..method.automatic() };
            let (model, validation) = validated(&data, &options);
            let held = &validation.out_of_fold;
            let (own, others): (Vec<usize>, _) =
                (0..held.rows.len()).partition(|&place| held.folds[place] == 1);
            let rows = |places: &[usize]| {
                data.select(&places.iter().map(|&place| held.rows[place]).collect::<Vec<_>>())
            };
            let right = fitted(&rows(&others), &TrainOptions { tolerance: 1e-6, ..method.options(0.1) }).0;
            let right = right.predict(rows(&own).features()).unwrap();
            // A hinge's best bias need not be unique, and trial fits are not certified.
            let tolerance = if matches!(method.1, Loss::Hinge | Loss::HingeMax) { 0.3 } else { 0.03 };
            assert_close(
                &held.predictions.scores[own[0] * right.outputs..][..right.scores.len()],
                &right.scores,
                tolerance,
            );
            let again = candle_linear::metrics::evaluate(
                &held.predictions,
                model.inputs(),
                &held.select(&data),
                &|_| {},
            );
            assert!(
                held.rows.len() == 120
                    && validation.metrics.is_weighted()
                    && again.unwrap() == validation.metrics
            );
        },
    );
}

#[test]
fn the_baseline_is_the_best_constant_answer() {
    let labels = (0..200).map(|row| u32::from(row % 4 == 0));
    let data = dataset(noise(600, &mut seeded(1)), 3, Targets::classes(labels));
    let Validation { baseline, beats_baseline, .. } = validated(&data, &TrainOptions::default()).1;
    let entropy = -(0.25 * 0.25f64.ln() + 0.75 * 0.75f64.ln());
    assert_close(
        &["accuracy", "log_loss", "auc"].map(|key| baseline.figure(key).unwrap()),
        &[0.75, entropy, 0.5],
        1e-6,
    );
    assert!(
        !beats_baseline
            && validated(&SOFTMAX.data((200, 5, 2), 1), &TrainOptions::default()).1.beats_baseline
    );
}

#[test]
fn the_selected_figure_picks_the_winner() {
    let l2 = vec![10.0, 1.0, 0.1, 1e-2, 1e-4];
    let ranking = Method(Kind::Relevance, Loss::SquaredHinge);
    let cases = [
        (SOFTMAX, Select::Accuracy, 1.0),
        (SOFTMAX, Select::Auc, 1.0),
        (HINGE, Select::LogLoss, -1.0),
        (RIDGE, Select::Mae, -1.0),
        (ranking, Select::Ndcg, 1.0),
    ];
    each(cases, |&(method, select, sign)| {
        let options = TrainOptions { l2: l2.clone(), select: Some(select), ..method.automatic() };
        let validation = validated(&method.data((120, 30, 3), 4), &options).1;
        let best = validation.candidates.iter().map(|tried| sign * tried.score).fold(f64::MIN, f64::max);
        let chosen = validation.candidates[validation.chosen].score;
        assert_close(&[sign * best, figure(&validation, validation.selected_by)], &[chosen, chosen], 1e-3);
    });
    let options = TrainOptions { select: Some(Select::Rmse), ..Default::default() };
    assert_refused(options.check(Task::Classify), &["`select: Rmse`", "`LogLoss`"]);
}

#[test]
fn the_path_ends_past_its_best_penalty() {
    // The signal lies in the small difference of two columns, so the best λ is far below the typical one.
    let random = &mut seeded(2);
    let (shared, hidden) = (noise(400, random), noise(400, random));
    let values = (0..400).flat_map(|row| [shared[row], shared[row] + 1e-2 * hidden[row]]).collect();
    let data = dataset(values, 2, Targets::values(hidden.iter().map(|value| value + 0.1 * normal(random))));
    let validation = validated(&data, &TrainOptions::default()).1;
    assert!(
        figure(&validation, "r2") > 0.98 && validation.chosen + 1 < validation.candidates.len(),
        "{validation}"
    );
}

#[test]
fn each_regression_target_gets_its_own_penalty() {
    let random = &mut seeded(5);
    let values = noise(400 * 20, random);
    let targets =
        values.chunks(20).flat_map(|x| [1.0 + 0.1 * x[0] - 0.05 * x[1], 1e6 * normal(random)]).collect();
    let data = dataset(values, 20, Targets::Values { names: names(2), values: targets });
    let [learn, test] = [0..200, 200..400].map(|rows| data.select(&rows.collect::<Vec<_>>()));
    each([Loss::Squared, Loss::EpsilonInsensitive], |&loss| {
        let (model, training) =
            train(&learn, &TrainOptions { loss: Some(loss), ..Default::default() }).unwrap();
        for metrics in [model.evaluate(&test, &|_| {}).unwrap(), training.validation.unwrap().metrics] {
            let r2 = |output: usize| serde_json::json!(metrics)["outputs"][output]["r2"].as_f64().unwrap();
            assert!(r2(0) > 0.99 && r2(1) > -0.06, "{metrics}");
        }
        let fit = training.fit.unwrap();
        assert!(fit.converged && fit.l2_per_target.len() == 2, "{fit}");
    });
}

#[test]
fn the_objective_of_several_penalties_is_the_sum_of_the_targets_optima() {
    let data = RIDGE.data((100, 30, 4), 3);
    let (fit, Targets::Values { values, .. }) = (certified(&data, &RIDGE.automatic()).1, data.targets())
    else {
        unreachable!()
    };
    let optimum = |(output, &l2): (usize, &f64)| {
        let alone = Dataset::new(
            data.features().clone(),
            Targets::values(values[output..].iter().step_by(4).copied()),
        )
        .unwrap();
        objective(&certified(&alone, &RIDGE.options(l2)).0, &alone, &RIDGE.options(l2))
    };
    assert_same_optimum(fit.objective, fit.l2_per_target.iter().enumerate().map(optimum).sum());
}

#[test]
fn rare_labels_get_a_tuned_threshold_by_default() {
    let (rows, labels, columns, random) = (4000, 30, 20, &mut seeded(6));
    let (values, truth) = (noise(rows * columns, random), noise(labels * columns, random));
    let mut set = |x: &[f64]| {
        let scores: Vec<f64> = truth
            .chunks(columns)
            .map(|w| 0.17 * w.iter().zip(x).map(|(w, x)| w * x).sum::<f64>() + normal(random))
            .collect();
        vec![(0..labels).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap() as u32]
    };
    let sets = values.chunks(columns).map(&mut set).collect();
    let data = dataset(values, columns, Targets::LabelSets { names: names(labels), sets });
    let [learn, test] = [0..2000, 2000..4000].map(|rows| data.select(&rows.collect::<Vec<_>>()));
    each([Loss::Logistic, Loss::SquaredHinge], |&loss| {
        let (model, validation) = validated(&learn, &TrainOptions { loss: Some(loss), ..Default::default() });
        let tuned = headline(&loaded(&saved(&model)).unwrap(), &test);
        let grid = (1..25)
            .map(|step| headline(&model.clone().with_threshold(0.02 * f64::from(step)).unwrap(), &test));
        assert!(tuned > 0.2 && tuned > grid.fold(0.0, f64::max) - 0.01, "{tuned}");
        assert!(headline(&model.clone().with_threshold(0.5).unwrap(), &test) < 0.6 * tuned);
        assert_close(&[figure(&validation, "micro_f1")], &[tuned], 0.03);
        assert_eq!(model.metadata()["format_version"], 3);
    });
    let each_label = TrainOptions { l2: vec![1e-2], select: Some(Select::MacroF1), ..Default::default() };
    assert_eq!(validated(&learn, &each_label).0.thresholds().len(), labels);
}

#[test]
fn every_classifier_of_two_classes_decides_by_its_threshold() {
    let data = SOFTMAX.data((300, 5, 2), 3);
    let kinds =
        [ModelKind::Knn, ModelKind::RiskScore].map(|model| TrainOptions { model, ..Default::default() });
    each(classifiers().map(|method| method.options(0.01)).chain(kinds), |options| {
        for threshold in [Threshold::At(0.2), Threshold::Auto] {
            let model =
                train(&data, &TrainOptions { threshold: Some(threshold), ..options.clone() }).unwrap().0;
            let answers = loaded(&saved(&model)).unwrap().predict(data.features()).unwrap();
            let right = answers
                .probabilities
                .as_ref()
                .unwrap()
                .chunks(2)
                .map(|p| u32::from(p[1] >= model.thresholds()[0] as f32));
            assert_eq!(answers.decisions, Decisions::Classes(right.collect()));
        }
    });
    let options = TrainOptions { threshold: Some(Threshold::Auto), ..Default::default() };
    assert_refused(train(&SOFTMAX.data((60, 3, 3), 1), &options), &["`threshold`", "3 classes"]);
}

#[test]
fn few_embeddings_of_each_class_give_honest_confidence() {
    // Unit vectors around class centres. A fifth of the columns hold only faint noise.
    let (classes, columns, random) = (20, 100, &mut seeded(8));
    let centres = noise(classes * columns, random);
    let mut draw = |rows: usize| {
        let mut row = |row: usize| {
            let cell = |column: usize| {
                if column < 80 {
                    0.45 * centres[row % classes * columns + column] + normal(random)
                } else {
                    0.25 * normal(random)
                }
            };
            let cells: Vec<f64> = (0..columns).map(cell).collect();
            let length = cells.iter().map(|cell| cell * cell).sum::<f64>().sqrt();
            cells.into_iter().map(move |cell| cell / length)
        };
        dataset(
            (0..rows).flat_map(&mut row).collect(),
            columns,
            Targets::classes((0..rows).map(|row| row % classes)),
        )
    };
    let test = draw(3000);
    for each_class in [10, 30] {
        let (model, fit) = certified(&draw(each_class * classes), &TrainOptions::default());
        let metrics = model.evaluate(&test, &|_| {}).unwrap();
        assert_close(
            &[metrics.figure("mean_confidence").unwrap()],
            &[metrics.figure("accuracy").unwrap()],
            0.05,
        );
        assert!(fit.scale == Scale::None && model.layer(&candle_core::Device::Cpu).is_ok(), "{fit}");
    }
}
