//! A risk score's card, beside its risk at each total.

use super::axis::Axis;
use super::colour::BLUE;
use super::html::{self, panels, preformatted};
use super::plot::Plot;
use crate::Model;

pub(super) fn section(model: &Model) -> Option<String> {
    let score = model.risk_score()?;
    let most = score.most_points();
    let risks: Vec<_> = (0..=most).map(|total| (total as f64, 100.0 * score.risk(total))).collect();
    let mut plot =
        Plot::new(Axis::counts("total points", [0.0, most as f64]), Axis::linear("risk (%)", [0.0, 100.0]));
    plot.line(&risks, BLUE);
    plot.dots(&risks, 3.5, BLUE);
    let body = panels([preformatted(&score.card(&model.inputs)), plot.svg()]);
    Some(html::section("Score card", "The whole model, to apply by hand.", &body))
}
