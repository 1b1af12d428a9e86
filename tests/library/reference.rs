//! The objective by its definition, in `f64`, from nothing but a saved file and the rows.

use crate::*;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The loss of a lead `z`.
fn curve(loss: Loss, z: f64) -> f64 {
    match loss {
        Loss::Hinge | Loss::HingeMax => (1.0 - z).max(0.0),
        Loss::SquaredHinge => (1.0 - z).max(0.0).powi(2),
        Loss::Logistic => (-z).max(0.0) + (-z.abs()).exp().ln_1p(),
        Loss::Squared => 0.5 * (1.0 - z).powi(2),
        _ => unreachable!(),
    }
}

/// The code matrix [classes][outputs], unless the loss is joint.
fn code(file: &Saved, classes: usize) -> Option<Vec<Vec<f64>>> {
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

/// The mean loss of `scores` [rows][outputs].
fn mean_loss(file: &Saved, targets: &Targets, scores: &[Vec<f64>], weights: &[f64]) -> f64 {
    let loss: Loss = serde_json::from_value(file.json["loss"].clone()).unwrap();
    let (classes, number) = (targets.names().len(), |key: &str| file.json[key].as_f64().unwrap());
    let over_pairs = |pairs: Vec<(usize, usize)>| {
        let weight = |&(a, b): &(usize, usize)| weights[a] * weights[b];
        let sum: f64 = pairs.iter().map(|p| weight(p) * curve(loss, scores[p.0][0] - scores[p.1][0])).sum();
        sum / pairs.iter().map(weight).sum::<f64>()
    };
    let over_rows = |each: &dyn Fn(usize, &[f64]) -> f64| {
        let losses: Vec<f64> = scores.iter().enumerate().map(|(row, s)| each(row, s)).collect();
        dot(&losses, weights) / weights.iter().sum::<f64>()
    };
    match (targets, code(file, classes)) {
        (Targets::Classes { labels, .. }, Some(code)) => over_rows(&|row, s| {
            let outputs = code[labels[row] as usize].iter().zip(s).filter(|output| *output.0 != 0.0);
            outputs.map(|(t, s)| curve(loss, t * s)).sum()
        }),
        (Targets::Classes { labels, .. }, None) => over_rows(&|row, s| {
            let y = labels[row] as usize;
            let leads = (0..classes).filter(|&c| c != y).map(|c| s[y] - s[c]);
            match loss {
                Loss::Softmax => leads.map(|z| (-z).exp()).sum::<f64>().ln_1p(),
                Loss::HingeMax => leads.map(|z| curve(loss, z)).fold(0.0, f64::max),
                _ => leads.map(|z| curve(loss, z)).sum(),
            }
        }),
        (Targets::LabelSets { sets, .. }, _) => over_rows(&|row, s| {
            (0..).zip(s).map(|(label, &s)| curve(loss, if sets[row].contains(&label) { s } else { -s })).sum()
        }),
        (Targets::Values { values, .. }, _) => over_rows(&|row, s| {
            let errors = s.iter().zip(&values[row * classes..]).map(|(s, t)| (s - t).abs());
            errors
                .map(|e| if loss == Loss::Squared { 0.5 * e * e } else { (e - number("epsilon")).max(0.0) })
                .sum()
        }),
        (Targets::Preferences { rows, .. }, _) => over_rows(&|row, s| {
            rows[row].pairs(classes).iter().map(|&(a, b)| curve(loss, s[a as usize] - s[b as usize])).sum()
        }),
        (Targets::Pairs(pairs), _) => {
            over_pairs(pairs.iter().map(|&(a, b)| (a as usize, b as usize)).collect())
        }
        (Targets::Relevance { relevance, groups }, _) => {
            let all = (0..scores.len()).flat_map(|a| (0..scores.len()).map(move |b| (a, b)));
            over_pairs(all.filter(|&(a, b)| groups[a] == groups[b] && relevance[a] > relevance[b]).collect())
        }
        (Targets::Unlabelled, _) => over_rows(&|_, s| (-s[0]).max(0.0)) / number("nu") + file.get("bias")[0],
        (other, _) => panic!("no reference objective for {other:?}"),
    }
}

fn row_weights(data: &Dataset, balanced: bool) -> Vec<f64> {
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

pub fn objective(model: &Model, data: &Dataset, options: &TrainOptions) -> f64 {
    let (file, weights, mut rows) =
        (saved(model), row_weights(data, options.balanced), rows_of(data.features()));
    let (weight, bias) = (file.get("weight"), file.get("bias"));
    let outputs = || weight.chunks(weight.len() / bias.len());
    let norm: f64 = if file.json["basis"] == "rbf" {
        let kernel;
        (rows, kernel) = through_rbf(&file, &rows);
        outputs().map(|w| kernel.iter().zip(w).map(|(row, own)| own * dot(row, w)).sum::<f64>()).sum()
    } else if options.scale.map_or(!data.features().is_sparse(), |scale| scale == Scale::Standard) {
        weight
            .iter()
            .zip(variances(&rows, &weights).iter().cycle())
            .map(|(w, variance)| w * w * variance)
            .sum()
    } else {
        dot(&weight, &weight)
    };
    if file.tensors.contains_key("offset") {
        let offset = file.get("offset");
        rows.iter_mut().for_each(|row| row.iter_mut().zip(&offset).for_each(|(x, offset)| *x -= offset));
    }
    let scores: Vec<Vec<f64>> =
        rows.iter().map(|x| outputs().zip(&bias).map(|(w, b)| dot(w, x) + b).collect()).collect();
    let l2 = options.l2.first().copied().or(file.json["l2"].as_f64()).unwrap();
    mean_loss(&file, data.targets(), &scores, &weights) + 0.5 * l2 * norm
}
