//! The settings of the public losses.

use candle_core::{Result, Tensor, bail};

/// How the rows' losses become the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, or with weights their weighted mean: a scalar. Ignored rows do not count. If none is left,
    /// it is NaN with a gradient of zero, as in PyTorch; but with [`Options::weights`] it is 0.
    #[default]
    Mean,
    /// Their weighted sum: a scalar.
    Sum,
    /// Each row's weighted loss, in the rows' shape.
    None,
}

/// Settings common to all losses. Those that PyTorch's `cross_entropy` has mean the same here.
///
/// A loss refuses smoothing and class weights if it has no use for them.
#[derive(Clone, Debug)]
pub struct Options {
    /// The lead that hinge losses ask for. The default is 1.
    pub margin: f64,
    /// A weight for each row, in the rows' shape.
    pub weights: Option<Tensor>,
    /// The default is the mean.
    pub reduction: Reduction,
    /// The label, sign or relevance that marks padding, which has no loss and no gradient. The default is
    /// −100. Regression targets are never ignored.
    pub ignore_index: Option<i64>,
    /// The share of each target, from 0 to 1, that is spread evenly over all classes. The default is 0.
    pub label_smoothing: f64,
    /// A weight for each class, `[classes]`: a row weighs as its label does, in the mean's divisor too. Under
    /// a loss of each output it is `[outputs]`, and leaves the divisor alone.
    pub class_weights: Option<Tensor>,
    /// Under a binary loss, what the positive class of each output weighs, `[outputs]` or `[1]`: PyTorch's
    /// `pos_weight`.
    pub positive_weights: Option<Tensor>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            margin: 1.0,
            weights: None,
            reduction: Reduction::Mean,
            ignore_index: Some(-100),
            label_smoothing: 0.0,
            class_weights: None,
            positive_weights: None,
        }
    }
}

/// The options that only some losses take.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extra {
    Smoothing,
    ClassWeights,
    PositiveWeights,
}

impl Options {
    /// Refuses impossible values, and any extra that the loss does not take.
    pub(super) fn check(&self, taken: &[Extra]) -> Result<()> {
        if !(0.0..=1.0).contains(&self.label_smoothing) {
            bail!("label_smoothing must be from 0 to 1, not {}", self.label_smoothing);
        }
        let given = [
            (Extra::Smoothing, "label_smoothing", self.label_smoothing > 0.0),
            (Extra::ClassWeights, "class_weights", self.class_weights.is_some()),
            (Extra::PositiveWeights, "positive_weights", self.positive_weights.is_some()),
        ];
        match given.into_iter().find(|(extra, _, is_given)| *is_given && !taken.contains(extra)) {
            Some((_, name, _)) => bail!("{name} has no meaning for this loss; leave it at its default"),
            None => Ok(()),
        }
    }

    /// Whether a gradient is wanted for any of the weights, which only autodiff gives.
    pub(super) fn is_tracked(&self) -> bool {
        [&self.weights, &self.class_weights, &self.positive_weights]
            .into_iter()
            .flatten()
            .any(Tensor::track_op)
    }

    /// The class weights, in the type of `like`.
    pub(super) fn weights_of_classes(&self, classes: usize, like: &Tensor) -> Result<Option<Tensor>> {
        one_for_each("class_weights", self.class_weights.as_ref(), classes, like)
    }

    /// The weights of the outputs' positive classes, in the type of `like`.
    pub(super) fn weights_of_positives(&self, outputs: usize, like: &Tensor) -> Result<Option<Tensor>> {
        let spread = |all: &Tensor| {
            if all.elem_count() == 1 { all.flatten_all()?.repeat(outputs) } else { Ok(all.clone()) }
        };
        let weights = self.positive_weights.as_ref().map(spread).transpose()?;
        one_for_each("positive_weights", weights.as_ref(), outputs, like)
    }
}

fn one_for_each(name: &str, weights: Option<&Tensor>, count: usize, like: &Tensor) -> Result<Option<Tensor>> {
    let Some(weights) = weights else { return Ok(None) };
    if weights.dims() != [count] {
        bail!("{name} must have the shape [{count}], one for each score of a row, not {:?}", weights.dims());
    }
    Ok(Some(crate::tensors::cast(weights, super::working_type(like))?.contiguous()?))
}
