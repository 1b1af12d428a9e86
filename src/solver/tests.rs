//! Each solver alone, the hand-over between them, and what the monitor lets through.

use rand::RngExt;

use super::newton::Newton;
use super::quasi_newton::QuasiNewton;
use super::*;
use crate::loss::{Hinge, Labels, MaxHinge, Rivals, RowLoss, Softmax, SquaredHinge};
use crate::problem::Bias;
use crate::problem::tests::problem;
use crate::system::random::seeded;
use crate::{Loss, Matrix};

const GOAL: Goal = Goal { tolerance: 1e-4, certify: true, max_passes: 3000 };

fn features(rows: usize, columns: usize, change: impl Fn(usize, f64) -> f64) -> Matrix {
    let mut random = seeded(0);
    let value = |place: usize| {
        change(
            place,
            random.random_range(-1.0..1.0) + 0.2 * f64::from(place / columns % 3 == place % columns % 3),
        )
    };
    Matrix::from_vec((0..rows * columns).map(value).collect(), columns).unwrap()
}

fn losses(rows: usize) -> Vec<Box<dyn RowLoss>> {
    let labels = || Labels { labels: (0..rows as u32).map(|row| row % 3).collect(), classes: 3 };
    let signs: Vec<f64> =
        (0..3 * rows).map(|place| if place / 3 % 3 == place % 3 { 1.0 } else { -1.0 }).collect();
    let each = [Loss::Hinge, Loss::Logistic, Loss::Squared, Loss::EpsilonInsensitive];
    let mut losses = Vec::from(each.map(|loss| loss.per_output(0.5, 3, signs.clone(), None)));
    losses.push(Box::new(Softmax(labels())));
    losses.push(Box::new(MaxHinge { labels: labels(), margin: 1.0 }));
    losses.push(Box::new(Rivals { curve: Hinge(1.0), labels: labels() }));
    losses.push(Box::new(Rivals { curve: SquaredHinge(1.0), labels: labels() }));
    losses
}

fn solve(solver: &mut dyn Solver, problem: &Problem, point: &mut Point) -> Solution {
    let mut watch = |_, _, _| {};
    let mut monitor = Monitor::new(problem, GOAL, problem.at_zero(), &mut watch);
    let stop = solver.solve(problem, point, &mut monitor).unwrap();
    monitor.finish(point, stop, SolverKind::Newton)
}

#[test]
fn each_solver_certifies_alone_and_lies_within_the_bounds_of_the_other() {
    for (rows, columns, bias) in [(90, 6, Bias::Free), (90, 6, Bias::Zero), (24, 60, Bias::Free)] {
        for loss in losses(rows) {
            let problem = problem(features(rows, columns, |_, value| value), loss, bias, 1e-2);
            let solvers: [&mut dyn Solver; 2] =
                [&mut Newton, &mut QuasiNewton::new(&problem, None, 0).unwrap()];
            let [exact, fast] = solvers.map(|solver| solve(solver, &problem, &mut problem.zero()));
            assert!(exact.stop == Stop::Certified && fast.stop == Stop::Certified);
            let [exact, fast] = [exact, fast].map(|solution| solution.bounds.unwrap());
            assert!(exact.lower <= fast.value && fast.lower <= exact.value);
        }
    }
}

#[test]
fn least_squares_takes_one_newton_step() {
    for (rows, columns) in [(90, 6), (24, 60)] {
        let problem =
            problem(features(rows, columns, |_, value| value), losses(rows).swap_remove(2), Bias::Free, 1e-3);
        let solution = solve(&mut Newton, &problem, &mut problem.zero());
        assert!(solution.passes == 2 && solution.bounds.unwrap().relative_gap() < 1e-8);
    }
}

/// Neither the rows nor the columns are few enough to factorise.
#[test]
fn newton_certifies_a_large_sparse_problem_by_conjugate_gradients() {
    let (rows, columns, mut random) = (9000, 9000, seeded(1));
    let indices =
        (0..rows * 9).map(|place| (place % 9 * 1000 + random.random_range(0..1000)) as u32).collect();
    let features =
        Matrix::sparse((0..=rows).map(|row| 9 * row).collect(), indices, vec![1.0; 9 * rows], columns)
            .unwrap();
    for loss in losses(rows).into_iter().filter(|loss| !loss.is_kinked()) {
        let problem = problem(features.clone(), loss, Bias::Free, 1e-3);
        assert_eq!(solve(&mut Newton, &problem, &mut problem.zero()).stop, Stop::Certified);
    }
}

#[test]
fn newton_goes_on_where_single_precision_stalls() {
    let features = features(90, 6, |place, value| if place == 0 { 1e9 } else { value });
    for loss in losses(90).into_iter().filter(|loss| loss.is_least_squares()) {
        let mut fitter = Fitter::new(problem(features.clone(), loss, Bias::Free, 0.0), Engine::Fused, 0);
        let solution = fitter.fit(1e-2, GOAL, false, &mut |_, _, _| {}).unwrap();
        assert_eq!((solution.stop, solution.solver), (Stop::Certified, SolverKind::Newton));
    }
}

#[test]
fn a_fit_that_is_cut_short_is_no_worse_than_its_start() {
    for engine in [Engine::Cheapest, Engine::Fused] {
        for loss in losses(90) {
            let problem = problem(features(90, 6, |_, value| value), loss, Bias::Free, 0.0);
            let mut fitter = Fitter::new(problem.clone(), engine.clone(), 0);
            let start = fitter.fit(1e-2, GOAL, false, &mut |_, _, _| {}).unwrap();
            let mut fitter = Fitter::new(problem, engine.clone(), 0);
            fitter.start_from(&start.saved);
            let short = fitter.fit(1e-2, Goal { max_passes: 4, ..GOAL }, true, &mut |_, _, _| {}).unwrap();
            assert!(short.bounds.unwrap().upper <= start.bounds.unwrap().upper);
        }
    }
}

/// It submits its start, and claims success.
struct Boastful;

impl Solver for Boastful {
    fn solve(&mut self, _: &Problem, point: &mut Point, monitor: &mut Monitor) -> Result<Stop> {
        monitor.submit(point, 1.0);
        Ok(Stop::Certified)
    }
}

#[test]
fn only_the_gap_certifies() {
    let problem = problem(features(90, 6, |_, value| value), losses(90).swap_remove(4), Bias::Free, 1e-2);
    let solution = solve(&mut Boastful, &problem, &mut problem.zero());
    assert!(solution.stop == Stop::Stalled && solution.is_far);
}
