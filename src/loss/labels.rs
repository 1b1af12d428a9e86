//! Reading labels and targets. On the CPU a bad one is an error. On a GPU nothing is copied back to check it,
//! since that would wait for the card: a label out of range makes the loss NaN instead.

use std::ops::{Range, RangeInclusive};

use candle_core::{DType, Device, Result, Tensor, bail};

use super::Options;
use super::weighting::{Weighting, filled};
use crate::simd::vectorize;
use crate::tensors::Elements;
use crate::tensors::cast;

/// A class for each row.
pub(crate) struct Labels {
    pub(crate) labels: Vec<u32>,
    pub(crate) classes: usize,
}

impl Labels {
    /// The labels as [rows, 1].
    pub(super) fn tensors(&self, rows: Range<usize>, device: &Device) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::from_slice(&self.labels[rows.clone()], (rows.len(), 1), device)?])
    }
}

/// A user's labels, on their own device.
#[derive(Clone)]
pub(super) struct ClassLabels {
    /// `u32` [rows, 1], with 0 for padding.
    pub(super) classes: Tensor,
    /// A mask `[rows]` of those that are no padding, unless all are known not to be.
    pub(super) kept: Option<Tensor>,
}

impl ClassLabels {
    /// Reads a label for each row of this `shape`, and takes the padding out of the `weighting`.
    pub(super) fn read(
        labels: &Tensor,
        (shape, classes): (&[usize], usize),
        options: &Options,
        weighting: &mut Weighting,
    ) -> Result<Self> {
        if labels.dims() != shape {
            bail!("these rows need labels of shape {shape:?}, not {:?}", labels.dims());
        }
        let wide = integers(labels)?.flatten_all()?;
        let checked = wide.device().is_cpu().then(|| Self::on_host(&wide, classes, options)).transpose()?;
        let labels = match checked {
            Some(labels) if weighting.working == DType::F32 => labels,
            _ => Self::on_device(&wide, classes, options, weighting)?,
        };
        labels.kept.iter().try_for_each(|kept| weighting.weigh(kept))?;
        Ok(labels)
    }

    fn on_host(wide: &Tensor, classes: usize, options: &Options) -> Result<Self> {
        let wide = wide.to_vec1::<i64>()?;
        let is_kept = |label: i64| Some(label) != options.ignore_index;
        if let Some(row) = wide.iter().position(|&label| is_kept(label) && label as u64 >= classes as u64) {
            bail!(
                "the label of row {row} is {}, but there are {classes} classes; if it marks padding, make it the ignore_index",
                wide[row]
            );
        }
        let kept = || Tensor::from_iter(wide.iter().map(|&label| u8::from(is_kept(label))), &Device::Cpu);
        let labels = wide.iter().map(|&label| if is_kept(label) { label as u32 } else { 0 }).collect();
        Ok(Self {
            classes: Tensor::from_vec(labels, (wide.len(), 1), &Device::Cpu)?,
            kept: (!wide.iter().all(|&label| is_kept(label))).then(kept).transpose()?,
        })
    }

    fn on_device(
        wide: &Tensor,
        classes: usize,
        options: &Options,
        weighting: &mut Weighting,
    ) -> Result<Self> {
        let kept = options.ignore_index.map(|padding| wide.ne(padding)).transpose()?;
        let (classes, soundness) = within(&zero_padding(wide, kept.as_ref())?, classes, weighting.working)?;
        weighting.scale(&soundness)?;
        Ok(Self { classes: classes.to_dtype(DType::U32)?.unsqueeze(1)?, kept })
    }

    /// A copy for the kernels.
    pub(super) fn to_labels(&self, classes: usize) -> Result<Labels> {
        Ok(Labels { labels: Elements::of(&self.classes)?.get()?.to_vec(), classes })
    }

    /// Each row's weight, `[rows]`, given those of the classes.
    pub(super) fn weights(&self, class_weights: &Tensor) -> Result<Tensor> {
        class_weights.index_select(&self.classes.squeeze(1)?, 0)
    }
}

/// The `i64` indices moved into `0..count`, and a factor for each: 1, or NaN if it had to move.
pub(super) fn within(indices: &Tensor, count: usize, dtype: DType) -> Result<(Tensor, Tensor)> {
    let moved = indices.clamp(0i64, count as i64 - 1)?;
    let ones = Tensor::ones(indices.shape(), dtype, indices.device())?;
    let soundness = moved.eq(indices)?.where_cond(&ones, &filled(&ones, f64::NAN)?)?;
    Ok((moved, soundness))
}

/// Puts zeros in place of padding, which may hold any number. `kept` covers the leading dimensions.
pub(super) fn zero_padding(values: &Tensor, kept: Option<&Tensor>) -> Result<Tensor> {
    let Some(kept) = kept else { return Ok(values.clone()) };
    let kept = if kept.rank() < values.rank() { kept.unsqueeze(kept.rank())? } else { kept.clone() };
    kept.broadcast_as(values.shape())?.where_cond(values, &values.zeros_like()?)
}

/// A mask [rows, classes] of where `labels` [rows, 1] point.
pub(super) fn is_label(scores: &Tensor, labels: &Tensor) -> Result<Tensor> {
    Tensor::arange(0, scores.dim(1)? as u32, scores.device())?.unsqueeze(0)?.broadcast_eq(labels)
}

/// A tensor of any integer type as `i64`.
pub(super) fn integers(tensor: &Tensor) -> Result<Tensor> {
    if !tensor.dtype().is_int() {
        bail!("labels and indices must be integers, not {:?}", tensor.dtype());
    }
    cast(tensor, DType::I64)
}

/// A mask of the float `targets` that are no padding, unless all are known not to be. On the CPU, it refuses
/// other targets than those `allowed`, which `rule` describes.
pub(super) fn kept_targets(
    targets: &Tensor,
    allowed: RangeInclusive<f32>,
    rule: &str,
    options: &Options,
) -> Result<Option<Tensor>> {
    if !targets.device().is_cpu() {
        return options.ignore_index.map(|padding| targets.ne(padding)).transpose();
    }
    let narrow = targets.detach().to_dtype(DType::F32)?.contiguous()?;
    let (elements, padding) =
        (Elements::of(&narrow)?, options.ignore_index.map_or(f32::NAN, |index| index as f32));
    let (values, (least, most)) = (elements.get::<f32>()?, allowed.into_inner());
    let is_bad = |target: f32| (target != padding) & ((target < least) | (target > most));
    let found = vectorize(
        #[inline(always)]
        || {
            values.iter().fold(0, |found, &target| {
                found | u32::from(target == padding) | u32::from(is_bad(target)) << 1
            })
        },
    );
    if found > 1
        && let Some(place) = values.iter().position(|&target| is_bad(target))
    {
        bail!("{rule}, or the ignore_index, but number {place} is {}", values[place]);
    }
    let mask = || values.iter().map(|&target| u8::from(target != padding)).collect();
    (found == 1).then(|| Tensor::from_vec(mask(), targets.shape(), &Device::Cpu)).transpose()
}

/// The same for signs. Any number scales the score that it goes with.
pub(super) fn kept_signs(signs: &Tensor, options: &Options) -> Result<Option<Tensor>> {
    kept_targets(signs, f32::NEG_INFINITY..=f32::INFINITY, "a sign must be a number", options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_that_is_not_checked_makes_its_row_nan() -> Result<()> {
        let (ones, labels) =
            (Tensor::ones(4, DType::F32, &Device::Cpu)?, Tensor::new(&[2i64, 3, -100, -1], &Device::Cpu)?);
        let options = Options { reduction: crate::loss::Reduction::None, ..Options::default() };
        let mut weighting = Weighting::new(&ones, &[4], &options)?;
        let labels = ClassLabels::on_device(&labels, 3, &options, &mut weighting)?;
        assert_eq!(labels.to_labels(3)?.labels, [2, 2, 0, 0]);
        let each = weighting.reduce(&ones)?.to_vec1::<f32>()?;
        assert_eq!(each.iter().map(|loss| loss.is_nan()).collect::<Vec<_>>(), [false, true, false, true]);
        Ok(())
    }
}
