//! How much of the performance rests on each whole column: the loss of it when the column's cells are shuffled
//! among the rows (permutation importance; Breiman, 2001).

use std::ops::Range;

use rand::seq::SliceRandom;

use super::Report;
use super::html::{self, bars};
use crate::metrics::is_lower_better;
use crate::model::Predictor;
use crate::system::random::{sample, seeded};
use crate::{Dataset, Matrix, Model, Result, Schema, Task};

/// The most columns that are measured, and that are shown.
const MOST_COLUMNS: usize = 1000;
const SHOWN: usize = 20;
/// Rows are sampled so that about this many multiply-adds are spent in all, within these limits.
const WORK: f64 = 1e9;
const ROWS: [usize; 2] = [200, 10_000];
/// Few rows are shuffled again, up to this many times, until so many have been seen.
const MOST_SHUFFLES: usize = 5;
const ENOUGH_ROWS: usize = 5000;

pub(super) fn section(report: &Report) -> Result<Option<String>> {
    let (inputs, schema) = (report.model.inputs(), &report.model.inputs.schema);
    let columns: Vec<(String, Range<usize>)> = match schema {
        Schema::Table(_) => {
            schema.columns().map(|(column, features)| (column.name().to_owned(), features)).collect()
        }
        Schema::Array if inputs.features <= 5 * SHOWN => {
            (0..inputs.features).map(|feature| (schema.feature_name(feature), feature..feature + 1)).collect()
        }
        _ => Vec::new(),
    };
    let (key, figure) = match (inputs.task, &report.model.predictor) {
        (_, Predictor::Knn(_)) | (Task::Outliers, _) => return Ok(None),
        (Task::Classify | Task::Multilabel, _) => ("log_loss", "log-loss rises"),
        (Task::Regress, _) => ("r2", "R² falls"),
        (Task::Prefer | Task::Rank, _) => ("pairwise_accuracy", "pairwise accuracy falls"),
    };
    if !(2..=MOST_COLUMNS).contains(&columns.len()) {
        return Ok(None);
    }
    // Each row is predicted by the model that held it out.
    let held = report.out_of_fold().map(|validation| &validation.out_of_fold);
    let models = held.map_or(std::slice::from_ref(report.model), |held| &held.models);
    let cost = match &report.model.predictor {
        Predictor::Linear(linear) if linear.basis.is_some() => linear.head.columns(),
        _ => report.predictions.outputs + 4,
    };
    let entries = report.data.features.entries().div_ceil(report.data.rows()).max(1);
    let affordable = (WORK / (columns.len() * entries * cost) as f64) as usize;
    let each = affordable.clamp(ROWS[0], ROWS[1]).div_ceil(models.len());

    let (mut losses, mut trials, mut random) = (vec![0.0; columns.len()], 0.0, seeded(0));
    for (fold, model) in models.iter().enumerate() {
        let own: Vec<usize> =
            report.counted_rows().filter(|&row| held.is_none_or(|held| held.folds[row] == fold)).collect();
        let rows: Vec<usize> =
            sample(&mut random, own.len(), each).into_iter().map(|place| own[place]).collect();
        let data = report.data.select(&rows);
        let Some(whole) = measure(model, &data, data.features.clone(), key)? else { continue };
        for _ in 0..(ENOUGH_ROWS.min(affordable) / (rows.len() * models.len())).clamp(1, MOST_SHUFFLES) {
            let mut order: Vec<usize> = (0..rows.len()).collect();
            order.shuffle(&mut random);
            for ((_, features), loss) in columns.iter().zip(&mut losses) {
                let shuffled = shuffled(&data.features, features, &order)?;
                let change = measure(model, &data, shuffled, key)?.unwrap_or(whole) - whole;
                *loss += if is_lower_better(key) { change } else { -change };
            }
            trials += 1.0;
        }
    }
    if trials == 0.0 {
        return Ok(None);
    }
    let mut ranked: Vec<(String, f64)> =
        columns.into_iter().zip(losses).map(|(column, loss)| (column.0, loss / trials)).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut note = format!(
        "How far {figure} on these rows when one column is shuffled. Columns that say the same thing share their credit."
    );
    if ranked.len() > SHOWN {
        note += &format!(" These are the first {SHOWN} of {}.", ranked.len());
    }
    ranked.truncate(SHOWN);
    Ok(Some(html::section("Columns that matter", &note, &bars(&ranked))))
}

/// The rows, each with the features `moved` of the row that `order` gives for it.
fn shuffled(rows: &Matrix, moved: &Range<usize>, order: &[usize]) -> Result<Matrix> {
    let columns = rows.columns();
    if rows.is_sparse() {
        return Ok(Matrix::from_sparse_fn(order.len(), columns, Vec::new, |wide, row, mixed| {
            for (source, taken) in
                [(row, 0..moved.start), (order[row], moved.clone()), (row, moved.end..columns)]
            {
                rows.visit_nonzero(source, wide, |feature, value| {
                    if taken.contains(&feature) {
                        mixed.push(feature as u32, value as f32);
                    }
                });
            }
        }));
    }
    let (mut cells, mut other) = (vec![0.0; order.len() * columns], vec![0.0; columns]);
    for (row, cells) in cells.chunks_exact_mut(columns).enumerate() {
        rows.read_row(row, cells);
        rows.read_row(order[row], &mut other);
        cells[moved.clone()].copy_from_slice(&other[moved.clone()]);
    }
    Matrix::from_vec(cells, columns)
}

/// A figure of the model, on the rows of `data` with these features.
fn measure(model: &Model, data: &Dataset, features: Matrix, key: &str) -> Result<Option<f64>> {
    if data.rows() == 0 {
        return Ok(None);
    }
    Ok(model.evaluate(&Dataset { features, ..data.clone() }, &|_| {})?.figure(key))
}
