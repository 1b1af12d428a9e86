//! A model in words.

use std::fmt;

use super::{Linear, Model, Predictor, Weight};
use crate::data::method::spelling;
use crate::metrics::figure;
use crate::system::text_table::text_table;
use crate::{Inputs, Multiclass, Schema, Task};

/// The most names to list.
const LISTED: usize = 20;
/// The most outputs and features whose weights are shown as a table.
const TABLE_OUTPUTS: usize = 10;
const TABLE_FEATURES: usize = 40;

fn line(f: &mut fmt::Formatter, key: &str, value: impl fmt::Display) -> fmt::Result {
    writeln!(f, "{key:<12}{}", value.to_string().replace(char::is_control, " "))
}

fn listed(items: &[impl ToString]) -> String {
    let more = if items.len() > LISTED { format!(", ... ({} in all)", items.len()) } else { String::new() };
    items.iter().take(LISTED).map(ToString::to_string).collect::<Vec<_>>().join(", ") + &more
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Inputs { task, names, features, schema } = &self.inputs;
        line(f, "task", spelling(task))?;
        if !names.is_empty() {
            let key = if *task == Task::Regress { "targets" } else { "classes" };
            line(f, key, listed(names))?;
        }
        let origin = match schema {
            Schema::Array => String::new(),
            Schema::Image(shape) => {
                format!(" (pixel / 255 of {} × {} × {})", shape.channels, shape.height, shape.width)
            }
            Schema::Embedding(_) => " (a picture's embedding)".to_owned(),
            Schema::Table(table) => format!(" (from {} table columns)", table.columns.len()),
            Schema::Sparse { first_index } => format!(" (sparse, from index {first_index})"),
        };
        line(f, "features", format!("{features}{origin}"))?;
        for (name, vocabulary, _) in schema.vocabularies() {
            let (terms, texts) = (vocabulary.size(), vocabulary.texts());
            line(
                f,
                "text",
                format!("column {name:?} gives the TF-IDF of {terms} terms, learnt from {texts} texts"),
            )?;
        }
        if let Some(encoder) = schema.encoder() {
            let revision = encoder.revision.iter().map(|commit| format!(", revision {commit:.12}"));
            let (revision, checksum) = (revision.collect::<String>(), &encoder.checksum);
            line(f, "encoder", format!("{encoder}{revision}, checksum {checksum:.12}"))?;
        }
        if !self.thresholds.is_empty() {
            let answer =
                if *task == Task::Multilabel { "a label".to_owned() } else { format!("`{}`", names[1]) };
            line(
                f,
                "threshold",
                format!("{answer} is given from a probability of {}", listed(&self.thresholds)),
            )?;
        }
        match &self.predictor {
            Predictor::Linear(linear) => self.describe_linear(linear, f),
            Predictor::RiskScore(score) => {
                line(f, "model", "risk-score: `weight` applies to the 0/1 answers to these conditions")?;
                write!(f, "\n{}", score.card(&self.inputs))
            }
            Predictor::Knn(voters) => {
                let settings = voters.settings;
                let scaled = if voters.scaling.is_some() { ", standardised" } else { "" };
                let vote = format!("knn: the {} nearest of {} rows", settings.neighbors, voters.rows.rows());
                line(f, "model", format!("{vote}, by {}{scaled}", spelling(settings.metric)))
            }
        }
    }
}

impl Model {
    /// What each output's score stands for: a class, a target, `b vs a`, and so on.
    pub fn output_names(&self) -> Vec<String> {
        let names = &self.inputs.names;
        let linear = match &self.predictor {
            Predictor::Linear(linear) => linear,
            Predictor::Knn(_) => return names.clone(),
            Predictor::RiskScore(_) => return vec!["log-odds".to_owned()],
        };
        let pairs = (0..names.len())
            .flat_map(|a| (a + 1..names.len()).map(move |b| format!("{} vs {}", names[b], names[a])));
        match linear.settings.coding.as_ref().map(|coding| coding.multiclass) {
            Some(Multiclass::Ecoc) => {
                (0..linear.head.outputs()).map(|output| format!("code {output}")).collect()
            }
            Some(Multiclass::AllPairs) => pairs.collect(),
            Some(Multiclass::OneVsAll) if names.len() == 2 => pairs.collect(),
            None if matches!(self.inputs.task, Task::Rank | Task::Outliers) => vec!["score".to_owned()],
            _ => names.clone(),
        }
    }

    fn describe_linear(&self, linear: &Linear, f: &mut fmt::Formatter) -> fmt::Result {
        let (settings, outputs) = (&linear.settings, linear.head.outputs());
        let (coding, columns) = (settings.coding.as_ref(), linear.head.columns());
        line(f, "model", format!("linear: weight [{outputs}, {columns}], bias [{outputs}]"))?;
        let multiclass = coding.map_or(String::new(), |coding| format!(", {}", spelling(coding.multiclass)));
        line(f, "loss", spelling(settings.loss) + &multiclass)?;
        let penalties =
            if settings.l2_per_target.is_empty() { &[settings.l2][..] } else { &settings.l2_per_target };
        line(f, "l2", listed(&penalties.iter().map(|&l2| l2 as f32).collect::<Vec<_>>()))?;
        let numbers = [
            ("l1", settings.l1),
            ("epsilon", settings.epsilon),
            ("nu", settings.nu),
            ("calibration", settings.calibration),
        ];
        for (key, value) in numbers {
            if let Some(value) = value {
                line(f, key, value as f32)?;
            }
        }
        if !settings.tails.is_empty() {
            let names: Vec<_> =
                settings.tails.0.iter().map(|tail| self.inputs.schema.feature_name(tail.feature)).collect();
            line(
                f,
                "first step",
                format!("treat heavy tails, as the metadata's `tails` says, in {}", listed(&names)),
            )?;
        }
        if let Some(basis) = &linear.basis {
            line(f, "first step", basis.describe())?;
        }
        if linear.head.offset.is_some() {
            line(f, "first step", "subtract the f64 tensor `offset`, for columns too far from zero for f32")?;
        }
        if linear.target_offset.is_some() {
            line(
                f,
                "last step",
                "add the f64 tensor `target_offset`, for targets too far from zero for f32",
            )?;
        }
        if settings.log_target {
            line(f, "last step", "take the exponential, since the target's logarithm was fitted")?;
        }
        if linear.basis.is_none() && linear.is_head_plain() {
            let loading =
                format!("candle_nn::linear({columns}, {outputs}, vb) gives these scores on the features");
            line(f, "loading", loading)?;
        }
        let small = outputs <= TABLE_OUTPUTS && columns <= TABLE_FEATURES;
        if small
            && matches!(self.inputs.schema, Schema::Table(_))
            && let Ok(weights) = self.weights()
        {
            write!(f, "\n{}", weight_table(&weights, columns + 1))?;
        }
        Ok(())
    }
}

/// A line for each of an output's `count` weights, with a column for each output.
fn weight_table(weights: &[Weight], count: usize) -> String {
    let has_odds = weights.len() == count && weights[0].odds_ratio.is_some();
    let mut rows = vec![vec!["weight".to_owned()]];
    rows[0].extend(weights.iter().step_by(count).map(|weight| weight.output.clone()));
    rows[0].extend(has_odds.then(|| "odds ratio".to_owned()));
    for (feature, first) in weights[..count].iter().enumerate() {
        let mut row = vec![first.feature.clone()];
        row.extend(weights[feature..].iter().step_by(count).map(|weight| format!("{:.4e}", weight.weight)));
        row.extend(first.odds_ratio.filter(|_| has_odds).map(figure));
        rows.push(row);
    }
    text_table(&rows)
}
