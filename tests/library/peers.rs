//! Optima on real data, against those of scikit-learn, LIBLINEAR and LIBSVM in `expected/optima.json`.

use serde::Deserialize;

use crate::*;

#[derive(Debug, Deserialize)]
struct Case {
    data: String,
    #[serde(default)]
    task: Task,
    loss: Loss,
    multiclass: Option<Multiclass>,
    scale: Option<Scale>,
    bias: Option<bool>,
    #[serde(default)]
    balanced: bool,
    l2: Option<f64>,
    gamma: Option<f64>,
    epsilon: Option<f64>,
    nu: Option<f64>,
    objective: f64,
}

pub fn real_data(name: &str, task: Task) -> Dataset {
    let text =
        std::fs::read_to_string(format!("{}/tests/data/{name}.csv", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let parse = |line: &str| line.split(',').map(|cell| cell.parse().unwrap()).collect();
    let mut rows: Vec<Vec<f64>> = text.lines().skip(1).map(parse).collect();
    let labels: Vec<f64> = rows.iter_mut().map(|row| row.pop().unwrap()).collect();
    let targets = match task {
        Task::Classify => Targets::classes(labels),
        Task::Regress => Targets::values(labels),
        Task::Rank => Targets::Relevance {
            groups: (0..rows.len() as u32).map(|row| row / 10).collect(),
            relevance: labels,
        },
        _ => Targets::Unlabelled,
    };
    dataset(rows.concat(), rows[0].len(), targets)
}

#[test]
fn optima_equal_those_of_other_libraries() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("../expected/optima.json")).unwrap();
    each(cases, |case| {
        let data = real_data(&case.data, case.task);
        let options = TrainOptions {
            loss: Some(case.loss),
            multiclass: case.multiclass,
            scale: case.scale,
            bias: case.bias.unwrap_or(true),
            balanced: case.balanced,
            l2: Vec::from_iter(case.l2),
            basis: case.gamma.map(|_| BasisKind::Rbf),
            gamma: Vec::from_iter(case.gamma),
            epsilon: case.epsilon,
            nu: case.nu,
            ..Default::default()
        };
        let (model, fit) =
            if case.l2 == Some(0.0) { fitted(&data, &options) } else { certified(&data, &options) };
        assert_same_optimum(objective(&model, &data, &options), case.objective);
        assert_same_optimum(fit.objective, case.objective);
        assert!(fit.objective <= case.objective + 1e-4 * case.objective.abs());
    });
}
