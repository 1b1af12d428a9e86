//! Rows that are trained on as several views each. A row's views are consecutive, and count as one row wherever rows
//! are held out or scored.

/// The places of all views of some `rows`.
pub(super) fn places(rows: &[usize], views: usize) -> Vec<usize> {
    rows.iter().flat_map(|row| row * views..(row + 1) * views).collect()
}

/// The row of each view, for so many `rows`.
pub(super) fn owners(rows: usize, views: usize) -> Vec<usize> {
    (0..rows * views).map(|place| place / views).collect()
}

/// Each row's mean scores, from `scores` [rows, views, outputs]. By linearity they are those of its mean features.
pub(super) fn mean_scores(scores: Vec<f32>, views: usize, outputs: usize) -> Vec<f32> {
    if views == 1 {
        return scores;
    }
    let mean = |row: &[f32], output: usize| row[output..].iter().step_by(outputs).sum::<f32>() / views as f32;
    scores
        .chunks_exact(views * outputs)
        .flat_map(|row| (0..outputs).map(move |output| mean(row, output)))
        .collect()
}
