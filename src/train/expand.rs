//! Puts training rows through a basis, and the basis into the model.

use faer::{Mat, MatRef};

use super::Context;
use super::mirror::prefers_symmetry;
use crate::basis::{Basis, Patches, Rbf};
use crate::fit::Weights;
use crate::model::{Linear, LinearSettings};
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
        let with = |features: Matrix| Dataset { features, schema: Schema::Array, ..data.clone() };
        Ok(match settings.basis {
            BasisKind::None => Self { data: data.clone(), standardise, basis: None, whitening: None },
            BasisKind::Rbf => {
                let rbf =
                    Rbf::fit(teacher, options.basis_size, gamma, standardise, options.seed, context.cluster)?;
                let whitening = rbf.whitening()?;
                let data = with(rbf.features(&data.features, Some(&whitening))?);
                Self { data, standardise: false, basis: Some(Basis::Rbf(rbf)), whitening: Some(whitening) }
            }
            BasisKind::Patches => {
                let size =
                    Patches::plan(data, options.basis_size, options.folds.unwrap_or(1), context.cluster)?;
                let symmetric = prefers_symmetry(teacher, settings, context)?;
                let patches = Patches::fit(teacher, size, symmetric, options.seed, context.cluster)?;
                let data = with(patches.features(&data.features, &options.device, context.observer)?);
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

    /// Turns a model of the expanded rows into one of the user's rows.
    pub(super) fn finish(self, mut head: Linear) -> Linear {
        if let Some(whitening) = &self.whitening {
            let weight: Vec<f64> = head.weight.iter().map(|&weight| weight.into()).collect();
            if let Some(offset) = head.offset.take() {
                let shifts = weight.chunks_exact(offset.len()).map(|row| crate::solver::dot(row, &offset));
                head.bias.iter_mut().zip(shifts).for_each(|(bias, shift)| *bias -= shift as f32);
            }
            let folded =
                MatRef::from_row_major_slice(&weight, head.bias.len(), whitening.nrows()) * whitening;
            head.weight = folded.row_iter().flat_map(|row| row.iter().map(|&weight| weight as f32)).collect();
        }
        head.settings.basis = self.basis.as_ref().map_or(BasisKind::None, Basis::kind);
        Linear { basis: self.basis, ..head }
    }
}

/// A model of the expanded rows.
pub(super) fn head(weights: Weights, settings: &LinearSettings, context: &Context) -> Linear {
    let narrow = |values: Vec<f64>, keep: bool| {
        values.into_iter().map(|value| if keep { value as f32 } else { 0.0 }).collect()
    };
    let (weight, bias) = (narrow(weights.weight, true), narrow(weights.bias, context.options.bias));
    Linear { settings: settings.clone(), basis: None, offset: weights.offset, weight, bias }
}
