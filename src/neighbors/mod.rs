//! Exact nearest neighbours.
//!
//! Rows are rounded to small integers, whose distances are several times cheaper than those of
//! floats. Less the rounding, such a distance is a lower bound on the true one, and only the rows that
//! it cannot rule out are measured, in `f64`. The result is that of measuring every row.
//!
//! ```
//! use candle_linear::Matrix;
//! use candle_linear::neighbors::{Metric, nearest};
//! let stored = Matrix::from_vec(vec![0f32, 0., 3., 4., 9., 9.], 2)?;
//! let found = nearest(&stored, &Matrix::from_vec(vec![3f32, 4.], 2)?, 2, Metric::L2)?;
//! assert_eq!(found.indices(0), [1, 0]);
//! assert_eq!(found.distances(0), [0.0, 5.0]);
//! # Ok::<(), candle_linear::Error>(())
//! ```

mod grid;
mod metric;
mod projection;
mod search;
mod shortlist;
#[cfg(test)]
mod tests;
mod vote;

pub use metric::Metric;
pub(crate) use vote::vote;

use crate::error::refuse;
use crate::system::random;
use crate::{Matrix, Result};

/// The most neighbours that one search returns, over all its queries.
const MOST_FOUND: usize = 1 << 28;

/// The nearest stored rows of each query, nearest first. Of rows equally near, the earlier comes first.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbors {
    k: usize,
    indices: Vec<usize>,
    distances: Vec<f64>,
}

impl Neighbors {
    /// The number of neighbours of each query.
    pub fn k(&self) -> usize {
        self.k
    }

    /// The number of queries.
    pub fn queries(&self) -> usize {
        self.indices.len() / self.k
    }

    /// The row numbers of a query's neighbours.
    ///
    /// # Panics
    /// If the query does not exist.
    pub fn indices(&self, query: usize) -> &[usize] {
        &self.indices[query * self.k..][..self.k]
    }

    /// The distances of a query's neighbours. L2 distances are not squared.
    ///
    /// # Panics
    /// If the query does not exist.
    pub fn distances(&self, query: usize) -> &[f64] {
        &self.distances[query * self.k..][..self.k]
    }
}

/// Finds the `k` rows of `stored` nearest to each row of `queries`, on all cores.
///
/// Both must be dense, in any number types. Memory beyond the result does not grow with the number of
/// stored rows. One call returns at most 2²⁸ neighbours.
pub fn nearest(stored: &Matrix, queries: &Matrix, k: usize, metric: Metric) -> Result<Neighbors> {
    if stored.is_sparse() || queries.is_sparse() {
        refuse!(Data, "nearest neighbours need dense features, and these are sparse; use a linear model");
    }
    let (rows, columns) = (stored.rows(), stored.columns());
    if queries.columns() != columns {
        refuse!(Data, "the stored rows have {columns} features, but the queries have {}", queries.columns());
    }
    if rows == 0 {
        refuse!(Data, "there are no rows to find neighbours among");
    }
    if k == 0 || k > rows {
        refuse!(Options, "cannot find {k} neighbours among {rows} rows; ask for 1 to {rows}");
    }
    if queries.rows().saturating_mul(k) > MOST_FOUND {
        refuse!(
            Options,
            "{k} neighbours for each of {} rows are more than {MOST_FOUND}; ask for fewer, or split the rows",
            queries.rows()
        );
    }
    stored.check_finite()?;
    queries.check_finite()?;

    // A shared unit is applied last, so that equal distances between pixels stay exactly equal.
    let unit = stored.unit();
    let shared = unit == queries.unit() && unit > 0.0 && !stored.is_shifted() && !queries.is_shifted();
    let plain = |matrix: &Matrix| matrix.clone().with_unit(if shared { 1.0 } else { matrix.unit() });
    let lists = search::Search { stored: &plain(stored), queries: &plain(queries), k, metric }.run();
    let found = lists.into_iter().flat_map(shortlist::Shortlist::into_sorted);
    let unit = if shared { unit } else { 1.0 };
    let (indices, distances) = found.map(|(row, sum)| (row, unit * metric.root(sum))).unzip();
    Ok(Neighbors { k, indices, distances })
}

/// At most `count` of the rows, always the same ones.
fn sample(matrix: &Matrix, count: usize) -> Matrix {
    matrix.select(&random::sample(&mut random::seeded(0), matrix.rows(), count))
}
