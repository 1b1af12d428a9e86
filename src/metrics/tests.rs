//! Against scikit-learn's values, naive loops over pairs, and cases worked by hand.

use std::sync::Mutex;

use proptest::prelude::*;
use serde_json::{Value, from_value, json, to_value};

use super::*;
use crate::{Decisions, Event, Matrix, Preference, Targets, Task};

fn dataset(rows: usize, targets: Targets) -> Dataset {
    Dataset::new(Matrix::from_vec(vec![0u8; rows], 1).unwrap(), targets).unwrap()
}

fn scored(decisions: Decisions, scores: Vec<f32>, outputs: usize) -> Predictions {
    Predictions { decisions, scores, outputs, probabilities: None }
}

fn ranked(scores: &[f64]) -> Predictions {
    scored(Decisions::Values(scores.to_vec()), scores.iter().map(|&score| score as f32).collect(), 1)
}

fn figures(predictions: &Predictions, data: &Dataset) -> Value {
    to_value(evaluate(predictions, &data.inputs(), data, &|_| {}).unwrap()).unwrap()
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

#[test]
fn figures_match_scikit_learn() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../tests/expected/metrics.json")).unwrap();
    for case in cases {
        macro_rules! field {
            ($name:literal) => {
                from_value(case[$name].clone()).unwrap()
            };
        }
        let (weights, scores): (Vec<f32>, Vec<f32>) = (field!("weights"), field!("scores"));
        let data = dataset(weights.len(), field!("targets")).with_weights(weights).unwrap();
        let task = field!("task");
        let decisions = match task {
            Task::Classify => Decisions::Classes(field!("decisions")),
            Task::Multilabel => Decisions::LabelSets(field!("decisions")),
            _ => Decisions::Values(field!("decisions")),
        };
        let outputs = scores.len() / data.rows();
        let predictions = Predictions { decisions, scores, outputs, probabilities: field!("probabilities") };
        let found = figures(&predictions, &data);
        for (pointer, expected) in case["expected"].as_object().unwrap() {
            let found = found.pointer(pointer).and_then(Value::as_f64).unwrap();
            assert!((found - expected.as_f64().unwrap()).abs() < 1e-6, "{pointer}: {found}, not {expected}");
        }
        let (sum, weight) = validation_score(&Predictions { probabilities: None, ..predictions }, &data);
        let (name, value) = validation_metric(task, sum, weight);
        assert!((found[name].as_f64().unwrap() - value).abs() < 1e-12, "{name}");
    }
}

proptest! {
    #[test]
    fn auc_is_the_share_of_pairs_in_order(
        rows in prop::collection::vec((any::<bool>(), prop_oneof![any::<f32>(), (-2..3i8).prop_map(f32::from)]), 1..40),
    ) {
        let rows = [&rows[..], &[(false, 0.0), (true, -0.0)]].concat();
        let scores = |class: bool| rows.iter().filter(move |row| row.0 == class).map(|row| row.1);
        let credits: Vec<f64> = scores(true).flat_map(|a| scores(false).map(move |b| share::pair_credit(a, b))).collect();
        let data = dataset(rows.len(), Targets::classes(rows.iter().map(|row| row.0)));
        let predictions = scored(Decisions::Classes(vec![0; rows.len()]), rows.iter().map(|row| row.1).collect(), 1);
        let auc = figures(&predictions, &data)["auc"].as_f64().unwrap();
        prop_assert!((auc - credits.iter().sum::<f64>() / credits.len() as f64).abs() < 1e-12);
    }

    #[test]
    fn implied_pairs_match_the_same_pairs_listed(
        rows in prop::collection::vec((-2..5i8, 0..3u32, -3..3i8, 0..4u8), 1..40),
    ) {
        let scores: Vec<f64> = rows.iter().map(|row| row.2.into()).collect();
        let mut pairs = Vec::new();
        for (a, winner) in (0..).zip(&rows) {
            let losers = (0..).zip(&rows).filter(|(_, loser)| winner.1 == loser.1 && winner.0 > loser.0);
            pairs.extend(losers.map(|(b, _)| (a, b)));
        }
        let (relevance, groups) = rows.iter().map(|row| (f64::from(row.0), row.1)).unzip();
        let [implied, listed] = [Targets::Relevance { relevance, groups }, Targets::Pairs(pairs)].map(|targets| {
            let weights = rows.iter().map(|row| row.3.into()).collect();
            validation_score(&ranked(&scores), &dataset(rows.len(), targets).with_weights(weights).unwrap())
        });
        prop_assert_eq!(implied, listed);
    }
}

#[test]
fn a_listed_tie_counts_half() {
    let data = dataset(3, Targets::Pairs(vec![(0, 1), (0, 2), (1, 2), (2, 0)]));
    let found = figures(&ranked(&[2.0, 1.0, 1.0]), &data);
    assert_eq!((&found["pairwise_accuracy"], &found["ndcg"]), (&json!(0.625), &Value::Null));
}

#[test]
fn one_huge_group_stores_no_pairs() {
    let relevance: Vec<f64> = (0..200_000).map(f64::from).collect();
    // Moving the worst row to the top breaks one pair with each other row.
    let scores = [&[1e6], &relevance[1..]].concat();
    let data = dataset(200_000, Targets::Relevance { relevance, groups: vec![7; 200_000] });
    let pairs = 200_000.0 * 199_999.0 / 2.0;
    assert_eq!(validation_score(&ranked(&scores), &data), (pairs - 199_999.0, pairs));
}

#[test]
fn classes_match_by_name_and_an_unseen_one_is_wrong() {
    let inputs = dataset(3, Targets::classes(["a", "b", "c"])).inputs();
    let data = dataset(4, Targets::classes(["c", "b", "bb", "c"]));
    let probabilities = Some([[0., 0., 1.], [0., 1., 0.], [0., 1., 0.], [1., 0., 0.]].concat());
    let predictions =
        Predictions { probabilities, ..scored(Decisions::Classes(vec![2, 1, 1, 0]), vec![0.0; 12], 3) };
    let warnings = Mutex::new(String::new());
    let observer = |event: Event| *warnings.lock().unwrap() += &format!("{event:?}");
    let metrics = evaluate(&predictions, &inputs, &data, &observer).unwrap();
    assert!(warnings.lock().unwrap().contains("bb"));
    let found = to_value(&metrics).unwrap();
    assert_eq!((&found["accuracy"], &found["top_2_accuracy"]), (&json!(0.5), &json!(0.625)));
    assert_eq!(found["classes"][0]["recall"], Value::Null);
    let text = metrics.to_string();
    assert!(text.ends_with("c                   1  0  1   0\nbb                  0  1  0   0"), "{text}");
}

#[test]
fn thousands_of_classes_give_short_text_and_no_matrix() {
    let data = dataset(5000, Targets::classes(0..5000));
    let predictions =
        scored(Decisions::Classes((0..5000).map(|row| row / 2 * 2).collect()), vec![0.0; 5000], 1);
    let metrics = evaluate(&predictions, &data.inputs(), &data, &|_| {}).unwrap();
    assert_eq!(metrics.headline(), ("accuracy", 0.5));
    assert_eq!(to_value(&metrics).unwrap()["confusion"], Value::Null);
    assert!(metrics.to_string().lines().count() < 60 && metrics.to_string().contains("commonest mistakes"));
}

#[test]
fn preferences_mix_labels_and_pairs() {
    let rows = vec![Preference::Label(1), Preference::Pairs(vec![(0, 2), (1, 2)])];
    let data = dataset(2, Targets::Preferences { names: names(&["a", "b", "c"]), rows });
    let predictions = scored(Decisions::Classes(vec![2, 0]), vec![0., 1., 2., 5., 3., 3.], 3);
    assert_eq!(figures(&predictions, &data), json!({"rows": 2, "pairwise_accuracy": 0.625, "accuracy": 0.0}));
}

#[test]
fn outputs_match_by_name_and_a_constant_has_no_r2() {
    let data =
        dataset(3, Targets::Values { names: names(&["b", "a"]), values: vec![0.1, 1., 0.1, 2., 0.1, 3.] });
    let inputs = Inputs { names: names(&["a", "b"]), ..data.inputs() };
    let predictions = scored(Decisions::Values(vec![1., 0., 2., 0., 3., 0.]), vec![0.0; 6], 2);
    let found = to_value(evaluate(&predictions, &inputs, &data, &|_| {}).unwrap()).unwrap();
    assert_eq!((&found["outputs"][0]["r2"], &found["outputs"][1]["r2"]), (&json!(1.0), &Value::Null));
}

#[test]
fn outliers_are_counted() {
    let predictions = scored(Decisions::Outliers(vec![true, false]), vec![0.0; 2], 1);
    let data = dataset(2, Targets::Unlabelled).with_weights(vec![1.0, 3.0]).unwrap();
    let expected = json!({"rows": 2, "weighted": true, "outliers": 1, "outlier_share": 0.25});
    assert_eq!(figures(&predictions, &data), expected);
    assert!(evaluate(&predictions, &data.inputs(), &data, &|_| {}).unwrap().to_string().contains("weighted"));
}

#[test]
fn rejects_rows_that_do_not_fit() {
    let data = dataset(2, Targets::classes([0, 1]));
    let refusal = |decided: Vec<u32>, rows: &Dataset| {
        let predictions = scored(Decisions::Classes(decided), vec![0.0; 2], 1);
        evaluate(&predictions, &data.inputs(), rows, &|_| {}).unwrap_err().to_string()
    };
    assert!(refusal(vec![0, 2], &data).contains("not this model's"));
    assert!(refusal(vec![0, 1], &dataset(2, Targets::Unlabelled)).contains("no labels"));
    assert!(refusal(vec![0, 1], &data.clone().with_weights(vec![0.0; 2]).unwrap()).contains("weight 0"));
}
