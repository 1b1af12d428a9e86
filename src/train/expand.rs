//! Puts training rows through a basis, and the basis into the model.

use faer::{Mat, MatRef};

use super::Context;
use super::mirror::prefers_symmetry;
use crate::basis::{Basis, Patches, Rbf};
use crate::fit::Weights;
use crate::model::{Head, LinearSettings};
use crate::simd::vector::dot;
use crate::{BasisKind, Dataset, Matrix, Result, Scale, Schema};

/// Rows as the solver will see them.
pub(super) struct Expansion {
    pub(super) data: Dataset,
    /// Whether the solver should standardise their columns.
    pub(super) standardise: bool,
    basis: Option<Basis>,
    /// What the basis's features were multiplied by.
    whitening: Option<Mat<f64>>,
}

impl Expansion {
    /// Learns a basis from the rows of `teacher`, and applies it to those of `data`.
    pub(super) fn new(
        data: &Dataset,
        teacher: &Dataset,
        settings: &LinearSettings,
        gamma: Option<f64>,
        context: &Context,
    ) -> Result<Self> {
        let (options, standardise) = (context.options, context.standardises(data));
        let with = |features: Matrix| -> Result<Dataset> {
            let features = context.ready_for_folds(&features, settings.outputs(&data.inputs()))?;
            Ok(Dataset { features, schema: Schema::Array, ..data.clone() })
        };
        Ok(match settings.basis {
            BasisKind::None => Self { data: data.clone(), standardise, basis: None, whitening: None },
            BasisKind::Rbf => {
                let rbf =
                    Rbf::fit(teacher, options.basis_size, gamma, standardise, options.seed, context.cluster)?;
                let whitening = rbf.whitening()?;
                let data = with(rbf.features(&data.features, Some(&whitening))?)?;
                Self { data, standardise: false, basis: Some(Basis::Rbf(rbf)), whitening: Some(whitening) }
            }
            BasisKind::Patches => {
                let size =
                    Patches::plan(data, options.basis_size, options.folds.unwrap_or(1), context.cluster)?;
                let symmetric = prefers_symmetry(teacher, settings, context)?;
                let patches = Patches::fit(teacher, size, symmetric, options.seed, context.cluster)?;
                let data = with(patches.features(&data.features, &options.device, context.observer)?)?;
                let standardise = options.scale != Some(Scale::None);
                Self { data, standardise, basis: Some(Basis::Patches(patches)), whitening: None }
            }
        })
    }

    /// Whether a basis learnt from `rows` rows would have been no larger with more of them.
    pub(super) fn is_complete(&self, rows: usize) -> bool {
        !matches!(&self.basis, Some(Basis::Rbf(rbf)) if rbf.size() >= rows)
    }

    pub(super) fn gamma(&self) -> Option<f64> {
        self.basis.as_ref().and_then(Basis::gamma)
    }

    /// Turns a head for the expanded rows into a basis and a head for the user's rows.
    pub(super) fn finish(self, mut head: Head) -> (Option<Basis>, Head) {
        let Some(whitening) = &self.whitening else { return (self.basis, head) };
        let weight: Vec<f64> = head.weight().iter().map(|&weight| weight.into()).collect();
        if let Some(offset) = &head.offset {
            let shifts = weight.chunks_exact(offset.len()).map(|row| dot(row, offset));
            head.bias.iter_mut().zip(shifts).for_each(|(bias, shift)| *bias -= shift as f32);
        }
        let folded = MatRef::from_row_major_slice(&weight, head.outputs(), whitening.nrows()) * whitening;
        let weight = folded.row_iter().flat_map(|row| row.iter().map(|&weight| weight as f32)).collect();
        (self.basis, Head::new(weight, head.bias, None))
    }
}

/// A head for the expanded rows.
pub(super) fn head(weights: Weights, context: &Context) -> Head {
    let bias = weights.bias.iter().map(|&bias| if context.options.bias { bias as f32 } else { 0.0 });
    Head::new(weights.weight.iter().map(|&weight| weight as f32).collect(), bias.collect(), weights.offset)
}
