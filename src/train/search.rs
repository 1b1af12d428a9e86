//! Chooses how features are prepared, and λ, on held-out rows. Each way to prepare them gets a path of λ.

use super::Candidate;
use super::Context;
use super::expand::{Expansion, Recipe};
use super::extremes::Extremes;
use super::judge::{CLEARLY_LOWER, Judge};
use super::path::{Best, Path};
use crate::basis::Basis;
use crate::message::{message, option};
use crate::system::random::{sample, seeded};
use crate::{BasisKind, Column, Dataset, Event, HeavyTails, Result, Scale, Schema};

/// A λ this many times the typical one says that little was learnt, so it is no place for another path to start.
const TELLING_STRENGTH: f64 = 30.0;
/// Embeddings have at least this many columns, and nine in ten of those have a variance within this factor of
/// the median.
const EMBEDDING_COLUMNS: usize = 32;
const EMBEDDING_FACTOR: f64 = 30.0;
/// If every variance is within this factor of the median, standardising changes little but the best λ.
const EVEN_FACTOR: f64 = 2.0;

/// A recipe, and its best λ.
pub(super) struct Choice {
    pub(super) recipe: Recipe,
    pub(super) best: Best,
    /// Each fold's.
    pub(super) bases: Vec<Option<Basis>>,
    /// All rows through the last fold's basis, if that suits the final fit.
    pub(super) reusable: Option<Expansion>,
    /// The best λ over the typical one.
    strength: f64,
}

pub(super) struct Search<'a> {
    pub(super) data: &'a Dataset,
    pub(super) judge: &'a Judge<'a>,
    /// If regression targets each get their own λ, what they have been divided by.
    pub(super) target_units: Option<&'a [f64]>,
    pub(super) context: &'a Context<'a>,
}

impl Search<'_> {
    /// Starts from `plain`, which has what the options give. Returns the winner, all that was tried, and the
    /// winner's place among that.
    pub(super) fn run(&self, plain: Recipe, extremes: &Extremes) -> Result<(Choice, Vec<Candidate>, usize)> {
        let (options, mut tried) = (self.context.options, Vec::new());
        let mut choice = self.try_recipe(plain.clone(), None, &mut tried)?;
        for &gamma in options.gamma.iter().skip(1) {
            let other = self.try_recipe(Recipe { gamma: Some(gamma), ..plain.clone() }, None, &mut tried)?;
            if self.judge.beats(other.best.errors, choice.best.errors) {
                choice = other;
            }
        }

        let mut steps = vec![plain.tails.clone()];
        for treatment in self.treatments() {
            let tails = extremes.tails(treatment);
            if steps.contains(&tails) {
                continue;
            }
            steps.push(tails.clone());
            let other = self.try_recipe(
                Recipe { treatment, tails, ..choice.recipe.clone() },
                Some(&choice),
                &mut tried,
            )?;
            // A model stays a plain layer unless a step is clearly worth it.
            let (new, old) = (other.best.errors, choice.best.errors);
            let is_clear = new.shortfall < CLEARLY_LOWER * old.shortfall
                && (self.judge.is_smooth() || new.loss < old.loss);
            if is_clear || (choice.recipe.treatment != HeavyTails::Keep && self.judge.beats(new, old)) {
                choice = other;
            }
        }
        if self.may_skip_standardising(&plain) {
            let other = self.try_recipe(
                Recipe { scale: Scale::None, ..choice.recipe.clone() },
                Some(&choice),
                &mut tried,
            )?;
            if self.judge.beats(other.best.errors, choice.best.errors) {
                choice = other;
            }
        }

        let is_chosen = |candidate: &Candidate| {
            *candidate
                == choice.recipe.named_in(Candidate {
                    l2: Some(choice.best.l2[0]),
                    l1: choice.best.l1,
                    ..*candidate
                })
        };
        let chosen = tried.iter().position(is_chosen).unwrap_or(0);
        // Only what was compared is listed.
        if tried.iter().all(|candidate| candidate.scale == tried[0].scale) {
            tried.iter_mut().for_each(|candidate| candidate.scale = None);
        }
        if steps.len() == 1 {
            tried.iter_mut().for_each(|candidate| candidate.heavy_tails = None);
        }
        self.warn_of_edge("l2", &options.l2, choice.best.l2[0]);
        if let Some((listed, l1)) = options.l1.as_ref().zip(choice.best.l1) {
            self.warn_of_edge("l1", listed, l1);
        }
        Ok((choice, tried, chosen))
    }

    /// A recipe that differs little from that of `near` starts where that one ended.
    fn try_recipe(
        &self,
        recipe: Recipe,
        near: Option<&Choice>,
        tried: &mut Vec<Candidate>,
    ) -> Result<Choice> {
        let Self { judge, context, .. } = *self;
        let settings = judge.settings;
        let mut data = Dataset { features: recipe.tails.apply(&self.data.features)?, ..self.data.clone() };
        if settings.basis == BasisKind::None {
            // All folds share one copy.
            data.features = context.quantised(&data.features, settings.outputs(&data.inputs()))?;
        }
        let (mut trials, mut bases, mut reusable) = (Vec::new(), Vec::new(), None);
        for (number, fold) in judge.scorer.folds.list.iter().enumerate() {
            let [teacher, _] = fold.parts(&data);
            let expansion = Expansion::new(&data, &teacher, settings, &recipe, context)?;
            let mut trial = judge.trial(
                number,
                &expansion.data,
                expansion.views(),
                expansion.scaling.clone(),
                context,
            )?;
            if let Some(near) =
                near.filter(|near| near.recipe.scale == recipe.scale && expansion.basis.is_none())
            {
                trial.fitter.start_from(&near.best.fits[number]);
            }
            trials.push(trial);
            bases.push(expansion.basis.clone());
            let is_complete = expansion.is_complete(context.cluster.total(teacher.rows() as f64) as usize);
            reusable = is_complete.then_some(expansion);
        }

        let path = Path::new(trials, &data, judge, self.target_units, context);
        let typical = path.typical_l2();
        let strength = near.map(|near| near.strength).filter(|&strength| strength <= TELLING_STRENGTH);
        let is_unscaled = settings.basis == BasisKind::None && recipe.scale == Scale::None;
        let (candidates, best) =
            path.walk(typical * strength.unwrap_or(1.0), is_unscaled.then_some(&data.features))?;
        tried.extend(candidates.into_iter().map(|candidate| recipe.named_in(candidate)));
        Ok(Choice { strength: best.l2[0] / typical, recipe, best, bases, reusable })
    }

    /// Those to compare with leaving heavy tails alone. A given λ belongs to a given objective, and a start's
    /// basis to the features that it was learnt on.
    fn treatments(&self) -> Vec<HeavyTails> {
        let Context { options, start, .. } = self.context;
        let is_open = options.heavy_tails.is_none()
            && options.l2.is_empty()
            && start.is_none_or(|start| start.basis().is_none());
        let all = [HeavyTails::Codes, HeavyTails::Clip, HeavyTails::Log];
        if is_open && matches!(self.data.schema, Schema::Table(_)) { all.into() } else { Vec::new() }
    }

    /// Whether the features look like embeddings, whose columns share a unit. Standardising those blows up the
    /// columns that vary least, which are mostly noise.
    fn may_skip_standardising(&self, plain: &Recipe) -> bool {
        let (Self { data, context, .. }, options) = (self, self.context.options);
        let is_open = options.scale.is_none() && options.l2.is_empty() && plain.scale != Scale::None;
        let has_numbers_only = data.schema.columns().all(|(column, _)| {
            matches!(column, Column::Number { .. } | Column::List { .. } | Column::Embedding { .. })
        });
        if !is_open
            || !has_numbers_only
            || self.judge.settings.basis != BasisKind::None
            || data.features.columns() < EMBEDDING_COLUMNS
        {
            return false;
        }
        let rows = sample(&mut seeded(options.seed), data.rows(), 1024);
        let mut variances = data.features.select(&rows).moments(None, context.cluster).variance;
        variances.retain(|&variance| variance > 0.0);
        variances.sort_by(f64::total_cmp);
        let Some(&median) = variances.get(variances.len() / 2) else { return false };
        let within = |factor: f64| {
            variances.iter().filter(|variance| (median / factor..=median * factor).contains(variance)).count()
        };
        10 * within(EMBEDDING_FACTOR) >= 9 * variances.len() && within(EVEN_FACTOR) < variances.len()
    }

    /// The user's list is not extended, but they should know if it may be too short.
    fn warn_of_edge(&self, name: &'static str, listed: &[f64], chosen: f64) {
        let end = match () {
            () if listed.len() < 3 || chosen == 0.0 => return,
            () if listed.iter().all(|&other| other >= chosen) => "smallest",
            () if listed.iter().all(|&other| other <= chosen) => "largest",
            () => return,
        };
        let warning =
            message!["the {end} value of ", option(name), " did best, so one beyond it may do better"];
        (self.context.observer)(Event::Warning(&warning));
    }
}
