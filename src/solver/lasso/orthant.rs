//! The active-set method for a quadratic whose unknowns must keep their signs (Nocedal and Wright, section 16.5).

use faer::Mat;

use crate::solver::cholesky::Cholesky;

/// Collinear columns leave a Hessian that was summed in `f32` indefinite, until its diagonal is lifted.
const LIFTS: [f64; 3] = [1e-7, 3e-6, 1e-4];
/// The most unknowns that are stopped at zero, each of which costs a factorisation.
const MOST_BLOCKED: usize = 16;

/// Takes Newton steps from `weights`, given the `gradient` there and the lower triangle of the `hessian`. A step ends
/// where the first weight reaches zero, unless that one `is_free`. The next is taken without it.
pub(super) fn minimise_in_orthant(
    hessian: &Mat<f64>,
    mut gradient: Vec<f64>,
    mut weights: Vec<f64>,
    is_free: &[bool],
) -> Vec<f64> {
    let entry = |a: usize, b: usize| hessian[(a.max(b), a.min(b))];
    for _ in 0..MOST_BLOCKED {
        let open: Vec<usize> = (0..weights.len()).filter(|&j| is_free[j] || weights[j] != 0.0).collect();
        let factor =
            Cholesky::new(&Mat::from_fn(open.len(), open.len(), |a, b| entry(open[a], open[b])), &LIFTS);
        if open.is_empty() || factor.0.is_none() {
            break;
        }
        let mut direction: Vec<f64> = open.iter().map(|&j| -gradient[j]).collect();
        factor.solve(&mut direction);
        let moves = || open.iter().copied().zip(&direction);
        let crossings = moves().filter(|&(j, _)| !is_free[j]).map(|(j, step)| (-weights[j] / step, j));
        let blocked = crossings.filter(|(at, _)| (0.0..1.0).contains(at)).min_by(|a, b| a.0.total_cmp(&b.0));
        let length = blocked.map_or(1.0, |(at, _)| at);
        for (j, step) in moves() {
            weights[j] += length * step;
            gradient[j] += length * moves().map(|(other, step)| entry(j, other) * step).sum::<f64>();
        }
        let Some((_, j)) = blocked else { break };
        weights[j] = 0.0;
    }
    weights
}
