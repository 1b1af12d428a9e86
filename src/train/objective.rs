//! From targets and a loss to the objective that is minimised.

use std::sync::Arc;

use super::Context;
use crate::error::refuse;
use crate::loss::{
    Groups, Hinge, Labels, MaxHinge, Pairs, Rivals, RowLoss, Softmax, SquaredHinge, with_curve,
};
use crate::matrix::Moments;
use crate::message::setting;
use crate::model::LinearSettings;
use crate::problem::{Bias, Columns, Datafit, Problem, Ridge, Scaling, Segment};
use crate::system::memory;
use crate::{Dataset, Loss, Matrix, Multiclass, Result, Targets};

/// The most pairs to make from relevance, for losses that need them one by one.
const MOST_PAIRS: f64 = 5e7;

/// The rows in the order that their loss needs: by group for ranking, and by class for all-pairs.
pub(super) fn arranged(data: &Dataset, settings: &LinearSettings) -> Dataset {
    let Some(keys) = order_keys(data, settings) else { return data.clone() };
    let mut order: Vec<usize> = (0..data.rows()).collect();
    order.sort_by_key(|&row| keys[row]);
    data.select(&order)
}

/// What the rows must be sorted by, if anything.
pub(super) fn order_keys<'a>(data: &'a Dataset, settings: &LinearSettings) -> Option<&'a [u32]> {
    match &data.targets {
        Targets::Relevance { groups, .. } => Some(groups),
        Targets::Classes { labels, .. } if is_all_pairs(settings) => Some(labels),
        _ => None,
    }
}

fn is_all_pairs(settings: &LinearSettings) -> bool {
    settings.coding.as_ref().is_some_and(|coding| coding.multiclass == Multiclass::AllPairs)
}

/// Those of regression targets. Other targets have none.
pub(super) fn target_moments(data: &Dataset, context: &Context) -> Result<Moments> {
    let Targets::Values { names, values } = &data.targets else { return Ok(Moments::default()) };
    Ok(Matrix::from_slice(values, names.len())?.moments(data.weights(), context.cluster))
}

/// The rows' weights, brought near a mean of one so that their products stay within `f32`. The factor is a
/// power of two, which rounds nothing.
pub(super) fn row_weights(data: &Dataset, context: &Context) -> Option<Arc<[f32]>> {
    let weights = || (0..data.rows()).map(|row| data.weight(row));
    let total = if data.weights.is_some() { weights().sum() } else { data.rows() as f64 };
    let mean = context.cluster.total(total) / context.cluster.total(data.rows() as f64);
    let factor = (-mean.log2().round()).exp2();
    (data.weights.is_some() || factor != 1.0)
        .then(|| weights().map(|weight| (factor * weight) as f32).collect())
}

/// The total weight of the rows of all processes.
pub(super) fn total_weight(weights: Option<&[f32]>, rows: usize, context: &Context) -> f64 {
    context
        .cluster
        .total(weights.map_or(rows as f64, |weights| weights.iter().map(|&weight| f64::from(weight)).sum()))
}

/// The problem of fitting `data`, as yet without a penalty. `datafit` must be that of `data`.
pub(super) fn problem<'a>(
    data: &Dataset,
    mut datafit: Datafit,
    scaling: Scaling,
    context: &Context<'a>,
) -> Result<Problem<'a>> {
    let (weights, cluster) = (row_weights(data, context), context.cluster);
    let quantise = |features: &Matrix| context.quantised(features, datafit.loss.width());
    let columns = Columns::new(
        &data.features,
        weights.as_deref(),
        scaling,
        datafit.bias != Bias::Zero,
        &quantise,
        cluster,
    )?;
    if datafit.adds_origin {
        // The weights will be near the mean row, so this is the spread of the scores.
        let terms = columns.moments.mean.iter().zip(&columns.deviation).zip(columns.spread(true));
        let variance: f64 =
            terms.map(|((mean, deviation), spread)| (mean / deviation).powi(2) * spread).sum();
        datafit.score_scale = variance.sqrt().max(1e-6);
    }
    Ok(Problem { columns: Arc::new(columns), datafit, penalty: Arc::new(Ridge(0.0)), cluster })
}

/// `data` must have been [`arranged`].
pub(super) fn datafit(data: &Dataset, settings: &LinearSettings, context: &Context) -> Result<Datafit> {
    let (cluster, rows, loss, bias) = (context.cluster, data.rows(), settings.loss, context.options.bias);
    let (classes, outputs) = (data.targets.names().len(), settings.outputs(&data.inputs()));
    let width = if is_all_pairs(settings) { classes - 1 } else { outputs };
    // The fit's state for each row, every output's score of each row afterwards, the flows between joint
    // classes that the duality gap balances, and the solver's copies of the weights.
    let flows = if settings.coding.as_ref().is_some_and(|coding| coding.multiclass == Multiclass::Joint) {
        classes
    } else {
        0
    };
    let bytes = 24.0 * (rows * width) as f64
        + 4.0 * (rows * outputs) as f64
        + (40 + 16 * rayon::current_num_threads()) as f64 * (flows * flows) as f64
        + 150.0 * outputs as f64 * data.features.columns().min(data.features.entries()) as f64;
    memory::require(
        bytes,
        &format!("training {outputs} outputs"),
        "use fewer classes, columns or rows, or more machines",
    )?;

    let row_weights = row_weights(data, context);
    let weight = |row: usize| row_weights.as_ref().map_or(1.0, |weights| f64::from(weights[row]));

    let moments = target_moments(data, context)?;
    let (spread, mut target_centre) = (moments.spread(), moments.mean);
    let mut score_scale = spread;
    if !bias {
        score_scale = (spread * spread + target_centre.iter().map(|mean| mean * mean).sum::<f64>()).sqrt();
        target_centre.fill(0.0);
    }
    let mut segments = vec![Segment { rows: 0..rows, outputs: (0..outputs).collect() }];
    // Ranking weights its pairs itself, and takes its mean over them.
    let mut pair_weight = None;
    let mut listed = |pairs: Vec<(usize, usize, f64)>| {
        pair_weight = Some(pairs.iter().map(|pair| pair.2).sum::<f64>());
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
                words.iter().flatten().map(|part| part.1.into()).collect(),
                Some(labels.clone()),
            )
        }
        (Targets::Classes { labels, .. }, _) => {
            let labels = Labels { labels: labels.clone(), classes };
            match loss {
                Loss::Hinge => Box::new(Rivals { curve: Hinge(1.0), labels }),
                Loss::SquaredHinge => Box::new(Rivals { curve: SquaredHinge(1.0), labels }),
                Loss::HingeMax => Box::new(MaxHinge { labels, margin: 1.0 }),
                Loss::Softmax => Box::new(Softmax(labels)),
                Loss::Logistic | Loss::Squared | Loss::EpsilonInsensitive => {
                    refuse!(Options, [setting("loss", loss), " does not compare all classes at once"])
                }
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
            let centred =
                values.iter().zip(target_centre.iter().cycle()).map(|(value, centre)| value - centre);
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
            let grouped = |weight: &dyn Fn(usize) -> f64| {
                Groups::new((0..rows).map(|row| (groups[row], relevance[row], weight(row))), 1.0)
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
    target_centre.resize(outputs, 0.0);
    Ok(Datafit {
        loss: row_loss.into(),
        outputs,
        segments: segments.into(),
        normaliser: match pair_weight {
            Some(weight) => cluster.total(weight),
            None => total_weight(row_weights.as_deref(), rows, context) * settings.nu.unwrap_or(1.0),
        },
        row_weights: row_weights.filter(|_| pair_weight.is_none()),
        bias: match () {
            () if pair_weight.is_some() => Bias::Irrelevant,
            () if bias => Bias::Free,
            () => Bias::Zero,
        },
        adds_origin: settings.nu.is_some(),
        target_centre,
        score_scale: if score_scale > 0.0 { score_scale } else { 1.0 },
    })
}

/// The weighted sum of the losses of a model's `scores` [rows, outputs], over all processes. No row costs
/// over `most`.
pub(super) fn total_loss(datafit: &Datafit, scores: &[f32], most: f32, context: &Context) -> f64 {
    let mut picked = Vec::new();
    for segment in &*datafit.segments {
        for row in segment.rows.clone() {
            let centred = |&output: &usize| {
                scores[row * datafit.outputs + output] - datafit.target_centre[output] as f32
            };
            picked.extend(segment.outputs.iter().map(centred));
        }
    }
    context.cluster.total(datafit.total_loss(&picked, most))
}
