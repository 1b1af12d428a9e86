//! The thresholds worth trying in each column, and where each row falls among them.

use rayon::prelude::*;

use crate::system::random;
use crate::{Matrix, Storage};

/// The most intervals that a column is cut into.
const BINS: usize = 64;
/// Thresholds are chosen from a sample of the rows if there are more numbers than this.
const SAMPLE: usize = 1 << 24;
/// The decimal digits that tell any two `f64` apart.
const DIGITS: i32 = 17;

/// One column, cut at its thresholds.
pub(super) struct Binned {
    /// Rising.
    pub(super) thresholds: Vec<f64>,
    /// Whether the values are just 0 and 1.
    pub(super) indicator: bool,
    /// How many of the thresholds each row reaches.
    pub(super) reached: Vec<u8>,
}

/// A threshold at the precision of the features, so that an `f32` written as 0.7 is at least 0.7.
pub(super) fn as_stored(threshold: f64, features: &Matrix) -> f64 {
    let single = matches!(features.storage(), Some(Storage::F32) | None);
    if single && features.unit() == 1.0 && !features.is_shifted() {
        f64::from(threshold as f32)
    } else {
        threshold
    }
}

/// Chooses thresholds for every column, and places each row among them.
pub(super) fn bin_columns(features: &Matrix, weights: &[f64]) -> Vec<Binned> {
    let (rows, columns) = (features.rows(), features.columns());
    let sample = random::sample(&mut random::seeded(0), rows, SAMPLE / columns);
    let mut values = vec![0.0; sample.len() * columns];
    values.par_chunks_mut(columns).zip(&sample).for_each(|(values, &row)| features.read_row(row, values));
    let cut = |column: usize| {
        let weighted = values[column..].iter().step_by(columns).zip(&sample);
        let distinct = distinct(weighted.map(|(&value, &row)| (value, weights[row])).collect());
        let indicator = distinct.iter().map(|level| level.value).eq([0.0, 1.0]);
        Binned { thresholds: thresholds(&distinct, features), indicator, reached: Vec::new() }
    };
    let mut binned: Vec<Binned> = (0..columns).into_par_iter().map(cut).collect();

    let mut reached = vec![0; rows * columns];
    reached.par_chunks_mut(columns).enumerate().for_each_init(
        || vec![0.0; columns],
        |values, (row, reached)| {
            features.read_row(row, values);
            for ((reached, &value), column) in reached.iter_mut().zip(&*values).zip(&binned) {
                *reached = column.thresholds.partition_point(|&at| as_stored(at, features) <= value) as u8;
            }
        },
    );
    binned.par_iter_mut().enumerate().for_each(|(column, binned)| {
        binned.reached = reached[column..].iter().step_by(columns).copied().collect();
    });
    binned
}

/// A value that occurs in a column.
struct Level {
    value: f64,
    /// The weight of the rows with this value or less.
    weight_up_to: f64,
}

/// The distinct values, rising, among pairs of a value and its weight.
fn distinct(mut values: Vec<(f64, f64)>) -> Vec<Level> {
    values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut weight = 0.0;
    let runs = values.chunk_by(|a, b| a.0 == b.0).map(|run| {
        weight += run.iter().map(|entry| entry.1).sum::<f64>();
        Level { value: run[0].0, weight_up_to: weight }
    });
    runs.collect()
}

/// The roundest number between each two neighbouring values or, of many values, quantiles.
fn thresholds(distinct: &[Level], features: &Matrix) -> Vec<f64> {
    let mut places: Vec<usize> = (0..distinct.len()).collect();
    if distinct.len() > BINS {
        // Half of the marks go by weight and half by rank, which still divides a column of mostly zeros.
        let (last, marks) = (distinct.len() - 1, BINS / 2);
        let by_weight = |mark: usize| distinct[last].weight_up_to * mark as f64 / marks as f64;
        places = (1..marks)
            .map(|mark| distinct.partition_point(|level| level.weight_up_to < by_weight(mark)))
            .collect();
        places.extend((0..=marks).map(|mark| mark * last / marks));
        places.sort_unstable();
        places.dedup();
    }
    places
        .windows(2)
        .map(|ends| roundest(distinct[ends[0]].value, distinct[ends[1]].value, features))
        .collect()
}

/// The number above `low` and at most `high` that is a multiple of the largest of …, 10, 5, 1, 0.5, ….
/// Of several it is the most central, and between whole numbers it is whole.
pub(super) fn roundest(low: f64, high: f64, features: &Matrix) -> f64 {
    if low < 0.0 && 0.0 <= high {
        return 0.0;
    }
    let top = low.abs().max(high.abs()).log10().ceil() as i32;
    let steps = (top - DIGITS..=top).rev().flat_map(|exponent| [(10.0, exponent - 1), (5.0, exponent - 1)]);
    let multiples = steps.flat_map(|(step, exponent): (f64, i32)| {
        let central = ((low + high) / 2.0 / (step * 10f64.powi(exponent))).round();
        // Parsing gives exactly the number that is later printed.
        [central, central + 1.0].map(|count| format!("{}e{exponent}", count * step).parse::<f64>())
    });
    let inside = |number: &f64| low < as_stored(*number, features) && as_stored(*number, features) <= high;
    multiples.flatten().find(inside).unwrap_or(high)
}
