//! One proximal Newton step on the working set (Yuan, Ho and Lin, *An improved GLMNET for L1-regularized
//! logistic regression*, 2012). Only its model is in `f32`, so each step corrects the rounding of the last.

use rayon::prelude::*;

use super::design::Design;
use super::evaluation::Evaluation;
use super::quadratic::{Aim, Coordinate, Quadratic};
use super::working_set::{Output, WorkingSet};
use crate::problem::{Bias, Datafit, ElasticNet, Penalty};

/// The share of the model's linear decrease that a step must achieve.
const SUFFICIENT: f64 = 0.01;
const MOST_HALVINGS: usize = 40;
/// The relative rounding of the objective.
const ROUNDING: f64 = 1e-14;

/// The working set with its slopes, and the loss there.
pub(super) struct Iterate {
    pub(super) set: WorkingSet,
    pub(super) evaluation: Evaluation,
}

pub(super) struct Objective<'a> {
    pub(super) datafit: &'a Datafit,
    pub(super) penalty: ElasticNet,
    pub(super) rows: usize,
}

impl Objective<'_> {
    /// The members' slopes are left as they were.
    pub(super) fn evaluate(&self, design: &Design, set: WorkingSet) -> Iterate {
        Iterate { evaluation: Evaluation::new(self.datafit, set.scores(design, self.rows)), set }
    }

    pub(super) fn differentiate(&self, design: &Design, here: &mut Iterate) {
        here.set.differentiate(design, &here.evaluation.slopes, self.datafit.bias == Bias::Free);
    }

    fn penalty_of(&self, set: &WorkingSet) -> f64 {
        set.members().map(|member| self.penalty.value(member.weight)).sum()
    }

    pub(super) fn value(&self, here: &Iterate) -> f64 {
        here.evaluation.loss + self.penalty_of(&here.set)
    }

    /// Solves the model to about `gap`, and backtracks. There is no next iterate if nothing is lower.
    pub(super) fn step(&self, design: &Design, here: &Iterate, gap: f64) -> Option<Iterate> {
        let (mut next, value) = (self.minimise_model(design, here, gap), self.value(here));
        let along = |(old, new): (&Output, &Output)| {
            let members = old.members.iter().zip(&new.members);
            old.bias_slope * (new.bias - old.bias)
                + members.map(|(old, new)| old.slope * (new.weight - old.weight)).sum::<f64>()
        };
        let mut decrease = here.set.0.iter().zip(&next.0).map(along).sum::<f64>()
            + (self.penalty_of(&next) - self.penalty_of(&here.set));
        for _ in 0..MOST_HALVINGS {
            let mut trial = self.evaluate(design, next);
            if self.value(&trial) <= value + SUFFICIENT * decrease.min(0.0) + ROUNDING * value {
                self.differentiate(design, &mut trial);
                return Some(trial);
            }
            (next, decrease) = (trial.set, 0.5 * decrease);
            for (new, old) in next.0.iter_mut().zip(&here.set.0) {
                new.bias = new.bias.midpoint(old.bias);
                let members = new.members.iter_mut().zip(&old.members);
                members.for_each(|(new, old)| new.weight = new.weight.midpoint(old.weight));
            }
        }
        None
    }

    /// Independent outputs each have their own model, and their own thread.
    fn minimise_model(&self, design: &Design, here: &Iterate, gap: f64) -> WorkingSet {
        let (datafit, mut next) = (self.datafit, here.set.clone());
        let (factors, is_joint) = (here.evaluation.hessian_factors(datafit), datafit.loss.compares_outputs());
        let (width, has_bias) = (if is_joint { datafit.outputs } else { 1 }, datafit.bias == Bias::Free);
        let share = width as f64 / datafit.outputs as f64;
        let aim = Aim {
            gap: share * gap,
            loss: share * here.evaluation.loss,
            elsewhere: share * (1.0 - share) * self.penalty_of(&here.set),
            score_scale: datafit.score_scale,
        };
        next.0.par_chunks_mut(width).zip(factors.par_chunks(width * self.rows)).for_each(
            |(outputs, factors)| {
                let mut coordinates = Vec::new();
                for (output, own) in outputs.iter().enumerate() {
                    coordinates.extend(own.members.iter().map(|member| Coordinate {
                        column: design.column(member.column),
                        size: design.sizes[member.column],
                        output,
                        is_bias: false,
                        start: member.weight,
                        slope: member.slope,
                    }));
                    let (column, start, slope) = (&design.ones, own.bias, own.bias_slope);
                    coordinates.extend(has_bias.then_some(Coordinate {
                        column,
                        size: 1.0,
                        output,
                        is_bias: true,
                        start,
                        slope,
                    }));
                }
                let solved =
                    Quadratic::new(coordinates, self.penalty, factors, self.rows, is_joint).minimise(aim);
                let unknowns = outputs.iter_mut().flat_map(|Output { members, bias, .. }| {
                    members.iter_mut().map(|member| &mut member.weight).chain(has_bias.then_some(bias))
                });
                unknowns.zip(solved).for_each(|(unknown, value)| *unknown = value);
            },
        );
        next
    }
}
