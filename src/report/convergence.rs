//! The solver's progress, pass by pass.

use super::axis::Axis;
use super::colour::BLUE;
use super::html::{self, panels};
use super::plot::Plot;
use crate::Fit;

/// The most passes that are drawn, apart from the last.
const POINTS: usize = 500;

pub(super) fn section(fit: &Fit) -> String {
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
    let verdict = match (fit.converged, fit.gap) {
        (true, Some(gap)) => format!("It is certified to be within {gap:.1e} of the optimum."),
        (_, Some(gap)) => format!("It is not certified: the duality gap is {gap:.1e}."),
        (_, None) => "It is not certified, since that needs a penalty above 0.".to_owned(),
    };
    let note = format!(
        "The final fit reached the objective {} in {} passes. {verdict}",
        fit.objective as f32, fit.passes
    );
    html::section("Convergence", &note, &panels(charts))
}
