//! The step that keeps a table's extreme cells from ruling their columns. A treated cell `x` becomes
//!
//! ```text
//! x ← m                             if x is outside `valid`: a code for a missing value
//! x ← min(max(x, low), high)        if the column is clipped
//! x ← m + u · asinh((x − m) / u)    if it is compressed: linear near m, and logarithmic far from it
//! ```
//!
//! where `m` is the column's median. The slope at `m` is 1, so weights keep the user's units.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::system::memory;
use crate::{Element, Matrix, Result, Storage};

/// What is done to one feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tail {
    pub(crate) feature: usize,
    pub(crate) median: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) valid: Option<[f64; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) clip: Option<[f64; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unit: Option<f64>,
}

/// The treated features, rising.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tails(pub(crate) Vec<Tail>);

impl Tail {
    fn apply(&self, cell: f64) -> f64 {
        let is_code = self.valid.is_some_and(|[low, high]| cell < low || cell > high);
        let cell = if is_code { self.median } else { cell };
        let cell = self.clip.map_or(cell, |[low, high]| cell.max(low).min(high));
        self.unit.map_or(cell, |unit| self.median + unit * ((cell - self.median) / unit).asinh())
    }

    /// What it does, for people.
    pub(crate) fn describe(&self) -> String {
        let short =
            |value: f64| if value.abs() < 1e7 { format!("{}", value as f32) } else { format!("{value}") };
        let median = short(self.median);
        let parts = [
            self.valid
                .map(|[low, high]| format!("outside {} to {} counts as {median}", short(low), short(high))),
            self.clip.map(|[low, high]| format!("clipped to {} to {}", short(low), short(high))),
            self.unit.map(|unit| format!("logarithmic beyond about {} from {median}", short(unit))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

impl Tails {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether loaded steps can serve rows of so many features.
    pub(crate) fn fits(&self, features: usize) -> bool {
        self.0.is_sorted_by(|a, b| a.feature < b.feature)
            && self.0.iter().all(|tail| tail.feature < features && tail.unit.is_none_or(|unit| unit > 1e-200))
    }

    pub(crate) fn of(&self, feature: usize) -> Option<&Tail> {
        Some(&self.0[self.0.binary_search_by_key(&feature, |tail| tail.feature).ok()?])
    }

    /// A treated copy of the rows, or the rows themselves if there is nothing to treat.
    pub(crate) fn apply(&self, rows: &Matrix) -> Result<Matrix> {
        match rows.storage() {
            _ if self.is_empty() => Ok(rows.clone()),
            None => self.apply_sparse(rows),
            Some(Storage::F64) => self.apply_dense(rows, |cell| cell),
            // Treated cells are not round, and `f32` would lose their detail far from zero.
            Some(_)
                if self.0.iter().any(|tail| tail.unit.is_some_and(|unit| tail.median.abs() > 1e3 * unit)) =>
            {
                self.apply_dense(rows, |cell| cell)
            }
            Some(_) => self.apply_dense(rows, |cell| cell as f32),
        }
    }

    fn apply_dense<T: Element>(&self, rows: &Matrix, narrow: fn(f64) -> T) -> Result<Matrix> {
        let bytes = (rows.entries() * size_of::<T>()) as f64;
        memory::require(bytes, "treating heavy-tailed columns", "use fewer rows at a time")?;
        let mut treated = vec![narrow(0.0); rows.entries()];
        let each = treated.par_chunks_mut(rows.columns()).with_min_len(256).enumerate();
        each.for_each_with(vec![0.0; rows.columns()], |cells, (row, treated)| {
            rows.read_row(row, cells);
            self.0.iter().for_each(|tail| cells[tail.feature] = tail.apply(cells[tail.feature]));
            treated.iter_mut().zip(cells).for_each(|(treated, cell)| *treated = narrow(*cell));
        });
        Matrix::from_vec(treated, rows.columns())
    }

    fn apply_sparse(&self, rows: &Matrix) -> Result<Matrix> {
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        let mut entries = Vec::new();
        for row in 0..rows.rows() {
            let (stored, cells) = rows.sparse_row(row);
            let kept = stored.iter().zip(cells).filter(|(index, _)| self.of(**index as usize).is_none());
            entries.extend(kept.map(|(&index, &cell)| (index, rows.unit() * f64::from(cell))));
            let treated = |tail: &Tail| (tail.feature as u32, tail.apply(rows.cell(row, tail.feature)));
            entries.extend(self.0.iter().map(treated).filter(|entry| entry.1 != 0.0));
            entries.sort_unstable_by_key(|entry| entry.0);
            indices.extend(entries.iter().map(|entry| entry.0));
            values.extend(entries.drain(..).map(|entry| entry.1 as f32));
            starts.push(indices.len());
        }
        Matrix::sparse(starts, indices, values, rows.columns())
    }
}
