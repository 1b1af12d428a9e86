//! The solver for the lasso and the elastic net: proximal Newton steps on a growing working set.
//!
//! Most weights are zero at the optimum. One pass over all the features gives every weight's slope, from which
//! a working set is chosen. The problem is solved on copies of those columns alone, and the next pass shows
//! whether any other weight should move. A weight that is zero is exactly so.

mod column;
mod design;
mod evaluation;
mod optimality;
mod orthant;
mod quadratic;
mod step;
mod working_set;

use design::Design;
use optimality::Optimality;
use step::{Iterate, Objective};
use working_set::{Outside, WorkingSet};

use super::{Monitor, Solver, Stop};
use crate::Result;
use crate::error::refuse;
use crate::problem::{Bias, Point, Problem};

/// While weights outside the working set would move, it is solved only to this share of the whole gap.
const LOOSE: f64 = 0.1;
/// The share of the gap to which a model is solved: that of a curved loss, and what `f32` can do for a parabola.
const FORCING: f64 = 0.1;
const FORCING_IF_EXACT: f64 = 1e-4;
/// The most by which that is tightened.
const LEAST_TRUST: f64 = 0.05;
/// Points that the duality gap may reject.
const MOST_REJECTIONS: usize = 5;
/// A fit has stalled after this many steps that lower neither the gap nor the objective.
const PATIENCE: usize = 10;

pub(super) struct Lasso {
    design: Design,
    /// The last pass's slopes, [outputs, columns]. Along a path, they choose the next fit's first working set.
    gradient: Option<Vec<f64>>,
}

impl Lasso {
    /// It solves problems that differ from this one only in the penalty and in the rows' weights.
    pub(super) fn new(problem: &Problem) -> Result<Self> {
        let datafit = &problem.datafit;
        let has_one_dual_a_score = datafit.loss.proximal().is_some() && datafit.segments.len() == 1;
        if datafit.loss.is_kinked() || !has_one_dual_a_score || datafit.bias == Bias::Irrelevant {
            refuse!(Options, "the lasso needs a smooth loss of each row's scores");
        }
        if problem.cluster.size() > 1 {
            refuse!(Options, "the lasso cannot be split among processes");
        }
        Ok(Self { design: Design::new(problem)?, gradient: None })
    }

    /// The largest slope along a weight where the last fit ended.
    pub(super) fn steepest(&self) -> f64 {
        let rows = self.gradient.iter().flat_map(|gradient| gradient.chunks_exact(self.design.sizes.len()));
        let varying = rows.flat_map(|row| row.iter().zip(&self.design.sizes).filter(|pair| *pair.1 > 0.0));
        varying.fold(0.0, |most, (slope, _)| slope.abs().max(most))
    }
}

impl Solver for Lasso {
    fn solve(&mut self, problem: &Problem, point: &mut Point, monitor: &mut Monitor) -> Result<Stop> {
        let Some(penalty) = problem.penalty.as_elastic_net() else {
            refuse!(Options, "coordinate descent needs an elastic net")
        };
        let objective =
            Objective { datafit: &problem.datafit, penalty, rows: problem.columns.features.rows() };
        let set = WorkingSet::read(problem, &mut self.design, point);
        let here = objective.evaluate(&self.design, set);
        let progress = Progress { gap: f64::INFINITY, value: f64::INFINITY, idle: 0 };
        let outside = Optimality::default();
        let mut run =
            Run { lasso: self, objective, monitor, here, outside, progress, share: 0.8, rejections: 0 };
        let stop = run.run(problem, point);
        Ok(if stop != Stop::Certified && run.hand_over(problem, point) { Stop::Certified } else { stop })
    }
}

struct Run<'r, 'm> {
    lasso: &'r mut Lasso,
    objective: Objective<'r>,
    monitor: &'r mut Monitor<'m>,
    here: Iterate,
    /// That of the weights outside the working set, if a pass has measured it here.
    outside: Optimality,
    progress: Progress,
    /// The share of the target that the estimate must reach.
    share: f64,
    rejections: usize,
}

/// The least gap of this working set, the least objective, and the steps since either fell.
struct Progress {
    gap: f64,
    value: f64,
    idle: usize,
}

impl Run<'_, '_> {
    fn run(&mut self, problem: &Problem, point: &mut Point) -> Stop {
        let curvature = evaluation::greatest_curvature(&problem.datafit);
        // The gap over all weights, if a pass has measured it here.
        let mut gap = self.lasso.gradient.is_none().then(|| {
            self.objective.differentiate(&self.lasso.design, &mut self.here);
            self.pass()
        });
        loop {
            if gap.is_some_and(|gap| gap <= self.goal()) {
                if !self.monitor.goal.certify {
                    return Stop::Estimated;
                }
                if self.hand_over(problem, point) {
                    return Stop::Certified;
                }
                (self.share, self.rejections) = (0.3 * self.share, self.rejections + 1);
                gap = Some(self.pass());
            }
            if self.monitor.passes_left() == 0 {
                return Stop::PassLimit;
            }
            if self.rejections > MOST_REJECTIONS || self.progress.idle > PATIENCE {
                return Stop::Stalled;
            }
            // The dual is strongly concave, so a small gap puts its optimum nearby.
            let screens = self.rejections == 0 && !self.lasso.design.is_quantised();
            let radius = gap.filter(|_| screens).map_or(f64::INFINITY, |gap| (2.0 * curvature * gap).sqrt());
            let (Lasso { design, gradient }, l1) = (&mut *self.lasso, self.objective.penalty.l1);
            let outside = self.here.set.choose(design, gradient.as_deref().unwrap_or_default(), l1, radius);
            self.objective.differentiate(design, &mut self.here);
            self.outside = Optimality::default();
            let within = self.solve_working_set(if outside == Outside::Violators { LOOSE } else { 0.0 });
            let needs_pass =
                outside != Outside::Screened || within > self.goal() || !self.monitor.goal.certify;
            gap = Some(if needs_pass { self.pass() } else { within });
            self.monitor.report(self.objective.value(&self.here), gap.unwrap_or(within));
        }
    }

    /// The gap to aim for. The gap falls only as the root of the distance to the optimum, so a fit that needs no
    /// proof is close enough far sooner.
    fn goal(&self) -> f64 {
        let (goal, value) = (self.monitor.goal, self.objective.value(&self.here));
        let looseness = if goal.certify { 1.0 } else { (0.2 / goal.tolerance.sqrt()).max(1.0) };
        self.share * looseness * self.monitor.target(value)
    }

    /// Takes the slopes of all weights, and returns the gap.
    fn pass(&mut self) -> f64 {
        let (Objective { datafit, penalty, .. }, Iterate { set, evaluation }) = (&self.objective, &self.here);
        let Lasso { design, gradient } = &mut *self.lasso;
        *gradient = None;
        let gradient =
            gradient.insert(design.gradient(&evaluation.slopes, datafit.outputs, self.rejections == 0));
        self.monitor.passes += usize::from(self.monitor.passes_left() > 0);
        self.outside = set.optimality_outside(design, gradient, *penalty);
        set.optimality(*penalty, datafit.score_scale).join(self.outside).gap(*penalty, evaluation.loss, 0.0)
    }

    /// Steps until the gap of the working set reaches the goal, or else the share `looseness` of what it was.
    /// Returns that gap.
    fn solve_working_set(&mut self, looseness: f64) -> f64 {
        let Objective { datafit, penalty, .. } = self.objective;
        let gap_at = |here: &Iterate| {
            here.set.optimality(penalty, datafit.score_scale).gap(penalty, here.evaluation.loss, 0.0)
        };
        let forcing = if datafit.loss.is_least_squares() { FORCING_IF_EXACT } else { FORCING };
        let mut gap = gap_at(&self.here);
        let (enough, mut trust) = (looseness * gap, 1.0);
        self.progress.idle += 1;
        while gap > self.goal().max(enough)
            && self.monitor.passes_left() > 0
            && self.progress.idle <= PATIENCE
        {
            let aim = trust * (forcing * gap).max(0.7 * self.goal().max(enough));
            self.monitor.passes += 1;
            self.progress.idle += 1;
            let Some(next) = self.objective.step(&self.lasso.design, &self.here, aim) else { break };
            // A model's own estimate of its gap can be too low. The next is then solved more closely.
            let next_gap = gap_at(&next);
            trust = if next_gap > 0.5 * gap { LEAST_TRUST.max(0.3 * trust) } else { trust };
            (gap, self.here) = (next_gap, next);
            let (last, value) = (&self.progress, self.objective.value(&self.here));
            if gap < 0.9 * last.gap || value < (1.0 - 1e-12) * last.value {
                self.progress = Progress { gap: gap.min(last.gap), value: value.min(last.value), idle: 0 };
            }
        }
        gap
    }

    /// Gives the caller the point and its duals, and submits it if a proof is wanted.
    fn hand_over(&mut self, problem: &Problem, point: &mut Point) -> bool {
        self.here.set.write(problem, &self.lasso.design, point);
        let (Objective { datafit, penalty, .. }, Iterate { set, evaluation }) = (&self.objective, &self.here);
        let target = self.monitor.target(self.objective.value(&self.here));
        let allowance = target * if self.rejections == 0 { 0.02 } else { 0.3 };
        let optimality = set.optimality(*penalty, datafit.score_scale).join(self.outside);
        let share = optimality.dual_share(*penalty, evaluation.loss, allowance);
        point.duals = evaluation.duals.iter().map(|dual| share * dual).collect();
        self.monitor.goal.certify && self.monitor.submit(point, 1.0)
    }
}
