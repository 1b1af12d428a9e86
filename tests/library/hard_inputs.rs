//! Inputs on which linear solvers are known to go wrong, under every loss that can meet them.

use std::sync::Mutex;

use crate::*;

fn alternating(rows: usize) -> Vec<bool> {
    (0..rows).map(|row| row % 2 == 1).collect()
}

fn sign(side: bool) -> f64 {
    if side { 1.0 } else { -1.0 }
}

#[test]
fn a_constant_column_gets_no_weight_and_a_tiny_one_decides() {
    let sides = alternating(1000);
    let values: Vec<f64> = sides.iter().flat_map(|&side| [100.1, 1e-10 * sign(side)]).collect();
    let wide = Matrix::from_vec(values, 2).unwrap();
    let forms = [Matrix::from_vec(wide.to_vec(), 2).unwrap(), sparse(&wide), wide];
    each(supervised().flat_map(|method| forms.clone().map(|form| (method, form))), |(method, form)| {
        let data = Dataset::new(form.clone(), method.sides(&sides)).unwrap();
        let model =
            certified(&data, &TrainOptions { scale: Some(Scale::Standard), ..method.options(1e-2) }).0;
        assert!(saved(&model).get("weight").iter().step_by(2).all(|&weight| weight == 0.0));
        assert!(headline(&model, &data) >= if method.0 == Kind::Values { 0.98 } else { 1.0 });
    });
}

#[test]
fn a_huge_penalty_leaves_the_class_frequencies() {
    let random = &mut seeded(1);
    let labels = Targets::classes((0..100).map(|row| u8::from(row % 4 > 0)));
    let data = dataset((0..500).map(|_| normal(random)).collect(), 5, labels);
    each(classifiers(), |method| {
        let model = certified(&data, &method.options(1e6)).0;
        let tolerance = if [SOFTMAX, LOGISTIC].contains(method) { 2e-3 } else { 2e-2 };
        assert_close(&probabilities(&model, &data), &[0.25, 0.75].repeat(100), tolerance);
    });
}

/// An informative column near 0.01 beside noise near 1,000.
fn mismatched_columns(noise: f64) -> (Vec<f64>, Vec<bool>) {
    let (random, sides) = (&mut seeded(2), alternating(300));
    let row = |&side: &bool| [0.01 + 0.003 * (sign(side) + normal(random)), 1000.0 + noise * normal(random)];
    (sides.iter().flat_map(row).collect(), sides)
}

#[test]
fn unscaled_columns_reach_the_double_precision_optimum() {
    each([1.0, 300.0], |&noise| {
        let ((values, sides), l2) = (mismatched_columns(noise), 1e-7);
        // Newton's method on one coordinate at a time. The free bias allows centring.
        let rows: Vec<[f64; 3]> = values.chunks(2).map(|x| [x[0] - 0.01, x[1] - 1000.0, 1.0]).collect();
        let lead =
            |w: &[f64; 3], row: usize| sign(sides[row]) * (0..3).map(|j| w[j] * rows[row][j]).sum::<f64>();
        let mut w = [0.0; 3];
        for j in (0..3).cycle().take(300) {
            let (mut slope, mut curvature) = if j < 2 { (l2 * w[j], l2) } else { (0.0, 0.0) };
            for (row, x) in rows.iter().enumerate() {
                let wrong = 1.0 / (1.0 + lead(&w, row).exp());
                slope -= wrong * sign(sides[row]) * x[j] / 300.0;
                curvature += wrong * (1.0 - wrong) * x[j] * x[j] / 300.0;
            }
            w[j] -= slope / curvature;
        }
        let loss = (0..300).map(|row| (-lead(&w, row)).exp().ln_1p()).sum::<f64>() / 300.0;
        let data = dataset(values, 2, LOGISTIC.sides(&sides));
        let options = TrainOptions { scale: Some(Scale::None), ..LOGISTIC.options(l2) };
        let right = loss + 0.5 * l2 * (w[0] * w[0] + w[1] * w[1]);
        assert_same_optimum(objective(&fitted(&data, &options).0, &data, &options), right);
    });
}

#[test]
fn unscaled_columns_do_as_well_as_scaled_ones_under_every_loss() {
    each(supervised().flat_map(|method| [(method, 1.0), (method, 300.0)]), |&(method, noise)| {
        let (values, sides) = mismatched_columns(noise);
        let data = dataset(values, 2, method.sides(&sides));
        let options = TrainOptions { scale: Some(Scale::None), ..method.options(1e-7) };
        // This penalty on the standardised informative column is the same one.
        let variance = rows_of(data.features()).iter().map(|x| (x[0] - 0.01).powi(2)).sum::<f64>() / 300.0;
        let rival = objective(&fitted(&data, &method.options(1e-7 / variance)).0, &data, &options);
        let ours = objective(&fitted(&data, &options).0, &data, &options);
        assert!(ours <= rival * (1.0 + 1e-4), "{ours} is above {rival}");
    });
}

#[track_caller]
fn assert_ends_well(data: &Dataset, options: &TrainOptions) -> (Model, Fit) {
    let (model, fit) = fitted(data, options);
    let file = saved(&model);
    assert!(file.get("weight").iter().chain(&file.get("bias")).all(|weight| weight.is_finite()));
    assert!(fit.passes < 1000 && fit.objective.is_finite(), "{fit}");
    assert!(!fit.converged || fit.gap.unwrap() <= options.tolerance, "{fit}");
    (model, fit)
}

#[test]
fn identical_rows_learn_nothing() {
    each(methods(), |method| {
        for value in [0.0, 3.0] {
            let data = dataset(vec![value; 80], 2, method.sides(&alternating(40)));
            assert_ends_well(&data, &TrainOptions { basis: None, ..method.automatic() });
            let model = assert_ends_well(&data, &method.options(1e-3)).0;
            if matches!(method.0, Kind::Classes(_)) {
                assert_close(&probabilities(&model, &data), &[0.5; 80], 1e-2);
            }
        }
    });
}

#[test]
fn separable_rows_without_a_penalty_end_and_claim_no_certificate() {
    let (random, sides) = (&mut seeded(3), alternating(60));
    let values: Vec<f64> =
        sides.iter().flat_map(|&side| [sign(side) + 0.1 * normal(random), normal(random)]).collect();
    each(supervised(), |method| {
        let data = dataset(values.clone(), 2, method.sides(&sides));
        let (model, fit) = assert_ends_well(&data, &method.options(0.0));
        assert!(!fit.converged && headline(&model, &data) > 0.98, "{fit}");
    });
}

#[test]
fn separable_rows_under_a_small_penalty_are_certified() {
    let (random, sides) = (&mut seeded(3), alternating(100));
    let value = |place: usize| {
        normal(random) + if place.is_multiple_of(5) { 5.0 * sign(sides[place / 5]) } else { 0.0 }
    };
    let values: Vec<f64> = (0..500).map(value).collect();
    each(supervised().flat_map(|method| [(method, 1e-4), (method, 1e-5)]), |&(method, l2)| {
        certified(&dataset(values.clone(), 5, method.sides(&sides)), &method.options(l2));
    });
}

#[test]
fn an_impossible_tolerance_ends_near_the_optimum_and_is_not_claimed() {
    each(methods(), |method| {
        let (data, options) = (method.data((80, 5, 3), 4), method.options(1e-2));
        let fit = assert_ends_well(&data, &TrainOptions { tolerance: 1e-14, ..options.clone() }).1;
        assert!(!fit.converged && fit.gap.unwrap() < 1e-4, "{fit}");
        assert_same_optimum(fit.objective, certified(&data, &options).1.objective);
    });
}

#[test]
fn a_label_that_is_always_or_never_present_is_learnt() {
    let sets: Vec<Vec<u32>> = (0..40).map(|row| if row < 20 { vec![0] } else { vec![0, 1] }).collect();
    let data = dataset((0..40).map(f64::from).collect(), 1, Targets::LabelSets { names: names(3), sets });
    each(methods().into_iter().filter(|method| method.0 == Kind::LabelSets), |method| {
        assert_eq!(headline(&assert_ends_well(&data, &method.options(1e-2)).0, &data), 1.0);
    });
}

#[test]
fn constant_targets_are_predicted() {
    let data = dataset((0..40).map(f64::from).collect(), 2, Targets::values([7.5; 20]));
    each([RIDGE, Method(Kind::Values, Loss::EpsilonInsensitive)], |method| {
        let model = assert_ends_well(&data, &method.automatic()).0;
        assert_close(&model.predict(data.features()).unwrap().scores, &[7.5; 20], 1e-6);
    });
}

#[test]
fn a_rare_class_is_named_and_a_sorted_file_gets_mixed_folds() {
    let labels: Vec<_> =
        [("ant", 6), ("bee", 6), ("moth", 1)].iter().flat_map(|&(name, n)| vec![name; n]).collect();
    let values = (0..13)
        .flat_map(|row| [row / 6 == 1, row / 6 == 2].map(|on| f64::from(on) + 0.01 * f64::from(row % 6)));
    let data = dataset(values.collect(), 2, Targets::classes(labels));
    let knn = TrainOptions { model: ModelKind::Knn, ..Default::default() };
    each(classifiers().map(Method::automatic).chain([knn]), |options| {
        let warnings = Mutex::new(String::new());
        let observer = |event: Event| {
            if let Event::Warning(text) = event {
                warnings.lock().unwrap().push_str(text);
            }
        };
        let options = TrainOptions { folds: Some(3), ..options.clone() };
        let (model, training) =
            train_with(&data, &options, &observer, &candle_linear::cluster::Alone).unwrap();
        let (warnings, validation) = (warnings.into_inner().unwrap(), training.validation.unwrap());
        assert!(warnings.contains("`moth`") && !warnings.contains("`ant`"), "{warnings}");
        assert!(
            validation.candidates.iter().all(|c| c.score.is_finite() && c.loss.is_none_or(f64::is_finite))
        );
        assert_eq!((validation.folds, validation.candidates[validation.chosen].score), (3, 1.0));
        assert!(probabilities(&model, &data).iter().all(|p| (0.0..=1.0).contains(p)));
    });
}

#[test]
fn the_fewest_rows_train_with_default_options() {
    each(methods().into_iter().flat_map(|method| [2, 3, 4].map(|rows| (method, rows))), |&(method, rows)| {
        let sides = alternating(rows);
        let data = dataset(sides.iter().map(|&side| sign(side)).collect(), 1, method.sides(&sides));
        let model = assert_ends_well(&data, &TrainOptions { basis: None, ..method.automatic() }).0;
        assert!(!matches!(method.0, Kind::Classes(_)) || headline(&model, &data) > 0.6);
    });
}

#[test]
fn unix_times_act_like_times_from_zero() {
    let random = &mut seeded(5);
    let times: Vec<f64> = (0..200).map(|_| random.random_range(0..600).into()).collect();
    let sides: Vec<bool> = times.iter().map(|&time| time >= 300.0).collect();
    let bases = [BasisKind::None, BasisKind::Rbf];
    each(supervised().flat_map(|method| bases.map(|basis| (method, basis))), |&(method, basis)| {
        let basis_size = (basis == BasisKind::Rbf).then_some(10);
        let options =
            TrainOptions { basis: Some(basis), basis_size, tolerance: 1e-6, ..method.options(1e-2) };
        let [near, far] = [0.0, 1.7e9].map(|start| {
            let data = dataset(times.iter().map(|time| start + time).collect(), 1, method.sides(&sides));
            loaded(&saved(&fitted(&data, &options).0)).unwrap().predict(data.features()).unwrap()
        });
        assert_close(&far.scores, &near.scores, 2e-2);
    });
}

#[test]
fn error_correcting_codes_are_sound_under_any_seed() {
    let method = Method(Kind::Classes(Multiclass::Ecoc), Loss::Squared);
    let data = method.data((12, 2, 3), 6);
    each(0..100, |&seed| {
        let model = fitted(&data, &TrainOptions { seed, ..method.options(1.0) }).0;
        let code: [Vec<i8>; 3] = serde_json::from_value(model.metadata()["code"].clone()).unwrap();
        assert!(code[0] != code[1] && code[0] != code[2] && code[1] != code[2]);
        assert!((0..code[0].len()).all(|output| code.iter().any(|word| word[output] != code[0][output])));
    });
}
