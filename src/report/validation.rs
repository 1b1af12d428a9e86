//! What validation says of new rows, and the hyperparameters that it compared.

use super::axis::Axis;
use super::colour::{INK, category};
use super::html::{self, number, panels, preformatted, table, text};
use super::plot::{Plot, legend};
use crate::{Candidate, Validation};

/// A hyperparameter that can run along an axis.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    L1,
    L2,
    Neighbors,
    Gamma,
}

impl Setting {
    /// The first that varies among the candidates, or else the first that they have.
    fn to_draw(candidates: &[Candidate]) -> Self {
        let all = [Self::L1, Self::L2, Self::Neighbors, Self::Gamma];
        let with = |least: usize| all.into_iter().find(|setting| setting.tried(candidates).len() >= least);
        with(2).or_else(|| with(1)).unwrap_or(Self::L2)
    }

    fn name(self) -> &'static str {
        match self {
            Self::L1 => "l1",
            Self::L2 => "l2",
            Self::Neighbors => "neighbors",
            Self::Gamma => "gamma",
        }
    }

    fn of(self, candidate: &Candidate) -> Option<f64> {
        match self {
            Self::L1 => candidate.l1,
            Self::L2 => candidate.l2,
            Self::Neighbors => candidate.neighbors.map(|count| count as f64),
            Self::Gamma => candidate.gamma,
        }
    }

    /// Its distinct values, rising.
    fn tried(self, candidates: &[Candidate]) -> Vec<f64> {
        let mut values: Vec<f64> = candidates.iter().filter_map(|candidate| self.of(candidate)).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        values
    }

    fn label(self, value: f64) -> String {
        if matches!(self, Self::L1 | Self::L2) && value > 0.0 { format!("{value:e}") } else { number(value) }
    }
}

/// Candidates that differ only in the setting along the axis.
struct Line<'a> {
    label: String,
    candidates: Vec<&'a Candidate>,
}

fn lines(candidates: &[Candidate], along: Setting) -> Vec<Line<'_>> {
    let mut lines: Vec<Line> = Vec::new();
    for candidate in candidates {
        let mut label =
            Candidate { gamma: candidate.gamma.filter(|_| along != Setting::Gamma), ..*candidate }.variant();
        if let Some(l2) = candidate.l2.filter(|_| along == Setting::L1) {
            label += &format!("l2 {l2:e}");
        }
        match lines.iter_mut().find(|line| line.label == label) {
            Some(line) => line.candidates.push(candidate),
            None => lines.push(Line { label, candidates: vec![candidate] }),
        }
    }
    let value = |candidate: &Candidate| along.of(candidate).unwrap_or_default();
    lines.iter_mut().for_each(|line| line.candidates.sort_by(|a, b| value(a).total_cmp(&value(b))));
    lines
}

/// The out-of-fold figures, beside their spread and those of a constant answer.
pub(super) fn results(validation: &Validation) -> String {
    let parts = if validation.folds > 1 { "the folds" } else { "five parts of those rows" };
    let mut note = format!(
        "Every row was predicted by a model that was not trained on it. The spread is the standard deviation over {parts}."
    );
    if let Some(doubt) = validation.doubt() {
        note += &format!(" <b class=\"wrong\">Take care: {}.</b>", text(&doubt.replace('_', " ")));
    }
    let title = if validation.metrics.is_weighted() { "weighted" } else { "" };
    let rows = validation
        .result_cells()
        .map(|(key, cells)| [key.replace('_', " ")].into_iter().chain(cells).collect());
    html::section("Against a constant answer", &note, &table(&[title, "model", "spread", "constant"], rows))
}

pub(super) fn section(validation: &Validation) -> Option<String> {
    let Validation { metric, candidates, chosen, .. } = validation;
    if candidates.len() < 2 {
        return None;
    }
    let along = Setting::to_draw(candidates);
    let (values, lines) = (along.tried(candidates), lines(candidates, along));
    let place =
        |c: &Candidate| values.iter().position(|&value| Some(value) == along.of(c)).unwrap_or(0) as f64;
    let chart = |title: &str, figure: fn(&Candidate) -> Option<f64>| {
        let point = |candidate: &Candidate| Some((place(candidate), figure(candidate)?));
        let winner = point(candidates.get(*chosen)?)?;
        let label = |place: f64| values.get(place as usize).map(|&value| along.label(value));
        let x = Axis::whole(along.name(), candidates.iter().map(place), label);
        let mut plot = Plot::new(x, Axis::linear(title, candidates.iter().filter_map(figure)));
        plot.dots(&[winner], 7.5, INK);
        for (number, line) in lines.iter().enumerate() {
            let points: Vec<_> = line.candidates.iter().copied().filter_map(point).collect();
            plot.line(&points, category(number));
            plot.dots(&points, 3.5, category(number));
        }
        Some(plot.svg())
    };
    let charts = [
        chart(&format!("validation {}", metric.replace('_', " ")), |c| Some(c.score)),
        chart("validation loss", |c| c.loss),
    ];
    let mut body = panels(charts.into_iter().flatten());
    if lines.len() > 1 {
        body +=
            &legend(lines.iter().enumerate().map(|(number, line)| (category(number), line.label.clone())));
    }
    body +=
        &format!("<details><summary>As a table</summary>{}</details>", preformatted(&validation.to_string()));
    let by = validation.selected_by.replace('_', " ");
    let note =
        format!("Each setting's result on held-out training rows. The ringed one was chosen, by its {by}.");
    Some(html::section("Validation", &note, &body))
}
