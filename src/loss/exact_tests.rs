//! Ties each loss in `f64` to its tensor formula, its curvature to finite differences, and its conjugate to
//! the Fenchel–Young inequality.

use candle_core::{DType, Device::Cpu, Tensor};
use rand::RngExt;

use super::RowLoss;
use super::exact::{ExactLoss, Rows, Smoothing, Values};
use super::tests::{ROWS, every_loss, implied_pairs};
use crate::simd::vector::{dot, zipped};
use crate::system::random::{Random, seeded};

const ALL: Rows = Rows { range: 0..ROWS, weights: None };

fn each_loss(check: impl Fn(&dyn RowLoss, &mut Random)) {
    let random = &mut seeded(0);
    for width in [2, 3, 8] {
        for loss in every_loss(width, random).into_iter().chain([implied_pairs(random)]) {
            check(&*loss, random);
        }
    }
}

fn uniform(count: usize, random: &mut Random) -> Vec<f64> {
    (0..count).map(|_| random.random_range(-2.0..2.0)).collect()
}

struct Derivatives {
    values: Values,
    duals: Vec<f64>,
    curvature: Vec<f64>,
    slopes: Vec<f64>,
}

fn derive(loss: &dyn ExactLoss, scores: &[f64], multipliers: &[f64], mu: f64) -> Derivatives {
    let [mut duals, mut curvature] = [(); 2].map(|()| vec![0.0; multipliers.len()]);
    let values = loss.derive(&ALL, scores, Smoothing { multipliers, mu }, &mut duals, &mut curvature);
    let mut slopes = vec![0.0; scores.len()];
    loss.slopes(&ALL, &duals, &mut slopes);
    Derivatives { values, duals, curvature, slopes }
}

#[track_caller]
fn assert_near(ours: f64, right: f64, tolerance: f64) {
    assert!((ours - right).abs() <= tolerance * (1.0 + right.abs()), "{ours} is not {right}");
}

#[test]
fn values_match_the_formulas_and_their_bounds_cover_errors_in_the_scores() {
    each_loss(|loss, random| {
        let (exact, count) = (loss.exact(), ROWS * loss.width());
        let scores = uniform(count, random);
        let widen = |t: Tensor| if t.dtype().is_float() { t.to_dtype(DType::F64).unwrap() } else { t };
        let targets: Vec<Tensor> = loss.targets(0..ROWS, &Cpu).unwrap().into_iter().map(widen).collect();
        let tensor = Tensor::from_slice(&scores, (ROWS, loss.width()), &Cpu).unwrap();
        let formula = loss.formula(&tensor, &targets).unwrap().sum_all().unwrap().to_scalar().unwrap();
        let [value, bound] = exact.value_and_bound(&ALL, &scores, &vec![0.01; count]);
        assert_near(value, formula, 1e-6);
        for _ in 0..50 {
            let moved: Vec<f64> =
                scores.iter().map(|score| score + if random.random() { 0.01 } else { -0.01 }).collect();
            assert!(exact.value_and_bound(&ALL, &moved, &vec![0.0; count])[0] <= bound);
        }
    });
}

#[test]
fn slopes_and_curvature_match_finite_differences() {
    each_loss(|loss, random| {
        let (exact, count, mu) = (loss.exact(), ROWS * loss.width(), 0.7);
        let (scores, direction) = (uniform(count, random), uniform(count, random));
        let multipliers =
            derive(&*exact, &uniform(count, random), &vec![0.0; exact.duals_before(ROWS)], 3.0).duals;
        let at =
            |step: f64| derive(&*exact, &zipped(&scores, &direction, |s, d| s + step * d), &multipliers, mu);
        let (here, ahead, behind) = (at(0.0), at(1e-6), at(-1e-6));

        let smoothed = |at: &Derivatives| at.values.loss - at.values.slack - 0.5 * mu * at.values.distance;
        assert_near(dot(&here.slopes, &direction), (smoothed(&ahead) - smoothed(&behind)) / 2e-6, 1e-6);

        let (mut product, mut diagonal) = (vec![0.0; count], vec![0.0; count]);
        exact.hessian_times(&ALL, &here.curvature, &direction, &mut product);
        for (place, &product) in product.iter().enumerate() {
            assert_near(product, (ahead.slopes[place] - behind.slopes[place]) / 2e-6, 1e-6);
        }
        exact.hessian_diagonal(&ALL, &here.curvature, &mut diagonal);
        for place in 0..count {
            let unit: Vec<f64> = (0..count).map(|other| f64::from(other == place)).collect();
            exact.hessian_times(&ALL, &here.curvature, &unit, &mut product);
            assert!(diagonal[place] >= product[place] - 1e-12);
            assert!(!loss.is_separable() || diagonal[place] == product[place]);
        }
    });
}

#[test]
fn any_duals_give_a_function_below_the_loss_and_those_of_a_point_touch_it_there() {
    each_loss(|loss, random| {
        let (exact, count) = (loss.exact(), ROWS * loss.width());
        let value = |scores: &[f64]| exact.value_and_bound(&ALL, scores, &vec![0.0; count])[0];
        let line = |duals: &mut [f64], scores: &[f64]| {
            let mut slopes = vec![0.0; count];
            exact.restrict(&ALL, duals);
            exact.slopes(&ALL, duals, &mut slopes);
            dot(&slopes, scores) - exact.conjugate_at_most(&ALL, duals)
        };
        for _ in 0..50 {
            let (scores, mut duals) = (uniform(count, random), uniform(exact.duals_before(ROWS), random));
            assert!(line(&mut duals, &scores).is_finite() && line(&mut duals, &scores) <= value(&scores));
            let mut own = derive(&*exact, &scores, &vec![0.0; duals.len()], 1e-9).duals;
            assert!(line(&mut own, &scores) <= value(&scores));
            assert_near(line(&mut own, &scores), value(&scores), 1e-8);
        }
    });
}

#[test]
fn duals_outside_the_domain_have_an_infinite_conjugate() {
    each_loss(|loss, _| {
        let exact = loss.exact();
        let conjugate = exact.conjugate_at_most(&ALL, &vec![1.5; exact.duals_before(ROWS)]);
        assert!(conjugate == f64::INFINITY || loss.is_least_squares() || exact.margins().is_none());
    });
}
