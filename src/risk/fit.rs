//! From rows to a score: bin the columns, search for conditions, and round to points.

use super::search::Search;
use super::{MAX_TERMS, RiskScore, bins, points};
use crate::error::refuse;
use crate::{Dataset, Result, Targets};

/// The most columns, and rows times columns, that can be searched.
const MOST_COLUMNS: usize = 1 << 16;
const MOST_CELLS: usize = 1 << 30;

/// Learns a score of at most `max_terms` conditions.
pub(crate) fn fit(data: &Dataset, max_terms: usize) -> Result<RiskScore> {
    if !(1..=MAX_TERMS).contains(&max_terms) {
        refuse!(Options, "a risk score cannot have {max_terms} terms; ask for 1 to {MAX_TERMS}");
    }
    let (names, labels) = match &data.targets {
        Targets::Classes { names, labels } if names.len() == 2 => (names, labels),
        _ => refuse!(
            Data,
            "a risk score needs labels of exactly two classes; merge classes, or use a linear model"
        ),
    };
    let (rows, columns) = (data.rows(), data.features.columns());
    if columns > MOST_COLUMNS || rows.saturating_mul(columns) > MOST_CELLS {
        refuse!(
            Data,
            "a risk score searches at most {MOST_COLUMNS} columns and {MOST_CELLS} cells, not {rows} rows \
             of {columns}; give fewer, or use a linear model"
        );
    }
    let weight = |row: usize| data.weight(row);
    let kept: Vec<usize> = (0..rows).filter(|&row| weight(row) > 0.0).collect();
    let kept_labels: Vec<u32> = kept.iter().map(|&row| labels[row]).collect();
    if let Some((absent, _)) = names.iter().zip(0..).find(|(_, class)| !kept_labels.contains(class)) {
        refuse!(Data, "no row of class {absent:?} has any weight; a risk score needs both classes");
    }

    // Weights count as rows, against the penalties. Small ones, such as shares, are raised to a mean of 1.
    let scale = (kept.len() as f64 / kept.iter().map(|&row| weight(row)).sum::<f64>()).max(1.0);
    let weights: Vec<f64> = kept.iter().map(|&row| scale * weight(row)).collect();
    let columns = bins::bin_columns(&data.features.select(&kept), &weights);
    let models = Search { columns: &columns, labels: &kept_labels, weights: &weights }.run(max_terms);
    let Some(mut score) = points::best_score(&models, &columns) else {
        refuse!(
            Data,
            "no column tells the two classes apart at all, so there is no risk score; add other columns"
        )
    };

    score.observed = vec![[0.0; 2]; score.most_points() + 1];
    for (row, total) in score.totals(&data.features).into_iter().enumerate() {
        score.observed[total][labels[row] as usize] += weight(row);
    }
    Ok(score)
}
