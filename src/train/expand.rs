//! Learns a basis, and puts training rows through it.

use std::sync::Arc;

use super::Context;
use super::mirror::prefers_symmetry;
use crate::basis::{Basis, Patches, Rbf};
use crate::model::LinearSettings;
use crate::problem::Scaling;
use crate::{BasisKind, Dataset, Result, Scale, Schema};

/// Rows as a model's weights will see them.
pub(super) struct Expansion {
    pub(super) data: Dataset,
    pub(super) scaling: Scaling,
    pub(super) basis: Option<Basis>,
}

impl Expansion {
    /// Learns a basis from the rows of `teacher`, unless the start has one, and applies it to those of `data`.
    pub(super) fn new(
        data: &Dataset,
        teacher: &Dataset,
        settings: &LinearSettings,
        gamma: Option<f64>,
        context: &Context,
    ) -> Result<Self> {
        let (options, cluster, standardises) = (context.options, context.cluster, context.standardises(data));
        let basis = match (settings.basis, context.start.and_then(|start| start.basis())) {
            (_, Some(basis)) => Some(basis.clone()),
            (BasisKind::None, _) => None,
            (BasisKind::Rbf, _) => Some(Basis::Rbf(Rbf::fit(
                teacher,
                options.basis_size,
                gamma,
                standardises,
                options.seed,
                cluster,
            )?)),
            (BasisKind::Patches, _) => {
                let size = Patches::plan(data, options.basis_size, options.folds.unwrap_or(1), cluster)?;
                let symmetric = prefers_symmetry(teacher, settings, context)?;
                Some(Basis::Patches(Patches::fit(teacher, size, symmetric, options.seed, cluster)?))
            }
        };
        let scaled = |standardises: bool| if standardises { Scaling::Standard } else { Scaling::None };
        let (features, scaling) = match &basis {
            None => return Ok(Self { data: data.clone(), scaling: scaled(standardises), basis }),
            Some(Basis::Rbf(rbf)) => {
                (rbf.features(&data.features)?, Scaling::Whitened(Arc::new(rbf.whitening()?)))
            }
            Some(Basis::Patches(patches)) => {
                let features = patches.features(&data.features, &options.device, context.observer)?;
                (features, scaled(options.scale != Some(Scale::None)))
            }
        };
        Ok(Self { data: Dataset { features, schema: Schema::Array, ..data.clone() }, scaling, basis })
    }

    /// Whether a basis learnt from `rows` rows would have been no larger with more of them.
    pub(super) fn is_complete(&self, rows: usize) -> bool {
        !matches!(&self.basis, Some(Basis::Rbf(rbf)) if rbf.size() >= rows)
    }

    pub(super) fn gamma(&self) -> Option<f64> {
        self.basis.as_ref().and_then(Basis::gamma)
    }
}
