//! From targets and a loss to the objective that is minimised.

use std::sync::Arc;

use super::Context;
use crate::backend::{Problem, Segment};
use crate::error::refuse;
use crate::fit::Job;
use crate::loss::{
    Groups, Hinge, Labels, MaxHinge, Pairs, Rivals, RowLoss, Softmax, SquaredHinge, with_curve,
};
use crate::matrix::Moments;
use crate::message::setting;
use crate::model::LinearSettings;
use crate::system::memory;
use crate::{Dataset, Loss, Matrix, Multiclass, Result, Targets};

/// The most pairs to make from relevance, for losses that need them one by one.
const MOST_PAIRS: f64 = 5e7;

/// The rows in the order that their loss needs: by group for ranking, and by class for all-pairs.
pub(super) fn arranged(data: &Dataset, settings: &LinearSettings) -> Dataset {
    let keys = match &data.targets {
        Targets::Relevance { groups, .. } => groups,
        Targets::Classes { labels, .. } if is_all_pairs(settings) => labels,
        _ => return data.clone(),
    };
    let mut order: Vec<usize> = (0..data.rows()).collect();
    order.sort_by_key(|&row| keys[row]);
    data.select(&order)
}

fn is_all_pairs(settings: &LinearSettings) -> bool {
    settings.coding.as_ref().is_some_and(|coding| coding.multiclass == Multiclass::AllPairs)
}

/// Those of regression targets. Other targets have none.
pub(super) fn target_moments(data: &Dataset, context: &Context) -> Result<Moments> {
    let Targets::Values { names, values } = &data.targets else { return Ok(Moments::default()) };
    Ok(Matrix::from_slice(values, names.len())?.moments(data.weights(), context.cluster))
}

/// The rows' weights, brought to a mean of one, which keeps their products within `f32`.
pub(super) fn row_weights(data: &Dataset, context: &Context) -> Option<Arc<[f32]>> {
    let weights = || (0..data.rows()).map(|row| data.weight(row));
    let factor = context.cluster.total(data.rows() as f64) / context.cluster.total(weights().sum());
    (data.weights.is_some() || factor != 1.0)
        .then(|| weights().map(|weight| (factor * weight) as f32).collect())
}

/// `data` must have been [`arranged`].
pub(super) fn job(data: &Dataset, settings: &LinearSettings, context: &Context) -> Result<Job> {
    let (cluster, rows, loss, bias) = (context.cluster, data.rows(), settings.loss, context.options.bias);
    let (classes, outputs) = (data.targets.names().len(), settings.outputs(&data.inputs()));
    let width = if is_all_pairs(settings) { classes - 1 } else { outputs };
    let bytes = 12.0 * (rows * width) as f64
        + 150.0 * outputs as f64 * data.features.columns().min(data.features.entries()) as f64;
    memory::require(
        bytes,
        &format!("training {outputs} outputs"),
        "use fewer classes, columns or rows, or more machines",
    )?;

    let (total_rows, row_weights) = (cluster.total(rows as f64), row_weights(data, context));
    let weight = |row: usize| row_weights.as_ref().map_or(1.0, |weights| weights[row]);

    let moments = target_moments(data, context)?;
    let (spread, mut target_centre) = (moments.spread(), moments.mean);
    let mut unit = spread;
    if !bias {
        unit = (spread * spread + target_centre.iter().map(|mean| mean * mean).sum::<f64>()).sqrt();
        target_centre.fill(0.0);
    }
    let mut segments = vec![Segment { rows: 0..rows, outputs: (0..outputs).collect() }];
    // Ranking weights its pairs itself, and takes its mean over them.
    let mut pair_weight = None;
    let mut listed = |pairs: Vec<(usize, usize, f32)>| {
        pair_weight = Some(pairs.iter().map(|pair| f64::from(pair.2)).sum::<f64>());
        with_curve!(loss, 1.0, |curve| Pairs::new(curve, (rows, 1), pairs))
    };
    let row_loss: Box<dyn RowLoss> = match (&data.targets, &settings.coding) {
        (Targets::Classes { labels, .. }, Some(coding)) if coding.multiclass != Multiclass::Joint => {
            let words: Vec<_> = (0..classes).map(|class| coding.word(class, classes)).collect();
            if is_all_pairs(settings) {
                let start = |class: usize| labels.partition_point(|&label| (label as usize) < class);
                let outputs = |class: usize| words[class].iter().map(|part| part.0).collect();
                segments = (0..classes)
                    .map(|class| Segment { rows: start(class)..start(class + 1), outputs: outputs(class) })
                    .collect();
            }
            loss.per_output(
                1.0,
                width,
                words.iter().flatten().map(|part| part.1).collect(),
                Some(labels.clone()),
            )
        }
        (Targets::Classes { labels, .. }, _) => {
            let labels = Labels { labels: labels.clone(), classes };
            match loss {
                Loss::Hinge => Box::new(Rivals { curve: Hinge(1.0), labels }),
                Loss::SquaredHinge => Box::new(Rivals { curve: SquaredHinge(1.0), labels }),
                Loss::HingeMax => Box::new(MaxHinge { labels, margin: 1.0 }),
                _ => Box::new(Softmax(labels)),
            }
        }
        (Targets::LabelSets { sets, .. }, _) => {
            let mut signs = vec![-1.0; rows * classes];
            for (row, set) in sets.iter().enumerate() {
                set.iter().for_each(|&label| signs[row * classes + label as usize] = 1.0);
            }
            loss.per_output(1.0, classes, signs, None)
        }
        (Targets::Values { values, .. }, _) => {
            let centred = values
                .iter()
                .zip(target_centre.iter().cycle())
                .map(|(value, centre)| (value - centre) as f32);
            loss.per_output(settings.epsilon.unwrap_or(0.0), outputs, centred.collect(), None)
        }
        (Targets::Preferences { rows: preferences, .. }, _) => {
            let mut pairs = Vec::new();
            for (first, preference) in (0..).step_by(classes).zip(preferences) {
                pairs.extend(
                    preference
                        .pairs(classes)
                        .into_iter()
                        .map(|(a, b)| (first + a as usize, first + b as usize, 1.0)),
                );
            }
            with_curve!(loss, 1.0, |curve| Pairs::new(curve, (rows, classes), pairs))
        }
        (Targets::Pairs(pairs), _) => listed(
            pairs
                .iter()
                .map(|&(a, b)| (a as usize, b as usize, weight(a as usize) * weight(b as usize)))
                .collect(),
        ),
        (Targets::Relevance { relevance, groups }, _) => {
            let grouped = |weight: &dyn Fn(usize) -> f32| {
                Groups::new((0..rows).map(|row| (groups[row], relevance[row], weight(row).into())), 1.0)
            };
            let weighted = grouped(&weight);
            if loss == Loss::SquaredHinge {
                pair_weight = Some(weighted.total_weight());
                Box::new(weighted)
            } else {
                let count = grouped(&|_| 1.0).total_weight();
                if count > MOST_PAIRS {
                    refuse!(
                        Options,
                        [
                            setting("loss", loss),
                            " needs the {count} pairs one by one, and its limit is {MOST_PAIRS}; use ",
                            setting("loss", Loss::SquaredHinge),
                            ", which has none"
                        ]
                    );
                }
                listed(weighted.pairs().collect())
            }
        }
        (Targets::Unlabelled, _) => loss.per_output(0.0, 1, vec![1.0], Some(vec![0; rows])),
    };
    Ok(Job {
        problem: Problem { features: data.features.clone(), loss: row_loss, outputs, segments },
        normaliser: pair_weight
            .map_or(total_rows * settings.nu.unwrap_or(1.0), |weight| cluster.total(weight)),
        unit: if unit > 0.0 { unit } else { 1.0 },
        adds_origin: settings.nu.is_some(),
        // Differences between rows cancel any bias, so ranking fits none, and may always centre its columns.
        bias: bias && pair_weight.is_none(),
        centred: bias || pair_weight.is_some(),
        row_weights,
        is_weighted: pair_weight.is_some(),
        target_centre,
    })
}

/// The mean loss of `scores` [rows, outputs] over all processes, as a sum and what to divide it by.
pub(super) fn loss_of(job: &Job, scores: &[f32], context: &Context) -> (f64, f64) {
    let problem = &job.problem;
    let mut picked = Vec::new();
    for segment in &problem.segments {
        for row in segment.rows.clone() {
            let centre = |output: usize| job.target_centre.get(output).map_or(0.0, |&centre| centre as f32);
            picked.extend(
                segment.outputs.iter().map(|&output| scores[row * problem.outputs + output] - centre(output)),
            );
        }
    }
    let weights = job.loss_weights();
    let weight = |row: usize| weights.as_ref().map_or(1.0, |weights| weights[row]);
    let sum = problem
        .loss
        .values(&picked)
        .iter()
        .enumerate()
        .map(|(row, value)| f64::from(value * weight(row)))
        .sum();
    (context.cluster.total(sum), job.normaliser)
}
