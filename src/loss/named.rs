//! From the name of a loss to its curve.

use super::{Comparison, PerOutput, RowLoss};
use crate::Loss;

/// Evaluates `$body` with `$curve` bound to the curve of a per-output loss.
macro_rules! with_curve {
    ($loss:expr, $margin:expr, |$curve:ident| $body:expr) => {{
        use $crate::loss::{EpsilonInsensitive, Hinge, Logistic, Squared, SquaredHinge};
        macro_rules! bound {
            ($value:expr) => {{
                let $curve = $value;
                Box::new($body) as Box<dyn $crate::loss::RowLoss>
            }};
        }
        match $loss {
            Loss::Hinge => bound!(Hinge($margin)),
            Loss::SquaredHinge => bound!(SquaredHinge($margin)),
            Loss::Logistic => bound!(Logistic),
            Loss::Squared => bound!(Squared),
            Loss::EpsilonInsensitive => bound!(EpsilonInsensitive($margin)),
            Loss::Softmax | Loss::HingeMax => unreachable!("these compare all classes at once"),
        }
    }};
}
pub(crate) use with_curve;

impl Loss {
    /// This loss on each output; see [`PerOutput`]. For regression, `margin` is ε.
    pub(crate) fn per_output(
        self,
        margin: f64,
        width: usize,
        table: Vec<f64>,
        labels: Option<Vec<u32>>,
    ) -> Box<dyn RowLoss> {
        let comparison = match self {
            Self::Squared | Self::EpsilonInsensitive => Comparison::Residual,
            _ => Comparison::Sign,
        };
        with_curve!(self, margin, |curve| PerOutput::new(curve, comparison, width, table, labels))
    }
}
