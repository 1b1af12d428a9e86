//! How features are prepared for the weights: heavy tails are treated, terms are weighted, a basis is learnt, and
//! columns are scaled.

use std::sync::Arc;

use super::extremes::Extremes;
use super::mirror::prefers_symmetry;
use super::{Candidate, Context, views};
use crate::basis::{Basis, Patches, Rbf, Tails};
use crate::error::refuse;
use crate::message::setting;
use crate::model::LinearSettings;
use crate::problem::Scaling;
use crate::{BasisKind, Column, Dataset, HeavyTails, Result, Scale, Schema, text};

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
            // Standardising would undo TF-IDF, and give the rarest terms the largest values.
            _ if data.schema.has_free_text() => Scale::Numbers,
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
                let marks = schema.columns().flat_map(|(column, own)| {
                    own.map(|_| matches!(column, Column::Text { .. } | Column::FreeText { .. }))
                });
                Scaling::StandardExcept(marks.collect())
            }
        }
    }
}

/// Rows as a model's weights will see them.
pub(super) struct Expansion {
    /// A row for each of the [`views`](Self::views) of each row.
    pub(super) data: Dataset,
    pub(super) scaling: Scaling,
    pub(super) basis: Option<Basis>,
    /// Whether free text has the frequencies of one fold's terms, and not those that the model will store.
    has_fold_terms: bool,
}

impl Expansion {
    /// Learns the frequencies of terms and a basis from the rows of `teacher`, unless the start has a basis, and
    /// applies them to those of `data`. Both have been through the recipe's tails.
    pub(super) fn new(
        data: &Dataset,
        teacher: &Dataset,
        settings: &LinearSettings,
        recipe: &Recipe,
        context: &Context,
    ) -> Result<Self> {
        let (options, cluster) = (context.options, context.cluster);
        let reweighted = text::as_learnt_from(data, teacher, cluster);
        let has_fold_terms = reweighted.is_some();
        let data = &Dataset { features: reweighted.unwrap_or_else(|| data.features.clone()), ..data.clone() };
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
                let views = options.augment.unwrap_or(1);
                let size =
                    Patches::plan(data, options.basis_size, options.folds.unwrap_or(1), views, cluster)?;
                let symmetric = prefers_symmetry(teacher, settings, context)?;
                Some(Basis::Patches(
                    Patches::fit(teacher, size, symmetric, options.seed, cluster)?.with_views(views),
                ))
            }
        };
        let (features, scaling) = match &basis {
            None => {
                return Ok(Self {
                    data: data.clone(),
                    scaling: recipe.scaling(&data.schema),
                    basis,
                    has_fold_terms,
                });
            }
            Some(Basis::Rbf(rbf)) => {
                (rbf.features(&data.features)?, Scaling::Whitened(Arc::new(rbf.whitening()?)))
            }
            Some(Basis::Patches(patches)) => {
                let features =
                    patches.features_of_views(&data.features, &options.device, context.observer)?;
                (features, recipe.scaling(&data.schema))
            }
        };
        let rows = match basis.as_ref().map_or(1, Basis::views) {
            1 => data.clone(),
            count => data.select(&views::owners(data.rows(), count)),
        };
        Ok(Self { data: Dataset { features, schema: Schema::Array, ..rows }, scaling, basis, has_fold_terms })
    }

    /// Whether it suits the fit to all rows too, having been learnt from `rows` of them: its terms are the model's,
    /// and its basis would have been no larger with more rows.
    pub(super) fn is_complete(&self, rows: usize) -> bool {
        !self.has_fold_terms && !matches!(&self.basis, Some(Basis::Rbf(rbf)) if rbf.size() >= rows)
    }

    pub(super) fn views(&self) -> usize {
        self.basis.as_ref().map_or(1, Basis::views)
    }

    pub(super) fn gamma(&self) -> Option<f64> {
        self.basis.as_ref().and_then(Basis::gamma)
    }
}
