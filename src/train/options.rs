//! What to train, and how.

use candle_core::Device;

use crate::neighbors::Metric;
use crate::{Backend, BasisKind, HeavyTails, Loss, Model, ModelKind, Multiclass, Scale, Select};

/// The least probability that counts as a yes, for the second of two classes or for a label.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Threshold {
    /// The one that does best on held-out rows: by the F1 of the rarer class, or by the labels' micro-F1.
    /// [`TrainOptions::select`] may name accuracy, balanced accuracy or macro-F1 instead.
    Auto,
    /// This one.
    At(f64),
}

impl Threshold {
    /// What a model keeps of one that is not tuned. A half needs no keeping.
    pub(super) fn fixed(threshold: Option<Self>) -> Vec<f64> {
        match threshold {
            Some(Self::At(probability)) if probability != 0.5 => vec![probability],
            _ => Vec::new(),
        }
    }
}

/// The choices of [`train`](crate::train). Whatever is left unset follows the task and the data.
#[derive(Clone, Debug)]
pub struct TrainOptions {
    /// Linear by default.
    pub model: ModelKind,
    /// By default softmax for classes, logistic for label sets, squared for regression, hinge for
    /// preferences and squared hinge for ranking.
    pub loss: Option<Loss>,
    /// By default joint, or one-vs-all for the logistic and squared losses.
    pub multiclass: Option<Multiclass>,
    /// The penalty λ: one value, several to choose from, or none to search for it.
    pub l2: Vec<f64>,
    /// The penalty λ₁, which makes weights exactly zero: one value, several to choose from, or an empty list to
    /// search for it. Alone it is the lasso, and with `l2` the elastic net. By default there is none.
    pub l1: Option<Vec<f64>>,
    /// The number of validation folds. By default five, or one hold-out from 10,000 rows on.
    pub folds: Option<usize>,
    /// Whether to measure the model on held-out rows even if there is nothing to choose.
    pub validate: bool,
    /// What validation optimises. By default the loss if that is softmax or logistic, and otherwise accuracy,
    /// average precision, RMSE or pairwise accuracy, by the task.
    pub select: Option<Select>,
    /// By default a half, but tuned for a multi-label model that is validated.
    pub threshold: Option<Threshold>,
    /// Whether a regression fits its targets' logarithms. It answers in their own units.
    pub log_target: bool,
    /// What to do about a table's heavy-tailed columns. By default validation chooses if it chooses λ, and
    /// otherwise nothing is done.
    pub heavy_tails: Option<HeavyTails>,
    /// By default standard, but none for pictures and sparse features. If λ is searched for, a table's categories
    /// are not scaled, and embeddings are tried both ways.
    pub scale: Option<Scale>,
    /// By default none, but RBF for outliers.
    pub basis: Option<BasisKind>,
    /// The landmarks of an RBF basis, or the filters of a patch basis.
    pub basis_size: Option<usize>,
    /// With a patch basis: train on this many shifted views of each picture, up to 9, and predict from their mean.
    pub augment: Option<usize>,
    /// The RBF kernel's γ, or several to choose from. By default one over the total variance.
    pub gamma: Vec<f64>,
    /// The half-width of the tube in support vector regression. By default a tenth of the targets' spread.
    pub epsilon: Option<f64>,
    /// The share of training rows to flag as outliers. By default 0.05.
    pub nu: Option<f64>,
    /// The number of neighbours: one, several to choose from, or none to search for it.
    pub neighbors: Vec<usize>,
    /// The neighbours' distance, or both to choose from. By default L2.
    pub metric: Vec<Metric>,
    /// The most conditions in a risk score. By default five.
    pub max_terms: Option<usize>,
    /// Whether to weight rows so that every class counts the same.
    pub balanced: bool,
    /// Whether scores have a bias. It is never penalised.
    pub bias: bool,
    /// Stop when the duality gap shows `F − F* ≤ tolerance · |F|`. By default 1e-4.
    pub tolerance: f64,
    /// Stop after this many passes over the rows, and keep the model however far from the optimum it is.
    /// The default, `usize::MAX`, sets no limit of its own: training gives up after 6,000 passes, and a fit
    /// that ends far from certified is an [`Error::NotConverged`](crate::Error::NotConverged).
    pub max_passes: usize,
    /// A linear model to start the final fit from. Its features and classes are matched by name, and any
    /// basis that it has is kept. The result is never worse than this start.
    pub init: Option<Model>,
    /// Seeds folds, codes, bases and samples.
    pub seed: u64,
    /// What makes the passes of the quasi-Newton solver. By default SIMD on the CPU, where small problems
    /// go to Newton's method instead, and tensors on any other device.
    pub backend: Option<Backend>,
    /// Where passes run.
    pub device: Device,
}

impl Default for TrainOptions {
    fn default() -> Self {
        Self {
            model: ModelKind::Linear,
            loss: None,
            multiclass: None,
            l2: Vec::new(),
            l1: None,
            folds: None,
            validate: false,
            select: None,
            threshold: None,
            log_target: false,
            heavy_tails: None,
            scale: None,
            basis: None,
            basis_size: None,
            augment: None,
            gamma: Vec::new(),
            epsilon: None,
            nu: None,
            neighbors: Vec::new(),
            metric: Vec::new(),
            max_terms: None,
            balanced: false,
            bias: true,
            tolerance: 1e-4,
            max_passes: usize::MAX,
            init: None,
            seed: 0,
            backend: None,
            device: Device::Cpu,
        }
    }
}
