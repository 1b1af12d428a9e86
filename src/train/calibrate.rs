//! Probabilities for losses that give none: one factor on the scores before a softmax, fitted to
//! held-out rows (temperature scaling). A single factor never changes which class is predicted.

use candle_core::Device;

use super::Context;
use super::folds::Folds;
use super::objective::{arranged, row_weights, total_weight};
use crate::cluster::Cluster;
use crate::model::LinearSettings;
use crate::solver::Fitter;
use crate::{Dataset, Preference, Result, Targets};

/// This many rows fix one factor well enough.
const HELD_OUT: usize = 2000;
/// How close to the optimum the scores are taken.
const TOLERANCE: f64 = 1e-2;

/// Runs the start of a fit with some rows held out, and returns the factor that they give. The fit can
/// then go on with all rows, so calibration costs only a few passes.
pub(super) fn calibrate_on_the_way(
    fitter: &mut Fitter,
    data: &Dataset,
    settings: &LinearSettings,
    context: &Context,
) -> Result<f64> {
    let held = Folds::hold_out(data, HELD_OUT, context);
    let mut weights: Vec<f32> = (0..data.rows()).map(|row| data.weight(row) as f32).collect();
    held.iter().for_each(|&row| weights[row] = 0.0);
    let weights =
        row_weights(&arranged(&Dataset { weights: Some(weights), ..data.clone() }, settings), context);

    let whole = fitter.problem.datafit.clone();
    fitter.problem.datafit.normaliser = total_weight(weights.as_deref(), data.rows(), context);
    fitter.problem.datafit.row_weights = weights;
    let solution = context.estimate(fitter, settings.l2, TOLERANCE)?;
    fitter.problem.datafit = whole;

    let (held, mut contests) = (data.select(&held), Contests::default());
    let scores = context.head(solution.saved).scores(&held.features, &Device::Cpu)?;
    contests.add(&held, &settings.class_scores(&scores, data.targets.names().len()));
    Ok(contests.factor(context.cluster))
}

/// Held-out contests between classes, each as the losers' scores less the winner's.
#[derive(Default)]
pub(super) struct Contests {
    margins: Vec<f32>,
    /// Where each contest's margins end, and its weight.
    contests: Vec<(usize, f32)>,
}

impl Contests {
    /// `scores` is [rows, classes].
    pub(super) fn add(&mut self, data: &Dataset, scores: &[f64]) {
        for (row, scores) in scores.chunks_exact(data.targets.names().len()).enumerate() {
            let mut add = |margins: &mut dyn Iterator<Item = f64>| {
                self.margins.extend(margins.map(|margin| margin as f32));
                self.contests.push((self.margins.len(), data.weight(row) as f32));
            };
            let rivals = |label: u32| {
                (0..)
                    .zip(scores)
                    .filter(move |rival| rival.0 != label)
                    .map(move |rival| rival.1 - scores[label as usize])
            };
            match &data.targets {
                Targets::Classes { labels, .. } => add(&mut rivals(labels[row])),
                Targets::Preferences { rows, .. } => match &rows[row] {
                    Preference::Label(label) => add(&mut rivals(*label)),
                    Preference::Pairs(pairs) => {
                        pairs.iter().for_each(|&(a, b)| {
                            add(&mut [scores[b as usize] - scores[a as usize]].into_iter())
                        });
                    }
                },
                Targets::LabelSets { sets, .. } => {
                    for (label, &score) in (0..).zip(scores) {
                        add(&mut [if sets[row].contains(&label) { -score } else { score }].into_iter());
                    }
                }
                _ => {}
            }
        }
    }

    /// The factor of greatest likelihood. As in Platt's method, each winner is given a little less
    /// than certainty, so that rows without a mistake do not drive the factor to infinity.
    pub(super) fn factor(&self, cluster: &dyn Cluster) -> f64 {
        let doubt = (cluster.total(self.contests.len() as f64) + 2.0).recip();
        let (mut low, mut high, mut factor) = (0.0, f64::INFINITY, 1.0);
        for _ in 0..40 {
            let mut sums = self.derivatives(factor, doubt);
            cluster.sum(&mut sums);
            let [slope, curvature] = sums;
            (low, high) = if slope > 0.0 { (low, factor) } else { (factor, high) };
            let newton = factor - slope / curvature;
            if slope == 0.0 || (newton - factor).abs() < 1e-4 * factor {
                break;
            }
            factor =
                if newton > low && newton < high { newton } else { (4.0 * factor).min(0.5 * (low + high)) };
        }
        factor.clamp(1e-3, 1e30)
    }

    /// The first and second derivatives of the log-loss in the factor.
    fn derivatives(&self, factor: f64, doubt: f64) -> [f64; 2] {
        let (mut sums, mut start) = ([0.0; 2], 0);
        for &(end, weight) in &self.contests {
            let margins = self.margins[start..end].iter().map(|&margin| f64::from(margin));
            let top = margins.clone().fold(0.0, f64::max);
            let (mut total, mut mean, mut square) = ((-factor * top).exp(), 0.0, 0.0);
            for margin in margins.clone() {
                let odds = (factor * (margin - top)).exp();
                (total, mean, square) = (total + odds, mean + odds * margin, square + odds * margin * margin);
            }
            let expected = doubt * margins.sum::<f64>() / (end - start) as f64;
            sums[0] += f64::from(weight) * (mean / total - expected);
            sums[1] += f64::from(weight) * (square / total - (mean / total).powi(2));
            start = end;
        }
        sums
    }
}
