//! Planted scores must be found again.

use proptest::prelude::*;
use rand::RngExt;

use super::*;
use crate::{Column, Dataset, Schema, TableSchema, Targets};

fn dataset<T: crate::Element>(values: Vec<T>, labels: &[bool]) -> Dataset {
    let columns = values.len() / labels.len();
    Dataset::new(Matrix::from_vec(values, columns).unwrap(), Targets::classes(labels)).unwrap()
}

/// Patients whose log-odds are −3 + 0.8 · (3 if age ≥ 75, 2 if pressure < 100, 1 if not in Oslo).
fn patients(rows: usize) -> Dataset {
    let mut random = crate::system::random::seeded(3);
    let (mut values, mut labels) = (Vec::new(), Vec::new());
    for _ in 0..rows {
        let (age, pressure) = (f64::from(random.random_range(40..95)), random.random_range(70.0..180.0));
        let city = random.random_range(0..3);
        values.extend([random.random(), age, pressure]);
        values.extend([0, 1, 2].map(|each| f64::from(city == each)));
        let total = 3.0 * f64::from(age >= 75.0) + 2.0 * f64::from(pressure < 100.0) + f64::from(city != 1);
        labels.push(random.random_bool(logistic::sigmoid(0.8 * total - 3.0)));
    }
    let mut columns =
        ["noise", "age", "pressure"].map(|name| Column::Number { name: name.into(), fill: 80.0 }).to_vec();
    columns.push(Column::Text {
        name: "city".into(),
        categories: ["Lima", "Oslo", "Pune"].map(Into::into).into(),
    });
    dataset(values, &labels)
        .with_schema(Schema::Table(TableSchema { columns, ..Default::default() }))
        .unwrap()
}

#[test]
fn finds_a_planted_score() {
    let data = patients(20_000);
    let score = fit(&data, 3).unwrap();
    let lines: Vec<_> = score.conditions().iter().map(|c| (c.describe(data.schema()), c.points)).collect();
    let planted = [("age ≥ 75", 3), ("pressure < 100", 2), ("city is not Oslo", 1)];
    assert_eq!(lines, planted.map(|(words, points)| (words.to_owned(), points)));
    assert!((score.slope() - 0.8).abs() < 0.04 && (score.intercept() + 3.0).abs() < 0.15, "{score:?}");

    // At the optimum of a logistic fit, the risks add up to the number of cases.
    let cases: f64 = score.observed().iter().map(|classes| classes[1]).sum();
    let probabilities = score.predict(data.features()).probabilities.unwrap();
    assert!((probabilities.chunks(2).map(|row| f64::from(row[1])).sum::<f64>() - cases).abs() < 0.05);
    assert_eq!(score.observed().iter().flatten().sum::<f64>(), 20_000.0);
    let card = score.card(&data.inputs());
    assert!(card.contains("\nage ≥ 75              +3\n") && card.contains("risk of true"), "{card}");
    assert!(card.contains("meeting: age ≥ 75; pressure < 100."), "{card}");
}

#[test]
fn weights_equal_repeated_rows() {
    let data = patients(600);
    let copies = |row: usize| [0, 1, 3][row % 3];
    let repeated: Vec<usize> = (0..600).flat_map(|row| std::iter::repeat_n(row, copies(row))).collect();
    let expected = fit(&data.select(&repeated), 5).unwrap();
    let weighted = data.with_weights((0..600).map(|row| copies(row) as f32).collect()).unwrap();
    assert_eq!(fit(&weighted, 5).unwrap(), expected);
}

#[test]
fn separable_rows_get_one_condition_and_no_certainty() {
    let labels: Vec<bool> = (0..60).map(|row| row >= 30).collect();
    let times = (0..60).map(|row| 1.7e9 + f64::from(10 * row)).collect();
    let tenths = (0..60).map(|row| [0.6f32, 0.7][row / 30]).collect();
    for (data, threshold) in [(dataset(times, &labels), 1_700_000_300.0), (dataset(tenths, &labels), 0.7)] {
        let score = fit(&data, 5).unwrap();
        assert_eq!(
            score.conditions,
            [Condition { feature: 0, threshold, at_least: true, indicator: false, points: 1 }]
        );
        assert_eq!(score.observed, [[30.0, 0.0], [0.0, 30.0]]);
        assert!(score.risk(0) > 0.001 && score.risk(1) < 0.999);
    }
}

#[test]
fn times_read_as_dates() {
    let columns = vec![Column::Time { name: "seen".into(), fill: 0.0 }];
    let condition = Condition { feature: 0, threshold: 1.7e9, at_least: false, indicator: false, points: 1 };
    let words = condition.describe(&Schema::Table(TableSchema { columns, ..Default::default() }));
    assert_eq!(words, "seen is before 2023-11-14 22:13:20 UTC");
}

#[test]
fn thresholds_are_round() {
    let features = Matrix::from_vec(vec![0f64], 1).unwrap();
    for (low, high, expected) in [
        (74., 75., 75.),
        (75., 76., 76.),
        (0., 1., 1.),
        (96.2, 103.9, 100.),
        (0.131, 0.158, 0.15),
        (-7., -3., -5.),
    ] {
        assert_eq!(bins::roundest(low, high, &features), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn any_small_table_gives_a_sound_score_or_a_refusal(
        rows in prop::collection::vec((-2..3i8, -1e30..1e30f64, any::<bool>(), -30..30i32), 2..30),
        terms in 1..=MAX_TERMS,
        weighted: bool,
    ) {
        let labels: Vec<bool> = rows.iter().map(|row| row.2).collect();
        let data = dataset(rows.iter().flat_map(|row| [row.0.into(), row.1, 100.1]).collect(), &labels);
        let weights = rows.iter().map(|row| if weighted { 10f32.powi(row.3) } else { 1.0 }).collect();
        if let Ok(score) = fit(&data.with_weights(weights).unwrap(), terms) {
            prop_assert!(score.check(2).is_ok() && score.conditions.len() <= terms, "{score:?}");
        }
    }
}

#[test]
fn rejects_what_has_no_score() {
    let refusal = |data: &Dataset, terms| fit(data, terms).unwrap_err().to_string();
    let data = dataset(vec![1f32, 2.0], &[false, true]);
    assert!(refusal(&data, 0).contains("1 to 12") && refusal(&data, 13).contains("1 to 12"));
    assert!(refusal(&data.with_weights(vec![1.0, 0.0]).unwrap(), 5).contains("\"true\""));
    assert!(refusal(&dataset(vec![1f32, 2.0], &[true, true]), 5).contains("two classes"));
    assert!(refusal(&dataset(vec![1f32, 1.0], &[false, true]), 5).contains("no column"));
}

#[test]
fn rejects_damaged_scores() {
    let score = fit(&patients(500), 3).unwrap();
    let loaded: RiskScore = serde_json::from_str(&serde_json::to_string(&score).unwrap()).unwrap();
    assert!(loaded == score && loaded.check(6).is_ok());
    let damages: [fn(&mut RiskScore); 5] = [
        |score| score.conditions[0].feature = 6,
        |score| score.conditions[0].points = 200,
        |score| score.conditions.clear(),
        |score| score.slope = -1.0,
        |score| score.observed.truncate(1),
    ];
    for damage in damages {
        let mut score = score.clone();
        damage(&mut score);
        assert!(score.check(6).is_err());
    }
}
