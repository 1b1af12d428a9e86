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
