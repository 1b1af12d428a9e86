//! From real coefficients to small whole points.

use rayon::prelude::*;

use super::bins::Binned;
use super::logistic::{self, Cell, Fit, dot};
use super::search::Model;
use super::{Condition, MAX_POINTS, RiskScore};

/// The fall in summed loss that a condition must bring to be worth a line on the card.
const TERM_COST: f64 = 2.0;
/// The penalty on the log-odds between the least and the greatest total. Unlike one on each condition,
/// it cannot be lowered by sharing points between two conditions that say the same.
const SPAN_RIDGE: f64 = 0.02;
/// How many scales are tried for each point of the largest coefficient.
const SCALES: u8 = 4;

struct Rounded {
    points: Vec<i8>,
    /// The intercept and the slope.
    fit: Fit,
    cost: f64,
}

/// The best score that rounding any of the `models` gives, without its observed counts.
pub(super) fn best_score(models: &[Model], columns: &[Binned]) -> Option<RiskScore> {
    let rounded = models.par_iter().filter_map(|model| Some((model, round(model)?)));
    let (model, Rounded { points, fit, .. }) = rounded.min_by(|a, b| a.1.cost.total_cmp(&b.1.cost))?;
    let divides = |divisor: &i8| points.iter().all(|points| points % divisor == 0);
    let divisor = (1..=MAX_POINTS as i8).rev().find(divides)?;
    let (mut intercept, slope) = (fit.coefficients[0], fit.coefficients[1]);
    let mut conditions = Vec::new();
    for (cut, &points) in model.cuts.iter().zip(&points).filter(|(_, points)| **points != 0) {
        // Taking points away for a condition is giving them for its opposite, from a lower start.
        intercept += slope * f64::from(points.min(0));
        let column = &columns[cut.column];
        conditions.push(Condition {
            feature: cut.column,
            threshold: column.thresholds[cut.threshold],
            at_least: points > 0,
            indicator: column.indicator,
            points: (points / divisor).unsigned_abs(),
        });
    }
    conditions.sort_by_key(|condition| std::cmp::Reverse(condition.points));
    Some(RiskScore { conditions, intercept, slope: slope * f64::from(divisor), observed: Vec::new() })
}

/// Rounds at many scales, then moves one condition by one point for as long as that helps.
fn round(model: &Model) -> Option<Rounded> {
    let real = &model.fit.coefficients[1..];
    let largest = real.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let at_scale = |scale: u8| {
        let factor = f64::from(scale) / f64::from(SCALES) / largest;
        real.iter().map(|value| (factor * value).round() as i8).collect::<Vec<_>>()
    };
    let mut best = cheapest(model, (SCALES..=SCALES * MAX_POINTS + 1).map(at_scale))?;
    loop {
        let moves = (0..real.len()).flat_map(|at| [(at, -1), (at, 1)]).map(|(at, change)| {
            let mut points = best.points.clone();
            points[at] += change;
            points
        });
        match cheapest(model, moves) {
            Some(moved) if moved.cost < best.cost => best = moved,
            _ => return Some(best),
        }
    }
}

fn cheapest(model: &Model, choices: impl Iterator<Item = Vec<i8>>) -> Option<Rounded> {
    let allowed = choices.filter(|points| points.iter().all(|points| points.unsigned_abs() <= MAX_POINTS));
    let fitted =
        allowed.map(|points| calibrate(model, points)).filter(|rounded| rounded.fit.coefficients[1] > 0.0);
    fitted.min_by(|a, b| a.cost.total_cmp(&b.cost))
}

/// Fits the risk to the total.
fn calibrate(model: &Model, points: Vec<i8>) -> Rounded {
    let real: Vec<f64> = points.iter().map(|&points| points.into()).collect();
    let least: f64 = real.iter().map(|points| points.min(0.0)).sum();
    let span: f64 = real.iter().map(|points| points.abs()).sum();
    let empty = |total: usize| Cell { x: vec![1.0, least + total as f64], classes: [0.0; 2] };
    let mut totals: Vec<Cell> = (0..=span as usize).map(empty).collect();
    for Cell { x, classes } in &model.cells {
        let total = &mut totals[(dot(&x[1..], &real) - least) as usize].classes;
        *total = [total[0] + classes[0], total[1] + classes[1]];
    }
    let fit = logistic::fit(&totals, SPAN_RIDGE * span * span);
    let terms = points.iter().filter(|&&points| points != 0).count();
    Rounded { cost: fit.loss + TERM_COST * terms as f64, points, fit }
}
