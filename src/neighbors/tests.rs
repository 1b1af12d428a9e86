//! Against a naive search in `f64`.

use half::{bf16, f16};
use proptest::prelude::*;
use rand::RngExt;

use super::projection::Projection;
use super::search::Search;
use super::*;
use crate::Decisions;
use crate::system::random::{Random, seeded};

fn rows_of(matrix: &Matrix) -> Vec<Vec<f64>> {
    let mut rows = vec![vec![0.0; matrix.columns()]; matrix.rows()];
    rows.iter_mut().enumerate().for_each(|(row, values)| matrix.read_row(row, values));
    rows
}

fn naive(stored: &[Vec<f64>], query: &[f64], metric: Metric) -> Vec<(f64, usize)> {
    let distance = |row: &Vec<f64>| {
        let gaps = row.iter().zip(query).map(|(a, b)| (a - b).abs());
        if metric == Metric::L1 { gaps.sum() } else { gaps.map(|gap| gap * gap).sum::<f64>().sqrt() }
    };
    let mut all: Vec<(f64, usize)> = stored.iter().map(distance).zip(0..).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all
}

/// Checks the distances of every `stride`th query, and that the rows found lie at those distances.
fn assert_nearest(stored: &Matrix, queries: &Matrix, k: usize, metric: Metric, stride: usize) {
    let (found, rows) = (nearest(stored, queries, k, metric).unwrap(), rows_of(stored));
    for (query, values) in rows_of(queries).iter().enumerate().step_by(stride) {
        let all = naive(&rows, values, metric);
        for (rank, (&row, &distance)) in found.indices(query).iter().zip(found.distances(query)).enumerate() {
            let own = all.iter().find(|entry| entry.1 == row).unwrap().0;
            let close = |value: f64| (value - all[rank].0).abs() <= 1e-12 * all[rank].0;
            assert!(close(distance) && close(own), "query {query}: {distance}, not {:?}", all[rank]);
            assert!(!found.indices(query)[..rank].contains(&row));
        }
    }
}

/// Numbers that are hard to round to one grid, in each number type.
fn draw(random: &mut Random, rows: usize, columns: usize, kind: usize) -> Matrix {
    let values = (0..rows * columns).map(|at| (random.random_range(-1.0..1.0f64), (at % columns) as i32));
    match kind {
        0 => Matrix::from_vec(values.map(|(x, _)| (x * 300.0) as u8).collect(), columns)
            .map(|m| m.with_unit(0.01)),
        1 => Matrix::from_vec(values.map(|(x, _)| f16::from_f64(x)).collect(), columns),
        2 => Matrix::from_vec(values.map(|(x, _)| bf16::from_f64(x.powi(-3))).collect(), columns),
        3 => Matrix::from_vec(values.map(|(x, j)| (x * 10f64.powi(j % 7 - 3)) as f32).collect(), columns),
        4 => Matrix::from_vec(values.map(|(x, _)| 1.7e9 + x / 1e3).collect(), columns),
        5 => Matrix::from_vec(values.map(|(x, _)| (x * 1e29) as f32).collect(), columns),
        6 => Matrix::from_vec(values.map(|(x, _)| x * 1e-44).collect(), columns),
        _ => Matrix::from_vec(values.map(|_| 100.1).collect(), columns),
    }
    .unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn matches_a_naive_search(
        (rows, queries, columns, k) in (1..400usize, 0..12usize, 1..40usize, 1..9usize),
        (kind, other, mixed, l1) in (0..8usize, 0..8usize, prop::bool::weighted(0.3), any::<bool>()),
        seed: u64,
    ) {
        let random = &mut seeded(seed);
        let stored = draw(random, rows, columns, kind);
        let queries = draw(random, queries, columns, if mixed { other } else { kind });
        assert_nearest(&stored, &queries, k.min(rows), if l1 { Metric::L1 } else { Metric::L2 }, 1);
    }

    #[test]
    fn a_projection_loses_no_neighbour(columns in 2..30usize, spanned in 1..40usize, kind in 0..8usize, seed: u64) {
        let random = &mut seeded(seed);
        let (stored, queries) = (&draw(random, 200, columns, kind), &draw(random, 6, columns, kind));
        // Repeated rows leave some directions undetermined.
        let sample = stored.select(&(0..40).map(|row| row % spanned).collect::<Vec<_>>());
        let search = Search { stored, queries, k: 3, metric: Metric::L2 };
        let [with, without] = [Projection::new(&sample, columns - 1), None].map(|projection| {
            search.filtered(projection.as_ref()).into_iter().flat_map(|list| list.into_sorted()).collect::<Vec<_>>()
        });
        prop_assert_eq!(with, without);
    }
}

#[test]
fn large_searches_are_exact() {
    let random = &mut seeded(1);
    let mut waves = |rows: usize| {
        let mut values = Vec::new();
        for _ in 0..rows {
            let [a, b, c]: [f32; 3] = random.random();
            values
                .extend((0..100).map(|j| a * (b * j as f32 / 9.0).sin() + c + random.random::<f32>() / 50.0));
        }
        Matrix::from_vec(values, 100).unwrap()
    };
    assert_nearest(&waves(9000), &waves(600), 5, Metric::L2, 50);
    for metric in [Metric::L2, Metric::L1] {
        assert_nearest(&draw(random, 70_000, 3, 3), &draw(random, 9, 3, 3), 5, metric, 4);
    }
}

#[test]
fn equal_distances_go_to_the_earlier_row() {
    let random = &mut seeded(2);
    let stored = Matrix::from_vec((0..2000).map(|_| random.random_range(100..104u8)).collect(), 4).unwrap();
    let (rows, pixels) = (rows_of(&stored), stored.with_unit(1.0 / 255.0));
    for (metric, queries) in [(Metric::L2, 1), (Metric::L2, 20), (Metric::L1, 20)] {
        let found = nearest(&pixels, &pixels.select(&Vec::from_iter(0..queries)), 30, metric).unwrap();
        for query in 0..queries {
            let expected: Vec<usize> =
                naive(&rows, &rows[query], metric).iter().map(|entry| entry.1).collect();
            assert_eq!(found.indices(query), &expected[..30]);
        }
    }
}

fn column(values: &[f32]) -> Matrix {
    Matrix::from_slice(values, 1).unwrap()
}

#[test]
fn a_large_offset_hides_no_difference() {
    for queries in [1, 8] {
        let found =
            nearest(&column(&[10000.5, 10000.25]), &column(&vec![10000.0; queries]), 2, Metric::L2).unwrap();
        assert_eq!((found.indices(0), found.distances(0)), (&[1, 0][..], &[0.25, 0.5][..]));
    }
}

#[test]
fn rejects_what_cannot_be_searched() {
    let stored = column(&[1.0, 2.0, 3.0]);
    let refusal = |queries: &Matrix, k| nearest(&stored, queries, k, Metric::L1).unwrap_err().to_string();
    for k in [0, 4] {
        assert!(refusal(&stored, k).contains("ask for 1 to 3"));
    }
    assert!(refusal(&column(&[f32::NAN]), 1).contains("row 0"));
    assert!(refusal(&Matrix::from_vec(vec![0u8; 2], 2).unwrap(), 1).contains("queries have 2"));
    assert!(refusal(&Matrix::sparse(vec![0, 0], vec![], vec![], 1).unwrap(), 1).contains("sparse"));
}

#[test]
fn a_tied_vote_goes_to_the_nearest_member() {
    let found = nearest(&column(&[5.0, 4.0, 3.0, 2.0, 1.0]), &column(&[0.0]), 5, Metric::L2).unwrap();
    let labels = [0, 1, 0, 1, 2];
    for (k, class) in [(1, 2), (3, 2), (4, 1), (5, 1)] {
        assert_eq!(vote(&found, k, &labels, None, 3).decisions, Decisions::Classes(vec![class]));
    }
    let weighted = vote(&found, 3, &labels, Some(&[9.0, 9.0, 3.0, 1.0, 0.0]), 3);
    assert_eq!(weighted.decisions, Decisions::Classes(vec![0]));
    assert_eq!(weighted.probabilities, Some(vec![0.75, 0.25, 0.0]));
}
