//! Tunes the probability from which the answer is yes, on held-out rows.
//!
//! For calibrated probabilities, one threshold for all labels maximises the micro-averaged F1 (Lipton, Elkan and
//! Naryanaswamy, 2014), and it has less noise than one for each.

use std::ops::Range;

use super::pooled::Pooled;
use crate::{Decisions, Select, Targets};

/// Thresholds are tried at this many even steps of the log-odds, which reach this far from zero.
const STEPS: usize = 1024;
const REACH: f64 = 16.0;

/// The weight of the negative and of the positive answers at each step.
type Histogram = Vec<[f64; 2]>;

/// Returns the thresholds that are best for all the rows: one, or under `MacroF1` one for each label. Each fold's
/// rows are decided by those that are best for the other folds, so that their figures are not flattered.
pub(super) fn tune(pooled: &mut Pooled, select: Option<Select>) -> Vec<f64> {
    let classes = pooled.data.targets.names().len();
    let is_multilabel = matches!(pooled.data.targets, Targets::LabelSets { .. });
    let sharing: Vec<Range<usize>> = match (is_multilabel, select) {
        (true, Some(Select::MacroF1)) => (0..classes).map(|label| label..label + 1).collect(),
        _ => std::iter::once(usize::from(!is_multilabel)..classes).collect(),
    };
    let aim = if is_multilabel { Select::MicroF1 } else { select.unwrap_or(Select::Loss) };

    let (mut overall, mut of_part) = (Vec::new(), vec![Vec::new(); pooled.parts]);
    for labels in sharing {
        let parts = histograms(pooled, labels);
        let without = |left_out: Option<usize>| {
            let kept = || (0..parts.len()).filter(|&part| Some(part) != left_out);
            let total = |step: usize| [0, 1].map(|side| kept().map(|part| parts[part][step][side]).sum());
            best_threshold(&(0..STEPS).map(total).collect(), aim)
        };
        overall.push(without(None));
        of_part.iter_mut().enumerate().for_each(|(part, thresholds)| thresholds.push(without(Some(part))));
    }

    let Pooled { predictions, part_of, .. } = pooled;
    let rows = predictions.probabilities.iter().flat_map(|all| all.chunks_exact(classes)).zip(&*part_of);
    let yes = |(row, part): (&[f32], &usize)| {
        crate::model::threshold::reached(row, &of_part[*part]).collect::<Vec<_>>()
    };
    predictions.decisions = if is_multilabel {
        Decisions::LabelSets(rows.map(yes).collect())
    } else {
        Decisions::Classes(rows.map(|(row, part)| yes((&row[1..], part)).len() as u32).collect())
    };
    overall
}

/// One for each part of the rows.
fn histograms(pooled: &Pooled, labels: Range<usize>) -> Vec<Histogram> {
    let (data, mut parts) = (&pooled.data, vec![vec![[0.0; 2]; STEPS]; pooled.parts]);
    let rows =
        pooled.predictions.probabilities.iter().flat_map(|all| all.chunks_exact(data.targets.names().len()));
    for (row, probabilities) in rows.enumerate() {
        let truth = match &data.targets {
            Targets::LabelSets { sets, .. } => &sets[row][..],
            Targets::Classes { labels, .. } => &labels[row..=row],
            _ => &[],
        };
        for label in labels.clone() {
            let log_odds = f64::from((probabilities[label] / (1.0 - probabilities[label])).ln());
            let step = (((log_odds / REACH + 1.0) * 0.5 * STEPS as f64) as usize).min(STEPS - 1);
            parts[pooled.part_of[row]][step][usize::from(truth.contains(&(label as u32)))] +=
                data.weight(row);
        }
    }
    parts
}

/// The middle of the first run of thresholds that do best. Unless `aim` is a figure of decisions, that is by the
/// F1 of the rarer class.
fn best_threshold(histogram: &Histogram, aim: Select) -> f64 {
    let [negative, positive] = [0, 1].map(|side| histogram.iter().map(|step| step[side]).sum::<f64>());
    if negative == 0.0 || positive == 0.0 {
        return 0.5;
    }
    let (mut true_no, mut false_no, mut merits) = (0.0, 0.0, Vec::with_capacity(STEPS));
    for step in histogram {
        let (true_yes, mistakes) = (positive - false_no, false_no + negative - true_no);
        let [yes_f1, no_f1] = [true_yes, true_no].map(|right| 2.0 * right / (2.0 * right + mistakes));
        merits.push(match aim {
            Select::Accuracy => -mistakes,
            Select::BalancedAccuracy => true_yes / positive + true_no / negative,
            Select::MacroF1 => yes_f1 + no_f1,
            _ if aim == Select::MicroF1 || positive <= negative => yes_f1,
            _ => no_f1,
        });
        (true_no, false_no) = (true_no + step[0], false_no + step[1]);
    }
    let first = crate::data::predictions::argmax(&merits);
    let run = merits[first..].iter().take_while(|&&merit| merit == merits[first]).count();
    let log_odds = (2.0 * (first + run / 2) as f64 / STEPS as f64 - 1.0) * REACH;
    // Three digits of the distance from the nearer end are finer than a step.
    let distance: f64 = format!("{:.2e}", 1.0 / (1.0 + log_odds.abs().exp())).parse().unwrap_or(0.5);
    if log_odds < 0.0 { distance } else { ((1.0 - distance) * 1e10).round() / 1e10 }
}
