//! The lasso and the elastic net: where they apply, the values of λ₁ that are tried, and the weights along them.

use std::borrow::Cow;

use super::judge::{CLEARLY_LOWER, Errors, Judge};
use super::{Context, TrainOptions};
use crate::error::refuse;
use crate::message::{Message, message, option, setting};
use crate::problem::Saved;
use crate::solver::Fitter;
use crate::{Backend, BasisKind, Loss, ModelKind, Multiclass, Result, Task};

/// The automatic path has these values in each power of ten: Renard's series, whose ratio is about 1.26.
const MANTISSAS: [&str; 10] = ["1", "1.25", "1.6", "2", "2.5", "3.2", "4", "5", "6.3", "8"];
/// It goes down by at most six powers of ten, and stops after this many steps without gain.
const MOST_STEPS: usize = 60;
const PATIENCE: usize = 5;
/// On correlated columns, such as spectra, the error can be level for long before it falls. So it first goes down by
/// three powers of ten, as scikit-learn does, unless the loss has fallen and risen again by this factor.
const USUAL_STEPS: usize = 30;
const VALLEY: f64 = 1.1;
/// How closely the fits of a returned path approach their optima.
const TOLERANCE: f64 = 1e-4;

/// The fit of all training rows at one λ₁. It is close to the optimum, but not certified.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PathPoint {
    /// The penalty λ₁.
    pub l1: f64,
    /// The weights that are not zero, by output and then by feature.
    pub weights: Vec<PathWeight>,
}

/// One entry of a model's `weight`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct PathWeight {
    /// Its row.
    pub output: usize,
    /// Its column.
    pub feature: usize,
    /// In the feature's own units.
    pub value: f32,
}

impl TrainOptions {
    /// Refuses λ₁ where there is no solver for it.
    pub(super) fn check_l1(&self, task: Task) -> Result<()> {
        let Some(values) = &self.l1 else { return Ok(()) };
        let (loss, basis) = (self.loss_for(task), self.basis_for(task));
        let instead = |given: Message, other| message![given, "; use ", other];
        let smooth = if task == Task::Regress { Loss::Squared } else { Loss::SquaredHinge };
        let ridge = || Message::from(option("l2"));
        let obstacle = match () {
            () if self.model != ModelKind::Linear => {
                instead(setting("model", self.model).into(), setting("model", ModelKind::Linear).into())
            }
            () if !matches!(task, Task::Classify | Task::Multilabel | Task::Regress) => {
                message![setting("task", task), "; leave it out"]
            }
            () if matches!(loss, Loss::Hinge | Loss::HingeMax | Loss::EpsilonInsensitive) => {
                instead(setting("loss", loss).into(), setting("loss", smooth).into())
            }
            () if self.multiclass == Some(Multiclass::AllPairs) => instead(
                setting("multiclass", Multiclass::AllPairs).into(),
                setting("multiclass", Multiclass::OneVsAll).into(),
            ),
            () if basis != BasisKind::None => instead(setting("basis", basis).into(), ridge()),
            () if self.uses_tensors() => {
                message!["a GPU or ", setting("backend", Backend::Tensor), "; train on the CPU's kernels"]
            }
            () if values.iter().all(|value| (0.0..=1e30).contains(value)) => return Ok(()),
            () => refuse!(Options, [option("l1"), " must be from 0 to 1e30"]),
        };
        refuse!(Options, [option("l1"), " does not go with ", obstacle])
    }

    /// λ₁ alone is the lasso, whose λ₂ is zero and is not searched for.
    pub(super) fn with_implied_l2(&self) -> Cow<'_, Self> {
        if self.l1.is_some() && self.l2.is_empty() {
            Cow::Owned(Self { l2: vec![0.0], ..self.clone() })
        } else {
            Cow::Borrowed(self)
        }
    }

    pub(super) fn chooses_l1(&self) -> bool {
        self.l1.as_ref().is_some_and(|values| values.len() != 1)
    }
}

/// The automatic values, from the first at which all weights are zero.
fn falling_from(largest_useful: f64) -> impl Iterator<Item = f64> {
    let (count, largest) =
        (MANTISSAS.len() as i32, if largest_useful.is_normal() { largest_useful } else { 1.0 });
    let value = move |step: i32| -> f64 {
        let mantissa = MANTISSAS[step.rem_euclid(count) as usize];
        format!("{mantissa}e{}", step.div_euclid(count)).parse().expect("a float's spelling")
    };
    let first = (f64::from(count) * largest.min(1e30).log10()).ceil() as i32;
    (0..=MOST_STEPS as i32).map(move |taken| value(first - taken))
}

/// Gives `try_l1` each of the `listed` values from the largest. If there are none it searches down from
/// `largest_useful`, while the errors that `try_l1` returns fall.
pub(super) fn walk(
    listed: &[f64],
    largest_useful: f64,
    judge: &Judge,
    mut try_l1: impl FnMut(f64) -> Result<Errors>,
) -> Result<()> {
    if !listed.is_empty() {
        let mut listed = listed.to_vec();
        listed.sort_by(|a, b| b.total_cmp(a));
        listed.dedup();
        return listed.into_iter().try_for_each(|l1| try_l1(l1).map(drop));
    }
    let (mut least, mut idle) = (Errors { shortfall: f64::INFINITY, loss: f64::INFINITY }, 0);
    let mut first_loss = None;
    for (step, l1) in falling_from(largest_useful).enumerate() {
        let errors = try_l1(l1)?;
        let is_past_valley = VALLEY * least.loss < errors.loss.min(*first_loss.get_or_insert(errors.loss));
        let has_gained = judge.beats(errors, least) || errors.loss < CLEARLY_LOWER * least.loss;
        least =
            Errors { shortfall: least.shortfall.min(errors.shortfall), loss: least.loss.min(errors.loss) };
        idle = if has_gained { 0 } else { idle + 1 };
        if idle >= PATIENCE && (is_past_valley || step >= USUAL_STEPS) {
            break;
        }
    }
    Ok(())
}

/// Fits each of the falling `values` in turn. Also returns the fit at the fitter's own λ₁, which it keeps.
pub(super) fn trace(
    fitter: &mut Fitter,
    values: &[f64],
    l2: f64,
    context: &Context,
) -> Result<(Vec<PathPoint>, Option<Saved>)> {
    let (chosen, mut path, mut at_chosen) = (fitter.l1, Vec::new(), None);
    for &l1 in values {
        fitter.l1 = l1;
        let saved = context.estimate(fitter, l2, TOLERANCE)?.saved;
        let features = saved.weights.len() / saved.bias.len();
        let weight = |(place, &value): (usize, &f32)| PathWeight {
            output: place / features,
            feature: place % features,
            value,
        };
        let weights = saved.weights.iter().enumerate().filter(|pair| *pair.1 != 0.0).map(weight).collect();
        path.push(PathPoint { l1, weights });
        at_chosen = at_chosen.or((l1 == chosen).then_some(saved));
    }
    fitter.l1 = chosen;
    Ok((path, at_chosen))
}

/// How many of a model's weights are not zero.
pub(super) fn nonzero(saved: &Saved) -> usize {
    saved.weights.iter().filter(|&&weight| weight != 0.0).count()
}
