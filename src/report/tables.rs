//! The metrics and the model's description.

use super::html::{name, number, preformatted, section, table};
use super::picture::{BLUE, RED, WHITE, blend, css};
use crate::Model;
use crate::metrics::{ClassMetrics, Classification, Metrics, OutputMetrics};
use crate::text_table::count;

/// The most classes or outputs that are listed, or drawn as a matrix.
const LISTED: usize = 30;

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
        &preformatted(words.split("\n\n").next().unwrap_or_default()),
    )
}

pub(super) fn confusion(metrics: &Metrics) -> Option<String> {
    let Metrics::Classify(metrics) = metrics else { return None };
    let Some(matrix) = metrics.confusion.as_ref().filter(|matrix| matrix.len() <= LISTED) else {
        return commonest_mistakes(metrics);
    };
    let classes = &metrics.per_class.classes;
    let upright = classes.iter().any(|class| class.name.chars().count() > (100 / classes.len()).min(16));
    let style = if upright { " class=\"upright\"" } else { "" };
    let header: String =
        classes.iter().map(|class| format!("<th><span{style}>{}</span></th>", name(&class.name))).collect();
    let mut rows = String::new();
    for (actual, (class, row)) in classes.iter().zip(matrix).enumerate() {
        let cell = |(predicted, &weight): (usize, &f64)| {
            let depth = if weight > 0.0 { (weight / class.support).powf(0.7) } else { 0.0 };
            let colour = css(blend(WHITE, if predicted == actual { BLUE } else { RED }, depth));
            let dark = if depth > 0.7 { " class=\"dark\"" } else { "" };
            format!("<td{dark} style=\"background:{colour}\">{}</td>", count(weight))
        };
        let cells: String = row.iter().enumerate().map(cell).collect();
        rows += &format!("<tr><th>{}</th>{cells}</tr>\n", name(&class.name));
    }
    let size = if classes.len() > 14 { " large" } else { "" };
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
    let classes = |heading, kind, classes: &[ClassMetrics]| {
        let row = |c: &ClassMetrics| {
            (
                c.f1,
                vec![
                    name(&c.name),
                    count(c.support),
                    meter(c.precision),
                    meter(c.recall),
                    meter(c.f1),
                    meter(c.auc),
                ],
            )
        };
        listing(
            heading,
            &[kind, "rows", "precision", "recall", "F1", "AUC"],
            classes.iter().map(row).collect(),
        )
    };
    match metrics {
        Metrics::Classify(m) => Some(classes("Classes", "class", &m.per_class.classes)),
        Metrics::Multilabel(m) => Some(classes("Labels", "label", &m.per_class.classes)),
        Metrics::Regress(m) if m.outputs.len() > 1 => {
            let row =
                |o: &OutputMetrics| (o.r2, vec![name(&o.name), number(o.rmse), number(o.mae), meter(o.r2)]);
            Some(listing("Outputs", &["output", "RMSE", "MAE", "R²"], m.outputs.iter().map(row).collect()))
        }
        _ => None,
    }
}

/// Every row or, of too many, those of least merit.
fn listing(heading: &str, header: &[&str], mut rows: Vec<(Option<f64>, Vec<String>)>) -> String {
    let mut note = "Longer bars are better.".to_owned();
    if rows.len() > LISTED {
        rows.sort_by(|a, b| a.0.unwrap_or(f64::INFINITY).total_cmp(&b.0.unwrap_or(f64::INFINITY)));
        note = format!("The worst {LISTED} of {}. <code>eval --json</code> has them all.", rows.len());
    }
    section(heading, &note, &table(header, rows.into_iter().take(LISTED).map(|row| row.1)))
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
