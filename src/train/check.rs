//! Fills in the choices that follow from the task, and refuses those that make no sense together.

use super::TrainOptions;
use crate::data::method::spelling;
use crate::error::refuse;
use crate::{Backend, BasisKind, Loss, ModelKind, Multiclass, Result, Task};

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
                "--model {} only classifies; for --task {}, use --model linear",
                spelling(self.model),
                spelling(task)
            );
        }
        let (knn, outliers) = (self.model == ModelKind::Knn, task == Task::Outliers);
        let linear_only = "--model linear";
        // Each option, whether it is given, whether it applies, and where it would.
        let scopes = [
            ("--loss", self.loss.is_some(), linear, linear_only),
            (
                "--multiclass",
                self.multiclass.is_some(),
                linear && task == Task::Classify,
                "--model linear with --task classify",
            ),
            (
                "--l2",
                !self.l2.is_empty(),
                linear && !outliers,
                "--model linear, and not to --task outliers, which has --nu",
            ),
            ("--no-bias", !self.bias, linear && !outliers, "--model linear, and not to --task outliers"),
            (
                "--folds",
                self.folds.is_some(),
                knn || (linear && !outliers),
                "linear models and knn, on rows with labels",
            ),
            ("--scale", self.scale.is_some(), knn || linear, "--model linear and --model knn"),
            ("--basis", basis != BasisKind::None, linear, linear_only),
            (
                "--basis-size",
                self.basis_size.is_some(),
                basis != BasisKind::None,
                "--basis rbf and --basis patches",
            ),
            ("--gamma", !self.gamma.is_empty(), basis == BasisKind::Rbf, "--basis rbf"),
            ("a list for --gamma", self.gamma.len() > 1, !outliers, "rows with labels to choose by"),
            (
                "--epsilon",
                self.epsilon.is_some(),
                loss == Loss::EpsilonInsensitive,
                "--loss epsilon-insensitive",
            ),
            ("--nu", self.nu.is_some(), outliers, "--task outliers"),
            ("--neighbors", !self.neighbors.is_empty(), knn, "--model knn"),
            ("--metric", !self.metric.is_empty(), knn, "--model knn"),
            (
                "--max-terms",
                self.max_terms.is_some(),
                self.model == ModelKind::RiskScore,
                "--model risk-score",
            ),
            (
                "--class-weight",
                self.balanced,
                task == Task::Classify,
                "--task classify; elsewhere, weight the rows",
            ),
            ("a GPU or --backend tensor", self.uses_tensors(), linear, linear_only),
            ("--backend simd", self.backend == Some(Backend::Simd), self.device.is_cpu(), "--device cpu"),
        ];
        if let Some((option, .., scope)) = scopes.iter().find(|(_, given, applies, _)| *given && !applies) {
            refuse!(Options, "{option} applies only to {scope}");
        }
        if !self.losses(task).contains(&loss) {
            let choices: Vec<String> = self.losses(task).iter().map(spelling).collect();
            let setting = self.multiclass.map_or(format!("--task {}", spelling(task)), |choice| {
                format!("--multiclass {}", spelling(choice))
            });
            let hint = if loss == Loss::EpsilonInsensitive { "; or add --task regress" } else { "" };
            refuse!(
                Options,
                "--loss {} does not go with {setting}; choose from {}{hint}",
                spelling(loss),
                choices.join(", ")
            );
        }

        let within = |range: std::ops::RangeInclusive<f64>, values: &[f64]| {
            values.iter().all(|value| range.contains(value))
        };
        let ranges = [
            ("--l2", within(0.0..=1e30, &self.l2), "from 0 to 1e30"),
            ("--gamma", within(1e-30..=1e30, &self.gamma), "above 0 and finite"),
            ("--epsilon", within(0.0..=1e30, self.epsilon.as_slice()), "0 or more"),
            ("--nu", within(1e-12..=1.0, self.nu.as_slice()), "above 0 and at most 1"),
            ("--tol", self.tolerance > 0.0 && self.tolerance < 1.0, "above 0 and below 1"),
            ("--folds", self.folds.is_none_or(|folds| (2..=100).contains(&folds)), "from 2 to 100"),
            ("--neighbors", !self.neighbors.contains(&0), "1 or more"),
            ("--basis-size", self.basis_size != Some(0), "1 or more"),
            ("--max-terms", self.max_terms != Some(0), "1 or more"),
            ("--max-passes", self.max_passes > 0, "1 or more"),
        ];
        if let Some((option, _, range)) = ranges.iter().find(|(_, sound, _)| !sound) {
            refuse!(Options, "{option} must be {range}");
        }
        Ok(())
    }
}
