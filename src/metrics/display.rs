//! Metrics as tables for a terminal.

use std::fmt;

use super::{ClassMetrics, Classification, Metrics, OutputMetrics};
use crate::system::text_table::{count, text_table};

/// The widest confusion matrix that is shown, in characters.
const WIDTH: usize = 100;
/// The lengths that names above its columns are cut to, in turn, until it fits.
const HEADER_LETTERS: [usize; 3] = [WIDTH, 8, 5];
/// The most classes or outputs that are listed. Of more, the worst are.
pub(crate) const LISTED: usize = 30;

impl Metrics {
    /// The overall figures that are defined, with names for people, rounded for reading.
    pub(crate) fn summary(&self) -> Vec<(&'static str, String)> {
        let percent = |share: Option<f64>| share.map(|share| format!("{:.2}%", 100.0 * share));
        let plain = |value: Option<f64>| value.map(figure);
        let rows = |rows: usize| ("rows", Some(rows.to_string()));
        let mut lines = match self {
            Self::Classify(m) => vec![
                rows(m.rows),
                ("accuracy", percent(Some(m.accuracy))),
                ("balanced accuracy", percent(Some(m.balanced_accuracy))),
                ("top-2 accuracy", percent(m.top_2_accuracy)),
                ("top-3 accuracy", percent(m.top_3_accuracy)),
                ("top-5 accuracy", percent(m.top_5_accuracy)),
                ("log-loss", plain(m.log_loss)),
                ("AUC", plain(m.per_class.auc)),
                ("average precision", plain(m.average_precision)),
                ("macro F1", plain(m.per_class.macro_f1)),
                ("mean confidence", percent(m.mean_confidence)),
                ("calibration error", plain(m.calibration_error)),
            ],
            Self::Multilabel(m) => vec![
                rows(m.rows),
                ("micro F1", plain(m.per_class.micro_f1)),
                ("macro F1", plain(m.per_class.macro_f1)),
                ("F1 per row", plain(Some(m.row_f1))),
                ("accuracy (whole set)", percent(Some(m.accuracy))),
                ("Hamming loss", plain(Some(m.hamming_loss))),
                ("log-loss", plain(m.log_loss)),
                ("AUC", plain(m.per_class.auc)),
                ("micro average precision", plain(m.micro_average_precision)),
                ("macro average precision", plain(m.average_precision)),
            ],
            Self::Regress(m) => {
                vec![
                    rows(m.rows),
                    ("RMSE", plain(Some(m.rmse))),
                    ("MAE", plain(Some(m.mae))),
                    ("RMSE of the log", plain(m.log_rmse)),
                    ("R²", plain(m.r2)),
                ]
            }
            Self::Prefer(m) => vec![
                rows(m.rows),
                ("pairwise accuracy", percent(m.pairwise_accuracy)),
                ("accuracy (plain labels)", percent(m.accuracy)),
            ],
            Self::Rank(m) => vec![
                rows(m.rows),
                ("pairs", Some(count(m.pairs))),
                ("pairwise accuracy", percent(m.pairwise_accuracy)),
                ("NDCG", plain(m.ndcg)),
                ("NDCG@10", plain(m.ndcg_at_10)),
            ],
            Self::Outliers(m) => vec![
                rows(m.rows),
                ("outliers", Some(m.outliers.to_string())),
                ("share flagged", percent(Some(m.outlier_share))),
            ],
        };
        lines.insert(1, ("figures", self.is_weighted().then(|| "weighted".to_owned())));
        lines.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary: Vec<_> =
            self.summary().into_iter().map(|(name, value)| vec![name.into(), value]).collect();
        let mut parts = vec![text_table(&summary)];
        match self {
            Self::Classify(m) => {
                parts.push(classes("class", &m.per_class.classes));
                parts.extend(confusion(m).or_else(|| mistakes(m)));
            }
            Self::Multilabel(m) => parts.push(classes("label", &m.per_class.classes)),
            Self::Regress(m) if m.outputs.len() > 1 => parts.push(outputs(&m.outputs)),
            _ => {}
        }
        f.write_str(parts.join("\n").trim_end())
    }
}

pub(crate) fn figure(value: f64) -> String {
    match value.abs() {
        0.0 | 1e-3..1e3 => format!("{value:.4}"),
        1e3..1e9 => format!("{value:.1}"),
        _ => format!("{value:.3e}"),
    }
}

fn cell(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), figure)
}

/// Every item in order or, of more than [`LISTED`], those of least `merit`.
pub(crate) fn listed<T>(items: &[T], merit: fn(&T) -> Option<f64>) -> Vec<&T> {
    let mut shown: Vec<&T> = items.iter().collect();
    if items.len() > LISTED {
        let merit = |item| merit(item).unwrap_or(f64::INFINITY);
        shown.sort_by(|a, b| merit(a).total_cmp(&merit(b)));
        shown.truncate(LISTED);
    }
    shown
}

/// One line for each [`listed`] item.
fn listing<T, const N: usize>(
    header: [&str; N],
    items: &[T],
    merit: fn(&T) -> Option<f64>,
    cells: fn(&T) -> [String; N],
) -> String {
    let lines = std::iter::once(header.map(str::to_owned)).chain(listed(items, merit).into_iter().map(cells));
    let mut text = text_table(&lines.map(Vec::from).collect::<Vec<_>>());
    if items.len() > LISTED {
        text += &format!("(the worst {LISTED} of {}; the JSON output has them all)\n", items.len());
    }
    text
}

fn classes(kind: &str, classes: &[ClassMetrics]) -> String {
    listing(
        [kind, "rows", "precision", "recall", "F1", "AUC"],
        classes,
        |class| class.f1,
        |c| [c.name.clone(), count(c.support), cell(c.precision), cell(c.recall), cell(c.f1), cell(c.auc)],
    )
}

fn outputs(outputs: &[OutputMetrics]) -> String {
    listing(
        ["output", "RMSE", "MAE", "R²"],
        outputs,
        |output| output.r2,
        |output| [output.name.clone(), figure(output.rmse), figure(output.mae), cell(output.r2)],
    )
}

/// The matrix, if it fits: with whole names above the columns, or else with their first letters.
fn confusion(metrics: &Classification) -> Option<String> {
    let matrix = metrics.confusion.as_ref().filter(|matrix| matrix.len() <= LISTED)?;
    let names = || metrics.per_class.classes.iter().map(|class| &class.name);
    let drawn = |letters: usize| {
        let header = names().map(|name| name.chars().take(letters).collect());
        let mut lines = vec![std::iter::once("actual \\ predicted".to_owned()).chain(header).collect()];
        for (name, row) in names().zip(matrix) {
            lines.push(std::iter::once(name.clone()).chain(row.iter().copied().map(count)).collect());
        }
        text_table(&lines)
    };
    HEADER_LETTERS.into_iter().map(drawn).find(|text| text.lines().all(|line| line.chars().count() <= WIDTH))
}

fn mistakes(metrics: &Classification) -> Option<String> {
    let mut lines = vec![["commonest mistakes", "taken for", "rows"].map(str::to_owned).into()];
    lines.extend(metrics.mistakes.iter().map(|m| vec![m.actual.clone(), m.predicted.clone(), count(m.rows)]));
    (lines.len() > 1).then(|| text_table(&lines))
}
