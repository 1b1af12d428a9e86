//! Which conditions to use: a beam search that adds one at a time, then swaps until nothing improves.
//!
//! One histogram of each column gives, for all its thresholds, the fall in loss that a Newton step on
//! every coefficient would bring (the score test). Only the most promising are then fitted.

use rayon::prelude::*;

use super::bins::Binned;
use super::logistic::{self, Cell, Fit, RIDGE, dot};

/// The sets of conditions kept at each size.
const BEAM: usize = 10;
/// The extensions of each set that are fitted.
const CHILDREN: usize = 10;
/// The most sets whose conditions are swapped for others.
const SWAPPED: usize = 12;
/// Only this many of the best sets are candidates for swapping.
const LEADERS: usize = 3;
/// The fewest cells worth a parallel task.
const TASK_CELLS: usize = 1 << 16;

/// The condition that a column reaches one of its thresholds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cut {
    pub(super) column: usize,
    pub(super) threshold: usize,
}

/// Some conditions with real coefficients.
#[derive(Clone)]
pub(super) struct Model {
    /// Rising.
    pub(super) cuts: Vec<Cut>,
    pub(super) cells: Vec<Cell>,
    pub(super) fit: Fit,
}

pub(super) struct Search<'a> {
    pub(super) columns: &'a [Binned],
    pub(super) labels: &'a [u32],
    pub(super) weights: &'a [f64],
}

impl Search<'_> {
    /// The best models found of every size from 1 to `max_terms`.
    pub(super) fn run(&self, max_terms: usize) -> Vec<Model> {
        let (mut all, mut beam) = (Vec::new(), Vec::new());
        let mut parents = vec![Vec::new()];
        for _ in 0..max_terms {
            all.append(&mut beam);
            beam = self.best(&parents, Vec::new());
            parents = beam.iter().map(|model| model.cuts.clone()).collect();
        }
        let mut swapped = Vec::new();
        while swapped.len() < SWAPPED
            && let Some(model) = beam.iter().take(LEADERS).find(|model| !swapped.contains(&model.cuts))
        {
            let cuts = model.cuts.clone();
            let parents: Vec<_> =
                (0..cuts.len()).map(|gone| [&cuts[..gone], &cuts[gone + 1..]].concat()).collect();
            beam = self.best(&parents, beam);
            swapped.push(cuts);
        }
        all.append(&mut beam);
        all
    }

    /// The best of the `known` models and of the `parents` with one more condition.
    fn best(&self, parents: &[Vec<Cut>], mut known: Vec<Model>) -> Vec<Model> {
        let mut children: Vec<Vec<Cut>> =
            parents.par_iter().flat_map_iter(|cuts| self.children(cuts)).collect();
        children.sort_unstable();
        children.dedup();
        children.retain(|cuts| known.iter().all(|model| model.cuts != *cuts));
        known.par_extend(children.into_par_iter().map(|cuts| self.fitted(cuts).0));
        known.sort_by(|a, b| a.fit.loss.total_cmp(&b.fit.loss));
        known.truncate(BEAM);
        known
    }

    /// The fitted model, and for each row twice the number of its cell plus its label.
    fn fitted(&self, cuts: Vec<Cut>) -> (Model, Vec<u16>) {
        let mut keys: Vec<u16> = self.labels.iter().map(|&label| label as u16).collect();
        for (bit, cut) in (1..).zip(&cuts) {
            for (key, &reached) in keys.iter_mut().zip(&self.columns[cut.column].reached) {
                *key |= u16::from(reached > cut.threshold as u8) << bit;
            }
        }
        let mut patterns = vec![[0.0; 2]; 1 << cuts.len()];
        for (&key, weight) in keys.iter().zip(self.weights) {
            patterns.as_flattened_mut()[usize::from(key)] += weight;
        }
        let (mut cells, mut places) = (Vec::new(), Vec::new());
        for (pattern, classes) in patterns.into_iter().enumerate() {
            places.push(cells.len() as u16);
            if classes != [0.0; 2] {
                let met = (0..cuts.len()).map(|bit| (pattern >> bit & 1) as f64);
                let x = std::iter::once(1.0).chain(met).collect();
                cells.push(Cell { x, classes });
            }
        }
        keys.iter_mut().for_each(|key| *key = 2 * places[usize::from(*key / 2)] + *key % 2);
        let fit = logistic::fit(&cells, RIDGE);
        (Model { cuts, cells, fit }, keys)
    }

    /// The most promising ways to add a condition, no two in one column.
    fn children(&self, cuts: &[Cut]) -> Vec<Vec<Cut>> {
        let (model, keys) = self.fitted(cuts.to_vec());
        // A histogram entry holds the slope, the intercept's term and one for each condition.
        let gains = if cuts.len() + 2 <= 8 { Self::gains::<8> } else { Self::gains::<16> };
        let mut gains = gains(self, &model, &keys);
        gains.sort_by(|a, b| b.0.total_cmp(&a.0));
        let extended = gains.into_iter().take(CHILDREN).map(|(_, cut)| {
            let mut cuts = [cuts, &[cut]].concat();
            cuts.sort_unstable();
            cuts
        });
        extended.collect()
    }

    /// Each column's most promising new condition, with twice its estimated gain.
    fn gains<const N: usize>(&self, model: &Model, keys: &[u16]) -> Vec<(f64, Cut)> {
        let Fit { coefficients, covariance, .. } = &model.fit;
        // What one row adds to a new condition's gradient and to its row of the Hessian.
        let terms = model.cells.iter().flat_map(|cell| {
            let (slopes, curvature) = cell.derivatives(coefficients);
            let crossed = |at: usize| cell.x.get(at - 1).map_or(0.0, |x| curvature * x);
            slopes.map(|slope| std::array::from_fn(|at| if at == 0 { slope } else { crossed(at) }))
        });
        let terms: Vec<[f64; N]> = terms.collect();
        let best = |(column, binned): (usize, &Binned)| {
            let mut histogram = vec![[0.0; N]; binned.thresholds.len() + 1];
            for ((&bin, &key), &weight) in binned.reached.iter().zip(keys).zip(self.weights) {
                // Rows below every threshold meet no condition.
                if bin > 0 {
                    add_scaled(&mut histogram[usize::from(bin)], weight, terms[usize::from(key)]);
                }
            }
            let mut sums = [0.0; N];
            let gains = (0..binned.thresholds.len()).rev().filter_map(|threshold| {
                add_scaled(&mut sums, 1.0, histogram[threshold + 1]);
                let (cut, crossed) = (Cut { column, threshold }, &sums[1..=coefficients.len()]);
                let explained =
                    crossed.iter().enumerate().map(|(at, c)| c * dot(covariance.col_as_slice(at), crossed));
                let gain = sums[0] * sums[0] / (crossed[0] + RIDGE - explained.sum::<f64>());
                (gain > 0.0 && !model.cuts.contains(&cut)).then_some((gain, cut))
            });
            gains.max_by(|a, b| a.0.total_cmp(&b.0))
        };
        let columns = self.columns.par_iter().enumerate().with_min_len(TASK_CELLS.div_ceil(keys.len()));
        columns.filter_map(best).collect()
    }
}

#[inline(always)]
fn add_scaled<const N: usize>(sums: &mut [f64; N], factor: f64, terms: [f64; N]) {
    *sums = std::array::from_fn(|at| sums[at] + factor * terms[at]);
}
