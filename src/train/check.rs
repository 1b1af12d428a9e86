//! Fills in the choices that follow from the task, and refuses those that make no sense together.

use candle_core::Device;

use super::{Threshold, TrainOptions};
use crate::error::refuse;
use crate::message::{message, option, setting};
use crate::{
    Backend, BasisKind, Inputs, Loss, Message, ModelKind, Multiclass, Result, Scale, Select, Task, Term,
};

impl TrainOptions {
    /// The losses that a task can use, the default first.
    fn losses(&self, task: Task) -> &'static [Loss] {
        use Loss::*;
        match (task, self.multiclass) {
            (Task::Classify, None) => &[Softmax, Hinge, HingeMax, SquaredHinge, Logistic, Squared],
            (Task::Classify, Some(Multiclass::Joint)) => &[Softmax, Hinge, HingeMax, SquaredHinge],
            (Task::Classify | Task::Multilabel, _) => &[Logistic, Hinge, SquaredHinge, Squared],
            (Task::Regress, _) => &[Squared, EpsilonInsensitive],
            (Task::Prefer, _) => &[Hinge, SquaredHinge, Logistic],
            (Task::Rank, _) => &[SquaredHinge, Hinge, Logistic],
            (Task::Outliers, _) => &[Hinge],
        }
    }

    pub(super) fn loss_for(&self, task: Task) -> Loss {
        self.loss.unwrap_or(self.losses(task)[0])
    }

    pub(super) fn multiclass_for(&self, task: Task) -> Option<Multiclass> {
        match (task, self.loss_for(task)) {
            (Task::Classify, Loss::Logistic | Loss::Squared) => {
                self.multiclass.or(Some(Multiclass::OneVsAll))
            }
            (Task::Classify | Task::Prefer, _) => self.multiclass.or(Some(Multiclass::Joint)),
            _ => None,
        }
    }

    pub(super) fn basis_for(&self, task: Task) -> BasisKind {
        self.basis.unwrap_or(if task == Task::Outliers { BasisKind::Rbf } else { BasisKind::None })
    }

    /// That of a run that validates.
    pub(super) fn threshold_for(&self, task: Task) -> Option<Threshold> {
        self.threshold.or((task == Task::Multilabel).then_some(Threshold::Auto))
    }

    /// Refuses options that do not suit the number of classes.
    pub(super) fn check_classes(&self, inputs: &Inputs) -> Result<()> {
        if self.select == Some(Select::AveragePrecision)
            && inputs.task == Task::Classify
            && inputs.names.len() > 2
        {
            refuse!(
                Options,
                [
                    setting("select", Select::AveragePrecision),
                    " needs two classes; use ",
                    setting("select", Select::Auc)
                ]
            );
        }
        self.threshold.map_or(Ok(()), |_| crate::model::threshold::check(&[0.5], inputs))
    }

    pub(super) fn uses_tensors(&self) -> bool {
        self.backend.map_or(!self.device.is_cpu(), |backend| backend == Backend::Tensor)
    }

    /// Refuses options that contradict each other or the task, naming the valid choices. Training does
    /// this too; call it to find out before reading any data.
    pub fn check(&self, task: Task) -> Result<()> {
        let (linear, loss, basis) =
            (self.model == ModelKind::Linear, self.loss_for(task), self.basis_for(task));
        if !linear && task != Task::Classify {
            refuse!(
                Options,
                [
                    setting("model", self.model),
                    " only classifies; for ",
                    setting("task", task),
                    ", use ",
                    setting("model", ModelKind::Linear)
                ]
            );
        }
        let (knn, outliers) = (self.model == ModelKind::Knn, task == Task::Outliers);
        let linear_model = || setting("model", ModelKind::Linear);
        let (knn_model, rbf) = (|| setting("model", ModelKind::Knn), || setting("basis", BasisKind::Rbf));
        let (classify, find_outliers) =
            (|| setting("task", Task::Classify), || setting("task", Task::Outliers));
        let supervised = || message![linear_model(), ", and not to ", find_outliers()];
        let named = |name| Message::from(option(name));
        // Each option, whether it is given, whether it applies, and where it would.
        let scopes: [(Message, bool, bool, Message); _] = [
            (named("loss"), self.loss.is_some(), linear, linear_model().into()),
            (
                named("multiclass"),
                self.multiclass.is_some(),
                linear && task == Task::Classify,
                message![linear_model(), " with ", classify()],
            ),
            (
                named("l2"),
                !self.l2.is_empty(),
                linear && !outliers,
                message![supervised(), ", which has ", option("nu")],
            ),
            (setting("bias", false).into(), !self.bias, linear && !outliers, supervised()),
            (named("folds"), self.folds.is_some(), !outliers, "rows with labels".into()),
            (named("validate"), self.validate, !outliers, "rows with labels".into()),
            (named("select"), self.select.is_some(), !outliers, "rows with labels".into()),
            (
                setting("select", Select::Loss).into(),
                self.select == Some(Select::Loss),
                linear,
                linear_model().into(),
            ),
            (
                named("threshold"),
                self.threshold.is_some(),
                matches!(task, Task::Classify | Task::Multilabel),
                message!["two classes and to ", setting("task", Task::Multilabel)],
            ),
            (
                named("log_target"),
                self.log_target,
                task == Task::Regress,
                setting("task", Task::Regress).into(),
            ),
            (named("heavy_tails"), self.heavy_tails.is_some(), linear, linear_model().into()),
            (
                setting("scale", Scale::Numbers).into(),
                self.scale == Some(Scale::Numbers),
                linear && basis == BasisKind::None,
                message![linear_model(), " without a basis"],
            ),
            (
                named("scale"),
                self.scale.is_some(),
                knn || linear,
                message![linear_model(), " and ", knn_model()],
            ),
            (named("basis"), basis != BasisKind::None, linear, linear_model().into()),
            (
                named("basis_size"),
                self.basis_size.is_some(),
                basis != BasisKind::None,
                message![rbf(), " and ", setting("basis", BasisKind::Patches)],
            ),
            (
                named("augment"),
                self.augment.is_some(),
                basis == BasisKind::Patches && self.init.is_none() && !outliers && task != Task::Rank,
                message![
                    "a new ",
                    setting("basis", BasisKind::Patches),
                    ", under a task other than ranking or outliers"
                ],
            ),
            (named("init"), self.init.is_some(), linear, linear_model().into()),
            (
                named(if self.gamma.is_empty() { "basis_size" } else { "gamma" }),
                !self.gamma.is_empty() || self.basis_size.is_some(),
                self.init.is_none(),
                message!["a new basis, and ", option("init"), " keeps that of its model"],
            ),
            (named("gamma"), !self.gamma.is_empty(), basis == BasisKind::Rbf, rbf().into()),
            (
                message!["a list for ", option("gamma")],
                self.gamma.len() > 1,
                !outliers,
                "rows with labels to choose by".into(),
            ),
            (
                named("epsilon"),
                self.epsilon.is_some(),
                loss == Loss::EpsilonInsensitive,
                setting("loss", Loss::EpsilonInsensitive).into(),
            ),
            (named("nu"), self.nu.is_some(), outliers, find_outliers().into()),
            (named("neighbors"), !self.neighbors.is_empty(), knn, knn_model().into()),
            (named("metric"), !self.metric.is_empty(), knn, knn_model().into()),
            (
                named("max_terms"),
                self.max_terms.is_some(),
                self.model == ModelKind::RiskScore,
                setting("model", ModelKind::RiskScore).into(),
            ),
            (
                named("balanced"),
                self.balanced,
                task == Task::Classify,
                message![classify(), "; elsewhere, weight the rows"],
            ),
            (
                message!["a GPU or ", setting("backend", Backend::Tensor)],
                self.uses_tensors(),
                linear,
                linear_model().into(),
            ),
            (
                setting("backend", Backend::Simd).into(),
                self.backend == Some(Backend::Simd),
                self.device.is_cpu(),
                setting("device", Device::Cpu).into(),
            ),
        ];
        if let Some((given, .., scope)) = scopes.into_iter().find(|(_, given, applies, _)| *given && !applies)
        {
            refuse!(Options, [given, " applies only to ", scope]);
        }
        if !self.losses(task).contains(&loss) {
            let context =
                self.multiclass.map_or(setting("task", task), |choice| setting("multiclass", choice));
            let mut refusal =
                message![setting("loss", loss), " does not go with ", context, choices(self.losses(task))];
            if loss == Loss::EpsilonInsensitive {
                refusal = message![refusal, "; or add ", setting("task", Task::Regress)];
            }
            refuse!(Options, [refusal]);
        }
        if let Some(select) = self.select.filter(|select| !select.suits(task)) {
            let suitable: Vec<_> = Select::ALL.into_iter().filter(|select| select.suits(task)).collect();
            refuse!(
                Options,
                [setting("select", select), " does not go with ", setting("task", task), choices(&suitable)]
            );
        }

        let within = |range: std::ops::RangeInclusive<f64>, values: &[f64]| {
            values.iter().all(|value| range.contains(value))
        };
        let ranges = [
            ("l2", within(0.0..=1e30, &self.l2), "from 0 to 1e30"),
            ("gamma", within(1e-30..=1e30, &self.gamma), "above 0 and finite"),
            ("epsilon", within(0.0..=1e30, self.epsilon.as_slice()), "0 or more"),
            ("nu", within(1e-12..=1.0, self.nu.as_slice()), "above 0 and at most 1"),
            ("threshold", within(0.0..=1.0, &Threshold::fixed(self.threshold)), "a probability, from 0 to 1"),
            ("tolerance", self.tolerance > 0.0 && self.tolerance < 1.0, "above 0 and below 1"),
            ("folds", self.folds.is_none_or(|folds| (2..=100).contains(&folds)), "from 2 to 100"),
            ("neighbors", !self.neighbors.contains(&0), "1 or more"),
            ("basis_size", self.basis_size != Some(0), "1 or more"),
            (
                "augment",
                self.augment.is_none_or(|views| (1..=crate::basis::MOST_VIEWS).contains(&views)),
                "from 1 to 9",
            ),
            ("max_terms", self.max_terms != Some(0), "1 or more"),
            ("max_passes", self.max_passes > 0, "1 or more"),
        ];
        if let Some((name, _, range)) = ranges.iter().find(|(_, sound, _)| !sound) {
            refuse!(Options, [option(name), " must be {range}"]);
        }
        self.check_l1(task)
    }
}

fn choices(valid: &[impl std::fmt::Debug]) -> Message {
    let listed = valid.iter().enumerate();
    listed.fold("; choose from ".into(), |text, (place, choice)| {
        message![text, if place == 0 { "" } else { ", " }, Term::Value(format!("{choice:?}"))]
    })
}
