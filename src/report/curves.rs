//! How training went: the solver's progress, and the hyperparameters that were compared.

use super::html::{number, panels, preformatted, section, text};
use super::picture::{BLUE, INK, category};
use super::plot::{Axis, Plot, legend};
use crate::method::spelling;
use crate::{Candidate, Fit, Validation};

/// The most passes that are drawn, apart from the last.
const POINTS: usize = 500;

pub(super) fn convergence(fit: &Fit) -> String {
    let stride = fit.history.len().div_ceil(POINTS).max(1);
    let history = || fit.history.iter().step_by(stride).chain(fit.history.last());
    let objective: Vec<_> = history().map(|state| (state.pass as f64, state.objective)).collect();
    let gap: Vec<_> = history().map(|state| (state.pass as f64, state.gap.log10())).collect();
    let passes = || Axis::counts("passes over the rows", [0.0, fit.passes as f64]);
    let powers = gap.iter().flat_map(|point| [point.1.floor(), point.1.ceil()]);
    let axes = [
        Axis::linear("objective", objective.iter().map(|point| point.1)),
        Axis::whole("estimated relative gap", powers, |power| Some(format!("1e{}", power as i32))),
    ];
    let chart = |(axis, points): (Axis, &Vec<(f64, f64)>)| {
        let last = points.iter().rfind(|point| point.1.is_finite())?;
        let mut plot = Plot::new(passes(), axis);
        plot.line(points, BLUE);
        plot.dots(&[*last], 4.0, BLUE);
        Some(plot.svg())
    };
    let charts = axes.into_iter().zip([&objective, &gap]).filter_map(chart);
    section("Convergence", &format!("The final fit reached {}.", text(&fit.to_string())), &panels(charts))
}

/// A hyperparameter's name, and its value in a candidate.
type Setting = (&'static str, fn(&Candidate) -> Option<f64>);

const SETTINGS: [Setting; 3] =
    [("l2", |c| c.l2), ("neighbors", |c| c.neighbors.map(|count| count as f64)), ("gamma", |c| c.gamma)];

pub(super) fn validation(validation: &Validation) -> String {
    let Validation { metric, candidates, chosen, .. } = validation;
    let tried = |setting: &Setting| {
        let mut values: Vec<f64> = candidates.iter().filter_map(setting.1).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        values
    };
    // The first setting that varies runs along the axis, and the others tell the lines apart.
    let rank = |setting: &&Setting| std::cmp::Reverse(tried(setting).len().min(2));
    let along = SETTINGS.iter().min_by_key(rank).unwrap_or(&SETTINGS[0]);
    let values = tried(along);
    let place =
        |c: &Candidate| values.iter().position(|&value| Some(value) == along.1(c)).unwrap_or(0) as f64;
    let mut lines: Vec<(String, Vec<&Candidate>)> = Vec::new();
    for candidate in candidates {
        let gamma =
            candidate.gamma.filter(|_| along.0 != "gamma").map(|gamma| format!("gamma {}", number(gamma)));
        let label = gamma.or(candidate.metric.map(spelling)).unwrap_or_default();
        match lines.iter_mut().find(|line| line.0 == label) {
            Some(line) => line.1.push(candidate),
            None => lines.push((label, vec![candidate])),
        }
    }
    lines.iter_mut().for_each(|line| line.1.sort_by(|a, b| place(a).total_cmp(&place(b))));

    let chart = |title: &str, figure: fn(&Candidate) -> Option<f64>| {
        let point = |candidate: &Candidate| Some((place(candidate), figure(candidate)?));
        let winner = point(candidates.get(*chosen)?)?;
        let label = |place: f64| {
            values.get(place as usize).map(|&value| {
                if along.0 == "l2" && value > 0.0 { format!("{value:e}") } else { number(value) }
            })
        };
        let x = Axis::whole(along.0, candidates.iter().map(place), label);
        let mut plot = Plot::new(x, Axis::linear(title, candidates.iter().filter_map(figure)));
        plot.dots(&[winner], 7.5, INK);
        for (number, (_, line)) in lines.iter().enumerate() {
            let points: Vec<_> = line.iter().copied().filter_map(point).collect();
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
        body += &legend(lines.iter().enumerate().map(|(number, line)| (category(number), line.0.clone())));
    }
    body +=
        &format!("<details><summary>As a table</summary>{}</details>", preformatted(&validation.to_string()));
    section(
        "Validation",
        "Each setting's result on held-out training rows. The ringed one was chosen.",
        &body,
    )
}
