//! The loss's derivatives at the last point, row by row: which rows make up the Hessian, and the duals.

use rand::RngExt;
use rayon::prelude::*;

use super::design::Design;
use crate::Result;
use crate::loss::exact::Smoothing;
use crate::loss::{Block, Terms, Wants};
use crate::problem::Segment;
use crate::simd::math;
use crate::system::pages::zeros;
use crate::system::random::Random;

/// A smooth loss can be steep where it is nearly straight, as softmax is for a class that has been ruled out
/// wrongly. Steps would overshoot from there, so its curvature is taken to be at least this times its slope
/// squared.
const LEAST_CURVATURE: f32 = 0.3;

/// Visits each of this process's rows, on all cores, with its slopes and weighted curvature in its
/// segment's outputs. Each thread gathers into its own `T`; they are returned in row order.
pub(super) fn visit<T: Default + Send>(
    design: &Design,
    wants: Wants,
    visit: impl Fn(&mut T, &Segment, usize, &[f32], &[f32]) + Sync,
) -> Result<Vec<T>> {
    let [scores, multipliers] = design.evaluator.state()?;
    let (batch, loss) = (&*design.batch, &*design.batch.loss);
    let (sharpness, width, weights) = (design.mu.recip() as f32, loss.width(), &design.datafit.row_weights);
    let least = match wants {
        _ if loss.is_kinked() => 0.0,
        // A subsampled Hessian should stay closer to the true one than a preconditioner need.
        Wants::HessianFactors => LEAST_CURVATURE / 3.0,
        _ => LEAST_CURVATURE,
    };
    let gathered = design.datafit.tasks(0).into_par_iter().map(|(segment, rows)| {
        let segment = &batch.segments[segment];
        let (mut gathered, mut terms) = (T::default(), Terms::default());
        for rows in loss.cached_blocks(rows) {
            let (scores, multipliers) = (&scores[loss.scores_of(&rows)], &multipliers[loss.duals_of(&rows)]);
            terms.fill(loss, &Block { rows: rows.clone(), scores, multipliers, sharpness, wants });
            for ((row, slopes), curvature) in
                rows.zip(terms.slopes.chunks_exact(width)).zip(terms.curvature.chunks_exact_mut(width))
            {
                for (curvature, slope) in curvature.iter_mut().zip(slopes).filter(|_| least > 0.0) {
                    *curvature = math::larger(*curvature, least * (slope * slope).min(1.0));
                }
                if let Some(weights) = weights {
                    curvature.iter_mut().for_each(|curvature| *curvature *= weights[row]);
                }
                visit(&mut gathered, segment, row, slopes, curvature);
            }
        }
        gathered
    });
    Ok(gathered.collect())
}

/// Each of this process's rows' total curvature, and each output's mean over all processes.
pub(super) fn totals(design: &Design) -> Result<(Vec<f32>, Vec<f64>)> {
    let outputs = design.batch.outputs;
    let parts = visit(
        design,
        Wants::Curvature,
        |(by_row, by_output): &mut (Vec<f32>, Vec<f64>), segment, _, _, curvature| {
            by_row.push(math::sum(curvature));
            by_output.resize(outputs, 0.0);
            segment
                .outputs
                .iter()
                .zip(curvature)
                .for_each(|(&output, &value)| by_output[output] += f64::from(value));
        },
    )?;
    let (mut by_row, mut by_output) = (Vec::new(), vec![0.0; outputs]);
    for (rows, sums) in parts {
        by_row.extend(rows);
        by_output.iter_mut().zip(sums).for_each(|(mean, sum)| *mean += sum / design.datafit.normaliser);
    }
    design.cluster.sum(&mut by_output);
    Ok((by_row, by_output))
}

/// Writes the duals at the last point.
pub(super) fn duals(design: &Design, duals: &mut Vec<f64>) -> Result<()> {
    let ([scores, multipliers], loss) = (design.evaluator.state()?, &*design.batch.loss);
    let (exact, sharpness) = (loss.exact(), design.mu.recip() as f32);
    *duals = zeros(exact.duals_before(design.batch.features.rows()));
    design.datafit.visit_duals(duals, |terms: &mut Terms, _, rows, duals| {
        let scores = &scores[loss.scores_of(&rows.range)];
        if loss.is_kinked() {
            let multipliers = &multipliers[loss.duals_of(&rows.range)];
            terms.fill(
                loss,
                &Block { rows: rows.range, scores, multipliers, sharpness, wants: Wants::Bounds },
            );
            duals.iter_mut().zip(&terms.duals).for_each(|(wide, &dual)| *wide = dual.into());
        } else {
            let scores: Vec<f64> = scores.iter().map(|&score| score.into()).collect();
            exact.derive(
                &rows,
                &scores,
                Smoothing { multipliers: &[], mu: 1.0 },
                duals,
                &mut vec![0.0; duals.len()],
            );
        }
    });
    Ok(())
}

/// The size of a slope that is not zero, `Σ r² / Σ |r|`, over all processes. It is 0 if all are.
pub(super) fn typical_slope(design: &Design) -> Result<f64> {
    let parts = visit(design, Wants::Curvature, |sums: &mut [f64; 2], _, _, slopes, _| {
        let [squares, sizes] =
            slopes.iter().fold([0.0; 2], |sums, slope| [sums[0] + slope * slope, sums[1] + slope.abs()]);
        *sums = [sums[0] + f64::from(squares), sums[1] + f64::from(sizes)];
    })?;
    let mut sums = parts.iter().fold([0.0; 2], |sums, part| [sums[0] + part[0], sums[1] + part[1]]);
    design.cluster.sum(&mut sums);
    Ok(sums[0] / sums[1].max(1e-300))
}

/// About `count` places, drawn in proportion to their `sizes` without repeats, each with the inverse
/// of its chance. Sums over them estimate sums over all places without bias.
pub(super) fn draw(sizes: &[f32], count: usize, random: &mut Random) -> Vec<(usize, f32)> {
    // Chances stop at one, so the rate is raised a few times to use up what the largest leave over.
    let mut rate = count as f32 / math::sum_f64(sizes).max(1e-30) as f32;
    for _ in 0..3 {
        let chances: Vec<f32> = sizes.iter().map(|size| (size * rate).min(1.0)).collect();
        rate = (rate * count as f32 / math::sum_f64(&chances).max(1.0) as f32).min(1e30);
    }
    let mut due: f32 = random.random();
    let mut drawn = Vec::with_capacity(count);
    for (place, size) in sizes.iter().enumerate() {
        let chance = (size * rate).min(1.0);
        due += chance;
        if due >= 1.0 {
            due -= 1.0;
            drawn.push((place, chance.recip()));
        }
    }
    drawn
}
