//! Solves `H step = −gradient` by conjugate gradients, preconditioned by as much of `H` as is worth
//! factorising. With all of it, one product is enough and any more are iterative refinement. With none,
//! this is the truncated Newton method, which needs no memory beyond the unknowns.

use super::objective::{Evaluation, Objective};
use super::preconditioner::{Preconditioner, score_diagonal};
use crate::simd::vector::{dot, update, zipped};
use crate::solver::cost::Shape;

/// The most products for one direction. The first factorisation may cost as much as that many.
const MOST_PRODUCTS: usize = 250;
/// The share of its squared length that the residual must fall to (Nocedal and Wright, section 7.1).
const FORCING: f64 = 1e-2;
/// Without a penalty, this share of the diagonal damps the steps. Otherwise nearly collinear columns would
/// get huge weights that cancel, which `f32` could not hold.
const COLLINEAR: f64 = 1e-8;

pub(super) struct Directions {
    shape: Shape,
    preconditioner: Option<Preconditioner>,
    /// What it cost to make, and the products in the last direction and in all so far.
    cost_in_products: f64,
    last_products: usize,
    all_products: usize,
}

pub(super) struct Direction {
    pub(super) step: Vec<f64>,
    /// What the step adds to the scores.
    pub(super) change: Vec<f64>,
    pub(super) products: usize,
}

impl Directions {
    pub(super) fn new(objective: &Objective) -> Self {
        let (problem, features) = (objective.design.problem, &objective.design.problem.features);
        let mut totals = [features.rows(), features.entries(), objective.loss.duals_before(features.rows())]
            .map(|count| count as f64);
        objective.design.cluster.sum(&mut totals);
        let shape =
            Shape::new(&*problem.datafit.loss, totals[0], features.columns() as f64, totals[1], totals[2]);
        Self { shape, preconditioner: None, cost_in_products: 0.0, last_products: 0, all_products: 0 }
    }

    pub(super) fn next(
        &mut self,
        objective: &Objective,
        at: &Evaluation,
        gradient: &[f64],
        most_products: usize,
    ) -> Direction {
        let datafit = &objective.design.problem.datafit;
        // A piecewise loss may have no curvature in a bias. Damping in proportion to the gradient limits the
        // step to ten typical scores, and vanishes at the optimum (Levenberg and Marquardt).
        let steepest =
            gradient[objective.weight_count()..].iter().fold(0.0, |most, slope| slope.abs().max(most));
        let damping =
            if datafit.loss.is_least_squares() { 0.0 } else { 0.1 * steepest / datafit.score_scale };
        let mut added = objective.ridge_times(&vec![1.0; gradient.len()]);
        if objective.design.problem.ridge.contains(&0.0) {
            let diagonal = objective.pull_back(&score_diagonal(objective, at), true);
            update(&mut added, &diagonal, |added, own| added + COLLINEAR * own);
        }
        added[objective.weight_count()..].fill(damping);

        // An old preconditioner serves until it needs a good part of the products that a new one costs.
        // At kinks the Hessian changes too abruptly for that.
        if datafit.loss.is_kinked() || 4.0 * self.last_products as f64 >= self.cost_in_products {
            self.preconditioner = None;
        }
        let is_fresh = self.preconditioner.is_none();
        if is_fresh {
            let cost = |is_whole| self.shape.factorisation(is_whole) / self.shape.product();
            let affordable = (4 * MOST_PRODUCTS + self.all_products) as f64;
            let is_whole = [true, false].into_iter().find(|&is_whole| cost(is_whole) <= affordable);
            self.cost_in_products = is_whole.map_or(0.0, cost);
            self.preconditioner = Some(match is_whole {
                Some(is_whole) => Preconditioner::factors(
                    objective,
                    at,
                    &added,
                    is_whole && self.shape.is_joint,
                    is_whole && self.shape.links_rows,
                ),
                None => Preconditioner::diagonal(objective, at, &added),
            });
        }
        let most = if is_fresh { MOST_PRODUCTS } else { MOST_PRODUCTS.min(self.cost_in_products as usize) };
        let direction = self.conjugate_gradients(objective, at, gradient, &added, most.min(most_products));
        self.last_products = direction.products;
        self.all_products += direction.products;
        direction
    }

    /// `added` is the diagonal that the Hessian has beside the loss's.
    fn conjugate_gradients(
        &self,
        objective: &Objective,
        at: &Evaluation,
        gradient: &[f64],
        added: &[f64],
        most: usize,
    ) -> Direction {
        let precondition = |residual: &[f64]| {
            let mut solved = residual.to_vec();
            objective.drop_common(&mut solved);
            self.preconditioner.iter().for_each(|own| solved = own.apply(objective, &solved));
            objective.drop_common(&mut solved);
            solved
        };
        let mut residual: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let mut search = precondition(&residual);
        let mut length = dot(&residual, &search);
        let (first_length, first_norm) = (length, objective.dual_norm(&residual));
        let mut found = Direction { step: vec![0.0; gradient.len()], change: Vec::new(), products: 0 };
        loop {
            let change = objective.scores(&search);
            let mut product = objective.pull_back(&objective.hessian_times(at, &change), false);
            product
                .iter_mut()
                .zip(search.iter().zip(added))
                .for_each(|(product, (search, added))| *product += added * search);
            let share = length / dot(&search, &product);
            let is_sound = share > 0.0 && share.is_finite();
            // A direction without curvature is left to the line search.
            let taken = if is_sound { share } else { f64::from(found.products == 0) };
            found.change.resize(change.len(), 0.0);
            update(&mut found.step, &search, |step, search| step + taken * search);
            update(&mut found.change, &change, |sum, change| sum + taken * change);
            found.products += 1;
            update(&mut residual, &product, |residual, product| residual - taken * product);
            let solved = precondition(&residual);
            let before = std::mem::replace(&mut length, dot(&residual, &solved));
            // The duality gap sees the residual in another norm, so that one must fall too, if rounding lets
            // it.
            let is_small =
                length <= FORCING * first_length && objective.dual_norm(&residual) <= FORCING * first_norm;
            if !is_sound || is_small || length <= 1e-20 * first_length || found.products >= most {
                return found;
            }
            search = zipped(&solved, &search, |solved, search| solved + length / before * search);
        }
    }
}
