//! Finds out by validation whether a picture's mirror image should get the same answer.

use super::folds::Folds;
use super::judge::Judge;
use super::path::Path;
use super::{Context, TrainOptions};
use crate::basis::Patches;
use crate::model::LinearSettings;
use crate::problem::Scaling;
use crate::system::random::{sample, seeded};
use crate::{BasisKind, Dataset, Result, Scale, Schema, Select, Task};

/// With fewer pictures than this, validation is too noisy to give up left and right on its word.
const FEWEST_ROWS: f64 = 1_000.0;
/// The trial uses at most this many pictures, and this many filters.
const MOST_ROWS: f64 = 10_000.0;
const FILTERS: usize = 64;

/// Whether a small symmetric patch basis has a lower held-out loss than a plain one of the same size.
pub(super) fn prefers_symmetry(data: &Dataset, settings: &LinearSettings, context: &Context) -> Result<bool> {
    let (cluster, seed, rows) =
        (context.cluster, context.options.seed, context.cluster.total(data.rows() as f64));
    if rows < FEWEST_ROWS || matches!(data.targets.task(), Task::Rank | Task::Outliers) {
        return Ok(false);
    }
    let share = (data.rows() as f64 * MOST_ROWS / rows).ceil() as usize;
    let data = data.select(&sample(&mut seeded(seed), data.rows(), share));
    let scale = context.options.scale.or(Some(Scale::Standard));
    let options = TrainOptions {
        l2: Vec::new(),
        folds: None,
        scale,
        select: Some(Select::Loss),
        ..context.options.clone()
    };
    let context = Context { options: &options, observer: &|_| {}, start: None, ..*context };
    let settings = LinearSettings { basis: BasisKind::None, ..settings.clone() };
    let Some(judge) = Judge::new(&data, Folds::new(&data, 0, &context)?, &settings, &context)? else {
        return Ok(false);
    };
    let least_loss = |symmetric: bool| -> Result<f64> {
        let basis = Patches::fit(&data, FILTERS, symmetric, seed, cluster)?;
        let features = basis.features(&data.features, &options.device, context.observer)?;
        let expanded = Dataset { features, schema: Schema::Array, ..data.clone() };
        let scaling = if scale == Some(Scale::Standard) { Scaling::Standard } else { Scaling::None };
        let trials = vec![judge.trial(0, &expanded, 1, scaling, &context)?];
        let path = Path::new(trials, &expanded, &judge, None, &context);
        let first = path.typical_l2();
        Ok(path.walk(first, None)?.1.errors.loss)
    };
    Ok(least_loss(true)? < least_loss(false)?)
}
