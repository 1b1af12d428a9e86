//! Regression targets as they are fitted: perhaps as logarithms, less any large offset, and in like units.

use super::Context;
use super::objective::target_moments;
use crate::error::refuse;
use crate::message::option;
use crate::problem::HUGE_OFFSET;
use crate::{Dataset, Loss, Result, Select, Targets};

/// The same rows with each target changed, given its output.
fn mapped(data: &Dataset, change: impl Fn(usize, f64) -> f64) -> Dataset {
    let mut data = data.clone();
    if let Targets::Values { names, values } = &mut data.targets {
        values
            .iter_mut()
            .zip((0..names.len()).cycle())
            .for_each(|(value, output)| *value = change(output, *value));
    }
    data
}

/// Takes the targets' logarithms if the options say so. Then takes their means off those that are too far from
/// zero for `f32` scores to keep their detail, and returns those offsets.
pub(super) fn as_fitted(data: &Dataset, context: &Context) -> Result<(Dataset, Option<Vec<f64>>)> {
    let mut data = data.clone();
    if context.options.log_target
        && let Targets::Values { names, values } = &data.targets
    {
        let own = values.iter().zip(names.iter().cycle()).find(|(value, _)| **value <= 0.0);
        let faults = context.cluster.gather(own.map(|(&value, name)| (value, name.clone())));
        if let Some((value, name)) = faults.into_iter().flatten().next() {
            refuse!(
                Data,
                [
                    "the target {name:?} has the value {value}, which has no logarithm; drop such rows, add a constant, or leave ",
                    option("log_target"),
                    " out"
                ]
            );
        }
        data = mapped(&data, |_, value| value.ln());
    }
    let offset = target_moments(&data, context)?.means_beyond(HUGE_OFFSET);
    if context.options.bias && offset.iter().any(|&offset| offset != 0.0) {
        return Ok((mapped(&data, |output, value| value - offset[output]), Some(offset)));
    }
    Ok((data, None))
}

/// If several targets each get their own λ, the power of four that brings each one's spread near the largest.
/// Their fits share one tolerance, which would otherwise be spent on the largest alone.
pub(super) fn units(data: &Dataset, context: &Context) -> Result<Option<Vec<f64>>> {
    let (options, variances) = (context.options, target_moments(data, context)?.variance);
    if variances.len() < 2 || !options.l2.is_empty() || !matches!(options.select, None | Some(Select::Rmse)) {
        return Ok(None);
    }
    let largest = variances.iter().copied().fold(0.0, f64::max);
    // A tube that the user gives has the targets' own units.
    let is_fixed = options.loss == Some(Loss::EpsilonInsensitive) && options.epsilon.is_some();
    let unit = |&variance: &f64| {
        if variance == 0.0 || is_fixed {
            1.0
        } else {
            (2.0 * ((variance / largest).log2() / 4.0).round()).exp2()
        }
    };
    Ok(Some(variances.iter().map(unit).collect()))
}

pub(super) fn divided(data: &Dataset, units: &[f64]) -> Dataset {
    mapped(data, |output, value| value / units[output])
}

/// The same rows with only some of their targets.
pub(super) fn only(data: &Dataset, outputs: &[usize]) -> Dataset {
    let Targets::Values { names, values } = &data.targets else { return data.clone() };
    let values =
        values.chunks_exact(names.len()).flat_map(|row| outputs.iter().map(|&output| row[output])).collect();
    Dataset { targets: Targets::Values { names: crate::data::pick(names, outputs), values }, ..data.clone() }
}
