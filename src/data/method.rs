//! The names of the methods, shared by training options, model files and the command line.

use serde::{Deserialize, Serialize};

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($body:tt)* })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum $name { $($body)* }
    )+};
}

choices! {
    /// What a mistake costs.
    Loss {
        /// Cross-entropy of the softmax over all classes.
        #[cfg_attr(feature = "cli", value(alias = "cross-entropy"))]
        Softmax,
        /// The SVM loss. Over all classes at once, the sum rule.
        Hinge,
        /// The multiclass SVM loss with the max rule.
        HingeMax,
        /// The square of the hinge.
        SquaredHinge,
        /// Logistic regression on each output.
        Logistic,
        /// Least squares and ridge.
        Squared,
        /// Support vector regression.
        EpsilonInsensitive,
    }

    /// How classes become outputs.
    Multiclass {
        /// One output for each class, under one loss that compares them.
        Joint,
        /// One output for each class against the rest. Two classes share a single output.
        OneVsAll,
        /// One output for each pair of classes.
        AllPairs,
        /// Error-correcting output codes: each output splits the classes in two.
        Ecoc,
    }

    /// The kind of model.
    ModelKind {
        /// Scores `W x + b`.
        Linear,
        /// The vote of the nearest training rows.
        Knn,
        /// A few yes/no conditions worth whole points.
        RiskScore,
    }

    /// The units in which the penalty and distances see the columns.
    Scale {
        /// Each column has unit variance.
        Standard,
        /// Columns are taken as they are.
        None,
        /// Numbers have unit variance, and a table's categories and free text are left as they are, so that rare ones
        /// get small weights.
        Numbers,
    }

    /// What is done about a table's heavy-tailed columns.
    HeavyTails {
        /// Nothing, so that the model stays a plain layer.
        Keep,
        /// A value far from all others, such as 99999999, counts as the column's median.
        Codes,
        /// That, and cells far from the median are clipped.
        Clip,
        /// That, but they are compressed logarithmically instead.
        Log,
    }

    /// What validation optimises. Most are figures of [`metrics`](crate::metrics).
    Select {
        /// The training loss of held-out rows.
        Loss,
        /// The log-loss of the probabilities.
        #[cfg_attr(feature = "cli", value(alias = "log_loss"))]
        LogLoss,
        /// The share of rows that are right.
        Accuracy,
        /// The mean of the classes' recall.
        #[cfg_attr(feature = "cli", value(alias = "balanced_accuracy"))]
        BalancedAccuracy,
        /// The area under the ROC curve.
        Auc,
        /// The area under the precision-recall curve.
        #[cfg_attr(feature = "cli", value(alias = "average_precision"))]
        AveragePrecision,
        /// The mean of the classes' or labels' F1.
        #[cfg_attr(feature = "cli", value(alias = "macro_f1"))]
        MacroF1,
        /// F1 of all labels taken together.
        #[cfg_attr(feature = "cli", value(alias = "micro_f1"))]
        MicroF1,
        /// The mean of the rows' F1.
        #[cfg_attr(feature = "cli", value(alias = "row_f1"))]
        RowF1,
        /// The root of the mean squared error.
        Rmse,
        /// The mean absolute error.
        Mae,
        /// The share of the variance explained.
        R2,
        /// The share of pairs in the right order.
        #[cfg_attr(feature = "cli", value(alias = "pairwise_accuracy"))]
        PairwiseAccuracy,
        /// The normalised discounted cumulative gain.
        Ndcg,
    }

    /// Fixed features to compute before the linear layer.
    BasisKind {
        /// The features as they are.
        None,
        /// Similarities `exp(−γ‖x − z‖²)` to some training rows.
        Rbf,
        /// For pictures: pooled responses of their patches to learnt filters.
        Patches,
    }

    /// What computes each pass.
    Backend {
        /// Fused vector kernels on the CPU.
        Simd,
        /// candle tensors and autodiff, on any device.
        Tensor,
    }
}

/// How a choice is spelt on the command line and in files.
pub(crate) fn spelling(choice: impl Serialize) -> String {
    serde_json::to_value(choice).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

impl Loss {
    /// Whether it can judge an output by itself.
    pub(crate) fn is_per_output(self) -> bool {
        !matches!(self, Self::Softmax | Self::HingeMax)
    }
}
