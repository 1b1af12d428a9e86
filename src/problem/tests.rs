//! The duality gap by itself, on problems whose optimum is known in closed form.

use std::sync::Arc;

use rand::RngExt;

use super::*;
use crate::cluster::Alone;
use crate::loss::{Hinge, Labels, MaxHinge, Rivals, RowLoss, Softmax};
use crate::system::random::seeded;
use crate::{Loss, Matrix};

pub(crate) fn problem(features: Matrix, loss: Box<dyn RowLoss>, bias: Bias, l2: f64) -> Problem<'static> {
    let (rows, outputs) = (features.rows(), loss.width());
    let columns =
        Columns::new(&features, None, Scaling::None, bias != Bias::Zero, &|own| Ok(own.clone()), &Alone);
    let datafit = Datafit {
        loss: loss.into(),
        outputs,
        segments: Arc::new([Segment { rows: 0..rows, outputs: (0..outputs).collect() }]),
        row_weights: None,
        normaliser: rows as f64,
        bias,
        adds_origin: false,
        target_centre: vec![0.0; outputs],
        score_scale: 1.0,
    };
    Problem { columns: Arc::new(columns.unwrap()), datafit, penalty: Arc::new(Ridge(l2)), cluster: &Alone }
}

/// Least squares on the rows `(origin − 1, 1)` and `(origin + 1, 5)`. With a ridge of one, the optimum is
/// a weight of 1 and a score of 3 at `origin`, where `F = 1` and the residuals are 1 and −1.
fn two_rows(origin: f64) -> Problem<'static> {
    let features = Matrix::from_vec(vec![origin - 1.0, origin + 1.0], 1).unwrap();
    problem(features, Loss::Squared.per_output(0.0, 1, vec![1.0, 5.0], None), Bias::Free, 1.0)
}

fn saved(weight: f32, bias: f32, offset: f64) -> Saved {
    Saved { weights: vec![weight], bias: vec![bias], offset: Some(vec![offset]) }
}

#[test]
fn the_gap_closes_at_the_optimum_however_far_the_rows_are_from_zero() {
    for origin in [0.0, 1e3, 1e15] {
        let Bounds { lower, value, upper, .. } =
            duality_gap(&two_rows(origin), &saved(1.0, 3.0, origin), &mut vec![1.0, -1.0]);
        assert!(
            lower <= 1.0 && (value - 1.0).abs() < 1e-12 && 1.0 <= upper && upper - lower < 1e-10,
            "{lower} to {upper}"
        );
    }
}

#[test]
fn no_model_and_no_duals_lift_the_lower_bound_above_the_optimum() {
    let (problem, random) = (two_rows(7.0), &mut seeded(0));
    let mut wild = || random.random_range(-1.0..1.0) * 10f64.powi(random.random_range(-3..4));
    for trial in 0..2000 {
        let (weight, bias) = (wild() as f32, wild() as f32);
        let mut duals = vec![
            1.0 + wild(),
            [-1.0 + wild(), f64::NAN, f64::INFINITY][trial % 50 % 3 * usize::from(trial % 50 < 3)],
        ];
        let bounds = duality_gap(&problem, &saved(weight, bias, 0.0), &mut duals);
        let [weight, bias] = [weight, bias].map(f64::from);
        let value = ((6.0 * weight + bias - 1.0).powi(2) + (8.0 * weight + bias - 5.0).powi(2)) / 4.0
            + weight * weight / 2.0;
        assert!(bounds.lower <= 1.0 && value <= bounds.upper && bounds.upper <= value * (1.0 + 1e-10));
    }
}

#[test]
fn weights_that_are_not_numbers_prove_nothing() {
    for weight in [f32::NAN, f32::INFINITY] {
        let bounds = duality_gap(&two_rows(0.0), &saved(weight, 3.0, 0.0), &mut vec![1.0, -1.0]);
        assert!(bounds.relative_gap() == f64::INFINITY && bounds.lower <= 1.0);
    }
}

/// Soft thresholding gives a weight of 1.5, where the residuals are ½ and −½ and `F = ⅛ + ¾`.
#[test]
fn the_gap_closes_at_the_optimum_of_a_lasso() {
    let problem = two_rows(0.0).with_penalty(ElasticNet { l1: 0.5, l2: 0.0 });
    let tight = duality_gap(&problem, &saved(1.5, 3.0, 0.0), &mut vec![0.5, -0.5]);
    assert!((tight.value - 0.875).abs() < 1e-12 && tight.lower <= 0.875 && tight.relative_gap() < 1e-9);
    let infeasible = duality_gap(&problem, &saved(0.0, 3.0, 0.0), &mut vec![2.0, -2.0]);
    assert!(infeasible.lower > 0.0 && infeasible.lower <= 0.875);
}

fn imbalance(problem: &Problem, duals: &[f64]) -> f64 {
    let (rows, width) = (problem.columns.features.rows(), problem.datafit.outputs);
    let mut slopes = vec![0.0; rows * width];
    problem.datafit.loss.exact().slopes(&problem.datafit.rows(0..rows), duals, &mut slopes);
    (0..width).map(|output| slopes.iter().skip(output).step_by(width).sum::<f64>().abs()).sum()
}

#[test]
fn random_duals_are_balanced_within_the_domain() {
    let (random, rows, classes) = (&mut seeded(1), 60, 5);
    let labels =
        || Labels { labels: (0..rows as u32).map(|row| row % 7 % classes as u32).collect(), classes };
    let signs: Vec<f64> = (0..rows * classes).map(|place| if place % 7 < 2 { 1.0 } else { -1.0 }).collect();
    let losses: [Box<dyn RowLoss>; 5] = [
        Box::new(Softmax(labels())),
        Box::new(MaxHinge { labels: labels(), margin: 1.0 }),
        Box::new(Rivals { curve: Hinge(1.0), labels: labels() }),
        Loss::Logistic.per_output(1.0, classes, signs.clone(), None),
        Loss::EpsilonInsensitive.per_output(0.1, classes, signs, None),
    ];
    for loss in losses {
        let problem = problem(Matrix::from_vec(vec![0.0; rows], 1).unwrap(), loss, Bias::Free, 1.0);
        let mut duals: Vec<f64> = (0..rows * classes).map(|_| random.random_range(-1.3..0.3)).collect();
        balance::make_feasible(&problem, &mut duals);
        assert!(
            imbalance(&problem, &duals) < 1e-12 && duals.iter().map(|dual| dual.abs()).sum::<f64>() > 5.0
        );
        assert!(
            problem
                .datafit
                .loss
                .exact()
                .conjugate_at_most(&problem.datafit.rows(0..rows), &duals)
                .is_finite()
        );
    }
}

/// Classes 0 and 1 are confused with each other, and so are 2 and 3. One faint dual links the two pairs.
#[test]
fn a_faint_link_between_groups_of_classes_costs_about_itself() {
    let loss = Box::new(Softmax(Labels { labels: vec![0, 1, 2, 3], classes: 4 }));
    let problem = problem(Matrix::from_vec(vec![0.0; 4], 1).unwrap(), loss, Bias::Free, 1.0);
    let balanced =
        [[0.0, -0.25, 0.0, 0.0], [-0.25, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, -0.5], [0.0, 0.0, -0.5, 0.0]]
            .concat();
    let mut duals = balanced.clone();
    duals[2] = -1e-9;
    balance::make_feasible(&problem, &mut duals);
    assert!(duals.iter().zip(balanced).all(|(ours, right)| (ours - right).abs() < 1e-8), "{duals:?}");
}
