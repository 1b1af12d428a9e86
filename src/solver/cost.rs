//! What each solver would cost, in `f64` multiply-adds. The constants were fitted to times on the
//! benchmark's jobs; being out by a factor of two only moves the point where the two are alike anyway.

use super::dual_descent::DualDescent;
use crate::loss::RowLoss;
use crate::problem::{Bias, Problem};

/// The most numbers in the matrices that are factorised: half a gigabyte.
const MOST_NUMBERS: f64 = (1 << 26) as f64;

/// The size of a subproblem, and what its steps cost in multiply-adds.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) rows: f64,
    pub(super) columns: f64,
    pub(super) entries: f64,
    pub(super) width: f64,
    pub(super) duals: f64,
    pub(super) is_joint: bool,
    pub(super) links_rows: bool,
}

impl Shape {
    pub(super) fn new(loss: &dyn RowLoss, rows: f64, columns: f64, entries: f64, duals: f64) -> Self {
        let is_joint = loss.compares_outputs();
        Self {
            rows,
            columns,
            entries,
            duals,
            width: loss.width() as f64,
            is_joint,
            links_rows: !is_joint && !loss.is_separable(),
        }
    }

    pub(super) fn has_fewer_rows(&self) -> bool {
        self.rows < 0.75 * self.columns
            && self.rows * self.rows <= MOST_NUMBERS / 4.0
            && self.reduction() <= 1e3 * self.product()
    }

    /// Changing to the span of the rows.
    pub(super) fn reduction(&self) -> f64 {
        (self.rows + 50.0) * self.rows * (self.columns / 2.0 + self.rows / 4.0) + 2e3 * self.columns
    }

    /// One product with the Hessian. Reading a feature costs as much as several multiply-adds.
    pub(super) fn product(&self) -> f64 {
        2.0 * self.entries * self.width.max(8.0) + 500.0 * self.duals + 3e4
    }

    /// The blocks that are summed over the rows, the matrices that are factorised, and their size.
    fn layout(&self, is_whole: bool) -> [f64; 3] {
        match () {
            () if !self.is_joint => [1.0, 1.0, self.columns],
            () if is_whole => [self.width * (self.width - 1.0) / 2.0, 1.0, self.width * self.columns],
            () => [self.width, self.width, self.columns],
        }
    }

    /// Forming and factorising the whole Hessian, or one block for each output. It is infinite if they
    /// would not fit in memory.
    pub(super) fn factorisation(&self, is_whole: bool) -> f64 {
        let [blocks, matrices, size] = self.layout(is_whole);
        let (per_row, is_linked) = (self.entries / self.rows.max(1.0), is_whole && self.links_rows);
        let numbers = matrices * size * size + if is_linked { 2.0 * self.rows * self.columns } else { 0.0 };
        let linking = if is_linked { self.columns * (2.0 * self.entries + 500.0 * self.duals) } else { 0.0 };
        let sums = blocks * self.rows * (per_row + 20.0).powi(2) / 2.0;
        if numbers > MOST_NUMBERS {
            f64::INFINITY
        } else {
            sums + linking + matrices * size * size * (size / 4.0 + 50.0)
        }
    }
}

pub(super) struct Costs {
    newton: f64,
    /// One pass of the quasi-Newton method, and how many it usually needs.
    pass: f64,
    usual_passes: f64,
    /// One sweep of dual coordinate descent, and how many it usually needs, if it can solve the problem.
    sweep: f64,
    usual_sweeps: Option<f64>,
}

impl Costs {
    pub(super) fn new(problem: &Problem) -> Self {
        let (loss, features) = (&*problem.datafit.loss, &problem.columns.features);
        let mut totals = [features.rows(), features.entries(), loss.exact().duals_before(features.rows())]
            .map(|count| count as f64);
        problem.cluster.sum(&mut totals);
        let [rows, entries, duals] = totals;
        let (outputs, width) = (problem.datafit.outputs as f64, loss.width() as f64);
        let columns = features.columns() as f64;

        // Newton's method takes independent outputs one at a time, unless they share their Hessian.
        let is_shared = loss.is_least_squares() && problem.datafit.segments.len() == 1;
        let count = if loss.is_separable() && !is_shared { outputs } else { 1.0 };
        let share = width / outputs;
        let mut shape = Shape::new(loss, rows * share, columns, entries * share, duals / count);
        shape.width = outputs / count;
        let mut newton = 0.0;
        if problem.cluster.size() == 1 && shape.has_fewer_rows() {
            newton += shape.reduction() / share.powi(2).max(1.0 / count).min(1.0);
            shape = Shape { columns: shape.rows, entries: shape.rows * shape.rows, ..shape };
        }
        let (factorisations, products, usual_passes) = match () {
            () if loss.is_least_squares() => (1.0, 3.0, 50.0),
            () if loss.is_kinked() => (12.0, 100.0, 150.0),
            () if rows < columns => (3.0, 25.0, 60.0),
            () => (3.0, 25.0, 25.0),
        };
        newton += count * (factorisations * shape.factorisation(true) + products * shape.product());

        let weights = outputs * columns;
        let pass = entries * width.max(4.0) * if features.is_sparse() { 8.0 } else { 1.0 }
            + 200.0 * duals
            + 1e3 * weights
            + 5e4 * outputs
            + 1e6;
        let sweep = entries * (width + 16.0) + 300.0 * duals + 2e3 * rows;
        Self { newton, pass, usual_passes, sweep, usual_sweeps: usual_sweeps(problem) }
    }

    pub(super) fn favours_dual_descent(&self) -> bool {
        self.usual_sweeps.is_some_and(|sweeps| sweeps * self.sweep <= self.usual_passes * self.pass)
    }

    /// The sweeps that cost as much as the quasi-Newton method does on a problem that is hard for both.
    pub(super) fn most_sweeps(&self) -> usize {
        (8.0 * self.usual_passes * self.pass / self.sweep) as usize
    }

    /// Along a path of λ the quasi-Newton method keeps its preconditioner, and needs far fewer passes.
    pub(super) fn favours_newton(&self, is_on_path: bool) -> bool {
        self.newton <= self.usual_passes * self.pass * if is_on_path { 0.5 } else { 1.0 }
    }

    /// The passes of the quasi-Newton method that cost as much as Newton's method, or twice the usual number.
    pub(super) fn break_even(&self) -> usize {
        (self.newton / self.pass).max(2.0 * self.usual_passes) as usize
    }
}

/// The sweeps grow with a row's coupling, its squared length over `N λ`. With more columns than rows they grow
/// far more slowly, since the rows are nearly independent. Above `MOST_COUPLING`, `f32` cannot resolve a step.
fn usual_sweeps(problem: &Problem) -> Option<f64> {
    const MOST_COUPLING: f64 = 1e5;
    let (columns, datafit) = (&problem.columns, &problem.datafit);
    let l2 = problem.penalty.as_ridge().filter(|_| DualDescent::suits(problem))?;
    let square: f64 = (0..columns.count()).map(|j| columns.spread_of(j, datafit.bias == Bias::Free)).sum();
    let coupling = square / (datafit.normaliser * l2);
    let is_wide = columns.count() > columns.features.rows();
    (coupling <= MOST_COUPLING).then(|| 8.0 + 5.0 * if is_wide { coupling.sqrt().min(8.0) } else { coupling })
}
