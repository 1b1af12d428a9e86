//! The objective by its definition, in `f64`, from nothing but a saved file and the rows.
//!
//! Scores and their differences are compensated, so that offsets and sentinels cancel without error.

use crate::compensated::Compensated;
use crate::*;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `log(exp(a) + exp(b))`, without overflow.
pub fn log_add_exp(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

/// The loss of a lead `z`.
fn curve(loss: Loss, z: Compensated) -> f64 {
    let (shortfall, z) = (-(z - 1.0).value(), z.value());
    match loss {
        Loss::Hinge | Loss::HingeMax => shortfall.max(0.0),
        Loss::SquaredHinge => shortfall.max(0.0).powi(2),
        Loss::Logistic => log_add_exp(0.0, -z),
        Loss::Squared => 0.5 * shortfall.powi(2),
        _ => unreachable!(),
    }
}

/// The code matrix [classes][outputs], unless the loss is joint.
pub fn code(file: &Saved, classes: usize) -> Option<Vec<Vec<f64>>> {
    let sign = |positive: bool| if positive { 1.0 } else { -1.0 };
    let words = |word: &dyn Fn(usize) -> Vec<f64>| Some((0..classes).map(word).collect());
    match file.json["multiclass"].as_str()? {
        "one-vs-all" => words(&|y| (usize::from(classes == 2)..classes).map(|c| sign(c == y)).collect()),
        "all-pairs" => words(&|y| {
            let pairs = (0..classes).flat_map(|a| (a + 1..classes).map(move |b| (a, b)));
            pairs.map(|(a, b)| f64::from(y == b) - f64::from(y == a)).collect()
        }),
        "ecoc" => serde_json::from_value(file.json["code"].clone()).unwrap(),
        _ => None,
    }
}

/// The pairs of rows `(winner, loser)` of a ranking.
pub fn ranked_pairs(targets: &Targets) -> Vec<(usize, usize)> {
    match targets {
        Targets::Pairs(pairs) => pairs.iter().map(|&(a, b)| (a as usize, b as usize)).collect(),
        Targets::Relevance { relevance, groups } => {
            let all = (0..groups.len()).flat_map(|a| (0..groups.len()).map(move |b| (a, b)));
            all.filter(|&(a, b)| groups[a] == groups[b] && relevance[a] > relevance[b]).collect()
        }
        _ => unreachable!(),
    }
}

/// The mean loss of `scores` [rows][outputs].
fn mean_loss(file: &Saved, targets: &Targets, scores: &[Vec<Compensated>], weights: &[f64]) -> f64 {
    let loss: Loss = serde_json::from_value(file.json["loss"].clone()).unwrap();
    let (classes, number) = (targets.names().len(), |key: &str| file.json[key].as_f64().unwrap());
    let over_pairs = |pairs: Vec<(usize, usize)>| {
        let weight = |&(a, b): &(usize, usize)| weights[a] * weights[b];
        let sum: f64 = pairs.iter().map(|p| weight(p) * curve(loss, scores[p.0][0] - scores[p.1][0])).sum();
        sum / pairs.iter().map(weight).sum::<f64>()
    };
    let over_rows = |each: &dyn Fn(usize, &[Compensated]) -> f64| {
        let losses: Vec<f64> = scores.iter().enumerate().map(|(row, s)| each(row, s)).collect();
        dot(&losses, weights) / weights.iter().sum::<f64>()
    };
    match (targets, code(file, classes)) {
        (Targets::Classes { labels, .. }, Some(code)) => over_rows(&|row, s| {
            let outputs = code[labels[row] as usize].iter().zip(s).filter(|output| *output.0 != 0.0);
            outputs.map(|(&t, &s)| curve(loss, if t > 0.0 { s } else { -s })).sum()
        }),
        (Targets::Classes { labels, .. }, None) => over_rows(&|row, s| {
            let y = labels[row] as usize;
            let leads = (0..classes).filter(|&c| c != y).map(|c| s[y] - s[c]);
            match loss {
                Loss::Softmax => leads.map(|z| -z.value()).fold(0.0, log_add_exp),
                Loss::HingeMax => leads.map(|z| curve(loss, z)).fold(0.0, f64::max),
                _ => leads.map(|z| curve(loss, z)).sum(),
            }
        }),
        (Targets::LabelSets { sets, .. }, _) => over_rows(&|row, s| {
            (0..).zip(s).map(|(label, &s)| curve(loss, if sets[row].contains(&label) { s } else { -s })).sum()
        }),
        (Targets::Values { values, .. }, _) => over_rows(&|row, s| {
            let residuals = s.iter().zip(&values[row * classes..]).map(|(&s, &t)| s - t);
            let beyond_tube = |r: Compensated| (r - number("epsilon")).value().max(0.0);
            match loss {
                Loss::Squared => residuals.map(|r| 0.5 * r.value().powi(2)).sum(),
                _ => residuals.map(|r| beyond_tube(r) + beyond_tube(-r)).sum(),
            }
        }),
        (Targets::Preferences { rows, .. }, _) => over_rows(&|row, s| {
            rows[row].pairs(classes).iter().map(|&(a, b)| curve(loss, s[a as usize] - s[b as usize])).sum()
        }),
        (Targets::Pairs(_) | Targets::Relevance { .. }, _) => over_pairs(ranked_pairs(targets)),
        (Targets::Unlabelled, _) => over_rows(&|_, s| (-s[0].value()).max(0.0)) / number("nu"),
        (other, _) => panic!("no reference objective for {other:?}"),
    }
}

pub fn row_weights(data: &Dataset, balanced: bool) -> Vec<f64> {
    let weight = |row: usize| data.weights().map_or(1.0, |weights| f64::from(weights[row]));
    let share = |row: usize| match data.targets() {
        Targets::Classes { labels, .. } if balanced => {
            (0..data.rows()).filter(|&r| labels[r] == labels[row]).map(weight).sum()
        }
        _ => 1.0,
    };
    (0..data.rows()).map(|row| weight(row) / share(row)).collect()
}

/// Each column's variance, or 1 if it is constant.
fn variances(rows: &[Vec<f64>], weights: &[f64]) -> Vec<f64> {
    let mean = |values: Vec<f64>| dot(&values, weights) / weights.iter().sum::<f64>();
    let variance = |j: usize| {
        let centre = mean(rows.iter().map(|row| row[j] - rows[0][j]).collect());
        mean(rows.iter().map(|row| (row[j] - rows[0][j] - centre).powi(2)).collect())
    };
    (0..rows[0].len()).map(variance).map(|variance| if variance > 0.0 { variance } else { 1.0 }).collect()
}

/// The rows through the file's RBF basis, and the landmarks' kernel matrix.
fn through_rbf(file: &Saved, rows: &[Vec<f64>]) -> (Vec<Vec<f64>>, Vec<Vec<f64>>) {
    let [offset, scale, landmarks, gamma] =
        ["scaling.offset", "scaling.scale", "rbf.landmarks", "rbf.gamma"].map(|name| file.get(name));
    let kernel = |x: &[f64]| -> Vec<f64> {
        let distance = |z: &[f64]| x.iter().zip(z).map(|(x, z)| (x - z).powi(2)).sum::<f64>();
        landmarks.chunks(x.len()).map(|z| (-gamma[0] * distance(z)).exp()).collect()
    };
    let scaled = |row: &Vec<f64>| (0..row.len()).map(|j| (row[j] - offset[j]) * scale[j]).collect::<Vec<_>>();
    (
        rows.iter().map(|row| kernel(&scaled(row))).collect(),
        landmarks.chunks(scale.len()).map(kernel).collect(),
    )
}

/// Without a basis, the penalty is `λ/2 Σ factor_j w_j²`.
pub fn penalty_factors(data: &Dataset, options: &TrainOptions) -> Vec<f64> {
    if options.scale.map_or(!data.features().is_sparse(), |scale| scale == Scale::Standard) {
        variances(&rows_of(data.features()), &row_weights(data, options.balanced))
    } else {
        vec![1.0; data.features().columns()]
    }
}

/// Each output's score of the zero vector: `bias + target_offset − weight · offset`.
pub fn intercepts(file: &Saved) -> Vec<Compensated> {
    let (weight, bias) = (file.get("weight"), file.get("bias"));
    let columns = weight.len() / bias.len();
    let or_zeros =
        |name: &str, length| if file.tensors.contains_key(name) { file.get(name) } else { vec![0.0; length] };
    let (offset, target_offset) = (or_zeros("offset", columns), or_zeros("target_offset", bias.len()));
    let outputs = weight.chunks(columns).enumerate();
    outputs.map(|(output, w)| -Compensated::dot(w, &offset) + bias[output] + target_offset[output]).collect()
}

pub fn objective(model: &Model, data: &Dataset, options: &TrainOptions) -> f64 {
    file_objective(&saved(model), data, options)
}

pub fn file_objective(file: &Saved, data: &Dataset, options: &TrainOptions) -> f64 {
    let (weight, intercepts, mut rows) = (file.get("weight"), intercepts(file), rows_of(data.features()));
    let outputs = || weight.chunks(weight.len() / intercepts.len());
    let norm: f64 = if file.json["basis"] == "rbf" {
        let kernel;
        (rows, kernel) = through_rbf(file, &rows);
        outputs().map(|w| kernel.iter().zip(w).map(|(row, own)| own * dot(row, w)).sum::<f64>()).sum()
    } else {
        let factors = penalty_factors(data, options);
        weight.iter().zip(factors.iter().cycle()).map(|(w, factor)| w * w * factor).sum()
    };
    let score = |x: &Vec<f64>| outputs().zip(&intercepts).map(|(w, &b)| Compensated::dot(w, x) + b).collect();
    let scores: Vec<Vec<Compensated>> = rows.iter().map(score).collect();
    let loss = mean_loss(file, data.targets(), &scores, &row_weights(data, options.balanced));
    // The one-class SVM's score is `w·x − ρ`.
    let rho = if matches!(data.targets(), Targets::Unlabelled) { -intercepts[0].value() } else { 0.0 };
    let l2 = options.l2.first().copied().or(file.json["l2"].as_f64()).unwrap();
    let lasso = file.json["l1"].as_f64().map_or(0.0, |l1| {
        let factors = penalty_factors(data, options);
        l1 * weight.iter().zip(factors.iter().cycle()).map(|(w, factor)| w.abs() * factor.sqrt()).sum::<f64>()
    });
    loss - rho + 0.5 * l2 * norm + lasso
}
