//! The public tensor losses, against their definitions.

mod networks;
mod pytorch;

use candle_core::{DType, Device::Cpu, Result, Tensor, Var};
use candle_linear::loss::{self, Options, Reduction};

use crate::*;

const FLOATS: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::BF16];
type Function = fn(&Tensor, &Tensor, &Options) -> Result<Tensor>;
const OF_CLASSES: [Function; 4] = [loss::cross_entropy, loss::hinge, loss::max_hinge, loss::squared_hinge];

pub fn flat(tensor: &Tensor) -> Vec<f64> {
    tensor.flatten_all().unwrap().to_dtype(DType::F64).unwrap().to_vec1().unwrap()
}

/// Standard normal `f32`.
pub fn noise(shape: &[usize], seed: u64) -> Tensor {
    let random = &mut seeded(seed);
    let values = (0..shape.iter().product()).map(|_| normal(random) as f32).collect();
    Tensor::from_vec(values, shape, &Cpu).unwrap()
}

fn tensor(values: &[f64], rows: usize, dtype: DType) -> Tensor {
    Tensor::from_slice(values, (rows, ()), &Cpu).unwrap().to_dtype(dtype).unwrap()
}

fn precision(dtype: DType) -> f64 {
    if matches!(dtype, DType::F16 | DType::BF16) { 1e-2 } else { 1e-5 }
}

/// A loss's values, and the gradient of their sum.
fn evaluate(scores: &Tensor, loss: impl Fn(&Tensor) -> Result<Tensor>) -> (Vec<f64>, Vec<f64>) {
    let scores = Var::from_tensor(scores).unwrap();
    let value = loss(&scores).unwrap();
    assert_eq!(value.dtype(), scores.dtype());
    (flat(&value), flat(value.sum_all().unwrap().backward().unwrap().get(&scores).unwrap()))
}

/// Checks one row's loss and gradient in every float type.
#[track_caller]
fn assert_row(function: Function, scores: &[f64], label: u32, value: f64, gradient: &[f64]) {
    for dtype in FLOATS {
        let labels = Tensor::new(&[label], &Cpu).unwrap();
        let ours = evaluate(&tensor(scores, 1, dtype), |s| function(s, &labels, &Options::default()));
        assert_close(&ours.0, &[value], precision(dtype));
        assert_close(&ours.1, gradient, precision(dtype));
    }
}

#[test]
fn the_worked_values_of_the_lectures() -> Result<()> {
    let rows = |function: Function, scores: &[f64], labels: [i64; 3], reduction| -> Result<Vec<f64>> {
        let options = Options { reduction, ..Options::default() };
        Ok(flat(&function(&tensor(scores, 3, DType::F32), &Tensor::new(&labels, &Cpu)?, &options)?))
    };
    let scores = [3.2, 5.1, -1.7, 1.3, 4.9, 2.0, 2.2, 2.5, -3.1];
    assert_close(&rows(loss::hinge, &scores, [0, 1, 2], Reduction::None)?, &[2.9, 0.0, 12.9], 1e-6);
    assert_close(&rows(loss::hinge, &scores, [0, 1, 2], Reduction::Mean)?, &[5.27], 1e-3);
    assert_close(&rows(loss::max_hinge, &scores, [0, 1, 2], Reduction::None)?, &[2.9, 0.0, 6.6], 1e-6);
    assert_close(&rows(loss::cross_entropy, &scores, [0, 1, 2], Reduction::None)?[..1], &[2.040], 3e-4);
    let scores = [10., -2., 3., 10., 9., 9., 10., -100., -100.];
    assert_eq!(rows(loss::hinge, &scores, [0; 3], Reduction::None)?, [0.0; 3]);
    let entropies = rows(loss::cross_entropy, &scores, [0; 3], Reduction::None)?;
    assert_close(&[entropies[0] / 0.000917, entropies[1] / 0.551, entropies[2] * 1e30], &[1., 1., 0.], 1e-3);
    Ok(())
}

#[test]
fn zero_scores_and_ties_have_true_subgradients() {
    let third = 1.0 / 3.0;
    assert_row(loss::cross_entropy, &[0.; 4], 1, 4f64.ln(), &[0.25, -0.75, 0.25, 0.25]);
    assert_row(loss::hinge, &[0.; 4], 1, 3.0, &[1., -3., 1., 1.]);
    assert_row(loss::squared_hinge, &[0.; 4], 1, 3.0, &[2., -6., 2., 2.]);
    assert_row(loss::max_hinge, &[0.; 4], 1, 1.0, &[third, -1., third, third]);
    assert_row(loss::max_hinge, &[2., 0., 2., 1.], 1, 3.0, &[0.5, -1., 0.5, 0.]);
    assert_row(loss::hinge, &[1., 0., 0.], 0, 0.0, &[0.; 3]);
    assert_row(loss::cross_entropy, &[5., 5., -90.], 2, 95.0 + 2f64.ln(), &[0.5, 0.5, -1.]);
    OF_CLASSES.into_iter().for_each(|function| assert_row(function, &[7.], 0, 0.0, &[0.]));
    let per_output: [(Function, f64, f64); 3] = [
        (loss::binary_hinge, 1., 1.),
        (loss::binary_squared_hinge, 1., 2.),
        (loss::logistic, 2f64.ln(), 0.5),
    ];
    each(
        per_output.into_iter().flat_map(|case| FLOATS.map(|dtype| (case, dtype))),
        |&((function, value, slope), dtype)| {
            let signs = tensor(&[1., -1., 0.], 1, dtype);
            let ours = evaluate(&tensor(&[0.; 3], 1, dtype), |s| function(s, &signs, &Options::default()));
            assert_close(&[ours.0, ours.1].concat(), &[2.0 * value, -slope, slope, 0.], precision(dtype));
        },
    );
}

#[test]
fn extreme_scores_give_exact_losses_and_finite_gradients() {
    assert_row(loss::cross_entropy, &[1000., 0., -1000.], 2, 2000.0, &[1., 0., -1.]);
    assert_row(loss::hinge, &[1000., 0., -1000.], 2, 3002.0, &[1., 1., -2.]);
    assert_row(loss::max_hinge, &[1000., 0., -1000.], 2, 2001.0, &[1., 0., -1.]);
    for dtype in FLOATS {
        let (signs, options) = (
            tensor(&[1., -1., -1., 1.], 4, dtype),
            Options { reduction: Reduction::None, ..Options::default() },
        );
        let ours =
            evaluate(&tensor(&[200., -200., 200., -200.], 4, dtype), |s| loss::logistic(s, &signs, &options));
        assert_close(&[ours.0, ours.1].concat(), &[0., 0., 200., 200., 0., 0., 1., -1.], 1e-12);
    }
}

#[test]
fn a_score_of_minus_infinity_rules_a_class_out_and_nan_is_passed_on() {
    let scores = [0., f64::NEG_INFINITY, 0.];
    let right = [(2f64.ln(), 0.5), (1., 1.), (1., 1.), (1., 2.)];
    for (function, (value, slope)) in OF_CLASSES.into_iter().zip(right) {
        assert_row(function, &scores, 0, value, &[-slope, 0., slope]);
        for (dtype, label) in FLOATS.into_iter().flat_map(|dtype| [(dtype, 0u32), (dtype, 1)]) {
            let labels = Tensor::new(&[label], &Cpu).unwrap();
            let value =
                function(&tensor(&[0., f64::NAN, 0.], 1, dtype), &labels, &Options::default()).unwrap();
            assert!(flat(&value)[0].is_nan(), "{dtype:?}, label {label}");
        }
    }
}

const MARGIN: f64 = 0.7;

/// A loss by name: the public function with its targets, and the definition of one row's loss.
type Case<'a> =
    (&'a str, Box<dyn Fn(&Tensor, &Options) -> Result<Tensor> + 'a>, Box<dyn Fn(usize, &[f64]) -> f64 + 'a>);

fn cases<'a>(rows: usize, width: usize) -> Vec<Case<'a>> {
    let (label, sign) =
        (move |row: usize| row * 7 % width, |row: usize, c: usize| ((row + c) % 3) as f64 - 1.0);
    let labels = Tensor::from_iter((0..rows).map(|row| label(row) as u8), &Cpu).unwrap();
    let signs = tensor(
        &(0..rows * width).map(|at| sign(at / width, at % width)).collect::<Vec<_>>(),
        rows,
        DType::F32,
    );
    let triples =
        Tensor::from_iter((0..rows as u32).rev().step_by(2).flat_map(|row| [row, 1, 0]), &Cpu).unwrap();
    let bound = |function: Function, targets: &Tensor| {
        let targets = targets.clone();
        Box::new(move |s: &Tensor, options: &Options| function(s, &targets, options))
    };
    let shortfalls = move |row: usize, s: &[f64]| -> Vec<f64> {
        (0..width).filter(|&c| c != label(row)).map(|c| (MARGIN + s[c] - s[label(row)]).max(0.0)).collect()
    };
    let summed = move |term: fn(f64, f64) -> f64| {
        Box::new(move |row: usize, s: &[f64]| (0..width).map(|c| term(s[c], sign(row, c))).sum())
    };
    vec![
        (
            "cross_entropy",
            bound(loss::cross_entropy, &labels),
            Box::new(move |row, s| s.iter().map(|s| s.exp()).sum::<f64>().ln() - s[label(row)]),
        ),
        ("hinge", bound(loss::hinge, &labels), Box::new(move |row, s| shortfalls(row, s).iter().sum())),
        (
            "max_hinge",
            bound(loss::max_hinge, &labels),
            Box::new(move |row, s| shortfalls(row, s).into_iter().fold(0.0, f64::max)),
        ),
        (
            "squared_hinge",
            bound(loss::squared_hinge, &labels),
            Box::new(move |row, s| shortfalls(row, s).iter().map(|m| m * m).sum()),
        ),
        (
            "preference",
            bound(loss::preference, &triples.reshape(((), 3)).unwrap()),
            Box::new(move |row, s| ((rows - row) % 2) as f64 * (MARGIN - s[1] + s[0]).max(0.0)),
        ),
        (
            "binary_hinge",
            bound(loss::binary_hinge, &signs),
            summed(|s, t| t.abs() * (MARGIN - t * s).max(0.0)),
        ),
        (
            "binary_squared_hinge",
            bound(loss::binary_squared_hinge, &signs),
            summed(|s, t| t.abs() * (MARGIN - t * s).max(0.0).powi(2)),
        ),
        ("logistic", bound(loss::logistic, &signs), summed(|s, t| t.abs() * (-t * s).exp().ln_1p())),
        ("squared", bound(loss::squared, &signs), summed(|s, t| 0.5 * (s - t).powi(2))),
        (
            "epsilon_insensitive",
            bound(|s, t, o| loss::epsilon_insensitive(s, t, 0.3, o), &signs),
            summed(|s, t| ((s - t).abs() - 0.3).max(0.0)),
        ),
        (
            "one_class",
            bound(|s, _, o| loss::one_class(s, 0.25, o), &signs),
            summed(|s, _| 4.0 * (-s).max(0.0)),
        ),
    ]
}

/// Central differences. At a tie between two, they give each half.
pub fn differences(point: &[f64], step: f64, function: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let moved = |at: usize, step: f64| {
        let mut point = point.to_vec();
        point[at] += step;
        function(&point)
    };
    (0..point.len()).map(|at| (moved(at, step) - moved(at, -step)) / (2.0 * step)).collect()
}

#[test]
fn every_loss_has_its_defined_value_and_gradient_in_every_type_reduction_and_layout() {
    let reductions = [Reduction::Mean, Reduction::Sum, Reduction::None];
    for (rows, width) in [(1, 2), (5, 3), (9, 21), (700, 5)] {
        let random = &mut seeded(1);
        let raw: Vec<f64> = (0..rows * width).map(|_| 1.5 * normal(random)).collect();
        for (name, function, definition) in cases(rows, width) {
            let settings = FLOATS
                .into_iter()
                .flat_map(|dtype| reductions.map(|reduction| (name, rows, dtype, reduction)));
            each(
                settings.flat_map(|setting| [(setting, false), (setting, true)]),
                |&((_, _, dtype, reduction), weighted)| {
                    let (scores, weight) =
                        (
                            tensor(&raw, rows, dtype),
                            |row: usize| if weighted { [2., 0., 0.5][row % 3] } else { 1.0 },
                        );
                    let weights = weighted.then(|| Tensor::from_iter((0..rows).map(weight), &Cpu).unwrap());
                    let options = Options { margin: MARGIN, weights, reduction, ..Options::default() };
                    let divisor: f64 =
                        if reduction == Reduction::Mean { (0..rows).map(weight).sum() } else { 1.0 };
                    let (mut values, mut gradient) = (Vec::new(), Vec::new());
                    for (row, s) in flat(&scores).chunks(width).enumerate() {
                        values.push(weight(row) * definition(row, s) / divisor);
                        gradient.extend(differences(s, 1e-6, |s| weight(row) * definition(row, s)));
                    }
                    if reduction != Reduction::None {
                        values = vec![values.iter().sum()];
                    }
                    let layouts: [fn(&Tensor) -> Result<Tensor>; 3] = [
                        |s| Ok(s.clone()),
                        |s| s.t()?.contiguous()?.t(),
                        |s| Tensor::cat(&[&s.zeros_like()?, s], 0)?.narrow(0, s.dim(0)?, s.dim(0)?),
                    ];
                    for layout in layouts {
                        let ours = evaluate(&scores, |s| function(&layout(s)?, &options)? * 0.5);
                        assert_close(
                            &ours.0.iter().map(|v| 2.0 * v).collect::<Vec<_>>(),
                            &values,
                            precision(dtype),
                        );
                        assert_close(
                            &ours.1.iter().map(|g| 2.0 * g * divisor).collect::<Vec<_>>(),
                            &gradient,
                            precision(dtype),
                        );
                    }
                },
            );
        }
    }
}

#[test]
fn ranking_within_groups_is_the_squared_hinge_of_every_implied_pair() -> Result<()> {
    let (random, group, relevance) = (&mut seeded(2), |row: usize| row % 3, |row: usize| row * row % 5);
    let (raw, weight) = ((0..20).map(|_| normal(random)).collect::<Vec<_>>(), |row: usize| (row % 4) as f64);
    let all = (0..20).flat_map(|a| (0..20).map(move |b| (a, b)));
    let pairs: Vec<_> = all.filter(|&(a, b)| group(a) == group(b) && relevance(a) > relevance(b)).collect();
    let column =
        |value: &dyn Fn(usize) -> usize| Tensor::from_iter((0..20).map(|row| value(row) as u32), &Cpu);
    let (groups, relevances) = (column(&group)?, column(&relevance)?);
    let listed =
        Tensor::from_iter(pairs.iter().flat_map(|&(a, b)| [a as i64, b as i64]), &Cpu)?.reshape(((), 2))?;
    let pair_weights: Vec<f64> = pairs.iter().map(|&(a, b)| weight(a) * weight(b)).collect();
    let definition = |s: &[f64]| {
        let terms =
            pairs.iter().zip(&pair_weights).map(|(&(a, b), w)| w * (MARGIN - s[a] + s[b]).max(0.0).powi(2));
        terms.sum::<f64>() / pair_weights.iter().sum::<f64>()
    };
    let options = |weights: Vec<f64>| Options {
        margin: MARGIN,
        weights: Tensor::new(weights, &Cpu).ok(),
        ..Options::default()
    };
    for dtype in FLOATS {
        let scores = tensor(&raw, 20, dtype).squeeze(1)?;
        let implied = evaluate(&scores, |s| {
            loss::group_ranking(s, &relevances, &groups, &options((0..20).map(weight).collect()))
        });
        let listed = evaluate(&scores, |s| {
            let leads = loss::pair_differences(s, &listed)?;
            loss::binary_squared_hinge(&leads, &leads.ones_like()?, &options(pair_weights.clone()))
        });
        for (value, gradient) in [implied, listed] {
            assert_close(&value, &[definition(&flat(&scores))], precision(dtype));
            assert_close(&gradient, &differences(&flat(&scores), 1e-6, definition), precision(dtype));
        }
    }
    Ok(())
}

#[test]
fn batches_with_nothing_to_learn_cost_nothing() -> Result<()> {
    let (labels, no_pairs) = (Tensor::new(&[0u32, 1], &Cpu)?, Tensor::zeros((0, 3), DType::U32, &Cpu)?);
    let weightless = Options { weights: Some(Tensor::new(&[0f32; 2], &Cpu)?), ..Options::default() };
    for dtype in FLOATS {
        let (scores, nothing) = (tensor(&[1., 2., 3., 0.], 2, dtype), (vec![0.0], vec![0.0; 4]));
        assert_eq!(evaluate(&scores, |s| loss::hinge(s, &labels, &weightless)), nothing);
        assert_eq!(evaluate(&scores, |s| loss::preference(s, &no_pairs, &Options::default())), nothing);
        let level = Tensor::zeros(4, DType::U32, &Cpu)?;
        assert_eq!(
            evaluate(&scores, |s| loss::group_ranking(
                &s.flatten_all()?,
                &level,
                &level,
                &Options::default()
            )),
            nothing
        );
    }
    Ok(())
}

#[test]
fn bad_input_is_an_error_that_names_it() -> Result<()> {
    let (plain, list) = (Options::default(), |values: &[i64]| Tensor::new(values, &Cpu).unwrap());
    for dtype in FLOATS {
        let scores = tensor(&[0.; 6], 2, dtype);
        for function in OF_CLASSES {
            assert_refused(function(&scores, &list(&[0, 3]), &plain), &["row 1", "3 classes"]);
            assert_refused(function(&scores, &list(&[0, -1]), &plain), &["-1"]);
            assert_refused(function(&scores, &list(&[0]), &plain), &["shape [2]"]);
            assert_refused(function(&scores, &Tensor::new(&[0f32, 1.], &Cpu)?, &plain), &["integers"]);
            assert_refused(function(&scores.narrow(0, 0, 0)?, &list(&[]), &plain), &["empty"]);
            assert_refused(function(&scores.to_dtype(DType::U32)?, &list(&[0, 1]), &plain), &["floats"]);
            let options = Options { weights: Some(list(&[1, 1, 1])), ..Options::default() };
            assert_refused(function(&scores, &list(&[0, 1]), &options), &["weights", "[2]"]);
        }
        assert_refused(loss::squared(&scores, &list(&[0, 1]), &plain), &["one shape"]);
        assert_refused(loss::epsilon_insensitive(&scores, &scores, -1.0, &plain), &["epsilon"]);
        assert_refused(loss::one_class(&scores, 0.0, &plain), &["nu"]);
        for triple in [[2, 0, 1], [0, 3, 1], [0, 1, 1]] {
            assert_refused(loss::preference(&scores, &list(&triple).unsqueeze(0)?, &plain), &["pair"]);
        }
        for pair in [[0, 6], [0, -1], [0, i64::MAX]] {
            assert!(
                loss::pair_differences(&scores.flatten_all()?, &list(&pair).unsqueeze(0)?).is_err(),
                "{pair:?}"
            );
        }
        assert_refused(loss::group_ranking(&scores, &list(&[0]), &list(&[0]), &plain), &["6 rows"]);
    }
    Ok(())
}
