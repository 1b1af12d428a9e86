//! How features are prepared for the weights: heavy tails are treated, a basis is learnt, and columns are scaled.

use std::sync::Arc;

use super::Candidate;
use super::Context;
use super::extremes::Extremes;
use super::mirror::prefers_symmetry;
use crate::basis::{Basis, Patches, Rbf, Tails};
use crate::error::refuse;
use crate::message::setting;
use crate::model::LinearSettings;
use crate::problem::Scaling;
use crate::{BasisKind, Column, Dataset, HeavyTails, Result, Scale, Schema};

/// The choices that come before λ.
#[derive(Clone)]
pub(super) struct Recipe {
    pub(super) treatment: HeavyTails,
    pub(super) tails: Tails,
    pub(super) gamma: Option<f64>,
    pub(super) scale: Scale,
}

impl Recipe {
    /// What the options give, before validation has chosen anything.
    pub(super) fn new(data: &Dataset, extremes: &Extremes, context: &Context) -> Result<Self> {
        let options = context.options;
        let treatment = options.heavy_tails.unwrap_or(HeavyTails::Keep);
        if treatment != HeavyTails::Keep && !matches!(data.schema, Schema::Table(_)) {
            refuse!(
                Options,
                [
                    setting("heavy_tails", treatment),
                    " applies only to tables; a model of other data stays a plain layer"
                ]
            );
        }
        let tails = context
            .start
            .and_then(|start| start.tails())
            .cloned()
            .unwrap_or_else(|| extremes.tails(treatment));
        let basis = options.basis_for(data.targets.task());
        let has_categories = data.schema.columns().any(|(column, _)| matches!(column, Column::Text { .. }));
        let scale = options.scale.unwrap_or(match basis {
            BasisKind::Patches => Scale::Standard,
            // A given λ keeps its meaning, whatever the columns.
            BasisKind::None
                if has_categories
                    && options.l2.is_empty()
                    && data.targets.task() != crate::Task::Outliers =>
            {
                Scale::Numbers
            }
            _ if context.standardises(data) => Scale::Standard,
            _ => Scale::None,
        });
        Ok(Self { treatment, tails, gamma: options.gamma.first().copied(), scale })
    }

    pub(super) fn named_in(&self, candidate: Candidate) -> Candidate {
        Candidate {
            gamma: self.gamma,
            scale: Some(self.scale),
            heavy_tails: Some(self.treatment),
            ..candidate
        }
    }

    fn scaling(&self, schema: &Schema) -> Scaling {
        match self.scale {
            Scale::None => Scaling::None,
            Scale::Standard => Scaling::Standard,
            Scale::Numbers => {
                let marks = schema
                    .columns()
                    .flat_map(|(column, own)| own.map(|_| matches!(column, Column::Text { .. })));
                Scaling::StandardExcept(marks.collect())
            }
        }
    }
}

/// Rows as a model's weights will see them.
pub(super) struct Expansion {
    pub(super) data: Dataset,
    pub(super) scaling: Scaling,
    pub(super) basis: Option<Basis>,
}

impl Expansion {
    /// Learns a basis from the rows of `teacher`, unless the start has one, and applies it to those of `data`.
    /// Both have been through the recipe's tails.
    pub(super) fn new(
        data: &Dataset,
        teacher: &Dataset,
        settings: &LinearSettings,
        recipe: &Recipe,
        context: &Context,
    ) -> Result<Self> {
        let (options, cluster) = (context.options, context.cluster);
        let basis = match (settings.basis, context.start.and_then(|start| start.basis())) {
            (_, Some(basis)) => Some(basis.clone()),
            (BasisKind::None, _) => None,
            (BasisKind::Rbf, _) => Some(Basis::Rbf(Rbf::fit(
                teacher,
                options.basis_size,
                recipe.gamma,
                recipe.scale != Scale::None,
                options.seed,
                cluster,
            )?)),
            (BasisKind::Patches, _) => {
                let size = Patches::plan(data, options.basis_size, options.folds.unwrap_or(1), cluster)?;
                let symmetric = prefers_symmetry(teacher, settings, context)?;
                Some(Basis::Patches(Patches::fit(teacher, size, symmetric, options.seed, cluster)?))
            }
        };
        let (features, scaling) = match &basis {
            None => return Ok(Self { data: data.clone(), scaling: recipe.scaling(&data.schema), basis }),
            Some(Basis::Rbf(rbf)) => {
                (rbf.features(&data.features)?, Scaling::Whitened(Arc::new(rbf.whitening()?)))
            }
            Some(Basis::Patches(patches)) => {
                let features = patches.features(&data.features, &options.device, context.observer)?;
                (features, recipe.scaling(&data.schema))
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
