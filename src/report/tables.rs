//! The metrics and the model's description.

use super::colour::{BLUE, RED, WHITE, blend, css};
use super::html::{name, number, preformatted, section, table};
use crate::Model;
use crate::metrics::{ClassMetrics, Classification, LISTED, Metrics, OutputMetrics, listed};
use crate::system::text_table::count;

/// Names above a confusion matrix stand upright if one is longer than this, or than its share of a line.
const LEVEL_NAME: usize = 16;
const LINE: usize = 100;
/// A confusion matrix of more classes gets smaller cells.
const ROOMY_CLASSES: usize = 14;
/// A cell's colour is this power of its share, so that small shares still show.
const SHADING: f64 = 0.7;
/// A cell of deeper colour gets light text.
const DARK: f64 = 0.7;

pub(super) fn summary(metrics: &Metrics) -> String {
    let figure = |(label, value): (&str, String)| format!("<div><dt>{label}</dt><dd>{value}</dd></div>");
    format!("<dl class=\"figures\">{}</dl>\n", metrics.summary().into_iter().map(figure).collect::<String>())
}

pub(super) fn description(model: &Model) -> String {
    // What follows the first blank line has a section of its own.
    let words = model.to_string();
    section(
        "Model",
        "As <code>inspect</code> describes it.",
        &format!(
            "<div class=\"wrapped\">{}</div>",
            preformatted(words.split("\n\n").next().unwrap_or_default())
        ),
    )
}

pub(super) fn confusion(metrics: &Metrics) -> Option<String> {
    let Metrics::Classify(metrics) = metrics else { return None };
    let Some(matrix) = metrics.confusion.as_ref().filter(|matrix| matrix.len() <= LISTED) else {
        return commonest_mistakes(metrics);
    };
    let classes = &metrics.per_class.classes;
    let upright =
        classes.iter().any(|class| class.name.chars().count() > (LINE / classes.len()).min(LEVEL_NAME));
    let style = if upright { " class=\"upright\"" } else { "" };
    let header: String =
        classes.iter().map(|class| format!("<th><span{style}>{}</span></th>", name(&class.name))).collect();
    let mut rows = String::new();
    for (actual, (class, row)) in classes.iter().zip(matrix).enumerate() {
        let cell = |(predicted, &weight): (usize, &f64)| {
            let depth = if weight > 0.0 { (weight / class.support).powf(SHADING) } else { 0.0 };
            let colour = css(blend(WHITE, if predicted == actual { BLUE } else { RED }, depth));
            let dark = if depth > DARK { " class=\"dark\"" } else { "" };
            format!("<td{dark} style=\"background:{colour}\">{}</td>", count(weight))
        };
        let cells: String = row.iter().enumerate().map(cell).collect();
        rows += &format!("<tr><th>{}</th>{cells}</tr>\n", name(&class.name));
    }
    let size = if classes.len() > ROOMY_CLASSES { " large" } else { "" };
    let body = format!(
        "<div class=\"scroll\"><table class=\"confusion{size}\"><thead><tr><th></th>{header}</tr></thead>\n{rows}</table></div>"
    );
    let note =
        "Each row is a true class, and each column the model's answer. Colour shows the share of the row.";
    Some(section("Confusion matrix", note, &body))
}

fn commonest_mistakes(metrics: &Classification) -> Option<String> {
    let rows = metrics.mistakes.iter().map(|m| vec![name(&m.actual), name(&m.predicted), count(m.rows)]);
    let note =
        format!("A confusion matrix of {} classes is too large to draw.", metrics.per_class.classes.len());
    (rows.len() > 0)
        .then(|| section("Commonest confusions", &note, &table(&["class", "taken for", "rows"], rows)))
}

/// The figures of each class, label or regression output.
pub(super) fn breakdown(metrics: &Metrics) -> Option<String> {
    match metrics {
        Metrics::Classify(m) => Some(classes("Classes", "class", &m.per_class.classes)),
        Metrics::Multilabel(m) => Some(classes("Labels", "label", &m.per_class.classes)),
        Metrics::Regress(m) if m.outputs.len() > 1 => Some(outputs(&m.outputs)),
        _ => None,
    }
}

fn classes(heading: &str, kind: &str, classes: &[ClassMetrics]) -> String {
    let rows = listed(classes, |class| class.f1).into_iter().map(|c| {
        vec![name(&c.name), count(c.support), meter(c.precision), meter(c.recall), meter(c.f1), meter(c.auc)]
    });
    let header = [kind, "rows", "precision", "recall", "F1", "AUC"];
    section(heading, &listing_note(classes.len()), &table(&header, rows))
}

fn outputs(outputs: &[OutputMetrics]) -> String {
    let row = |o: &OutputMetrics| vec![name(&o.name), number(o.rmse), number(o.mae), meter(o.r2)];
    let rows = listed(outputs, |output| output.r2).into_iter().map(row);
    section("Outputs", &listing_note(outputs.len()), &table(&["output", "RMSE", "MAE", "R²"], rows))
}

fn listing_note(all: usize) -> String {
    if all > LISTED {
        format!("The worst {LISTED} of {all}. The metrics in JSON have them all.")
    } else {
        "Longer bars are better.".to_owned()
    }
}

fn meter(share: Option<f64>) -> String {
    let drawn = |share: f64| {
        format!(
            "{share:.3}<span class=\"meter\"><i style=\"width:{:.0}%\"></i></span>",
            100.0 * share.max(0.0)
        )
    };
    share.map_or("–".to_owned(), drawn)
}
