//! Every instruction set and format against naive `f64` loops, at every tail length.

use half::{bf16, f16};
use rand::Rng;

use super::*;

struct Case {
    layout: Layout,
    bytes: Vec<u8>,
    values: Vec<f64>,
    rows: usize,
    outputs: usize,
}

impl Case {
    fn slices(&self) -> Vec<&[u8]> {
        // The first byte is skipped, so that no row is aligned.
        self.bytes[1..].chunks(self.layout.columns * self.layout.stored.bytes()).collect()
    }
}

fn cases() -> impl Iterator<Item = Case> {
    let formats =
        [Stored::U8, Stored::F16, Stored::Bf16, Stored::F32].map(|stored| (stored, Precision::Full));
    let mut random = crate::random::seeded(1);
    let mut shapes: Vec<_> = (1..=97).map(|columns| (1 + columns % 9, columns, 1 + columns % 23)).collect();
    shapes.extend([(259, 35, 3), (5, 2400, 11), (3, 4711, 2)]);
    let mut cases = Vec::new();
    for set in InstructionSet::available() {
        for (stored, precision) in formats.into_iter().chain([(Stored::U8, Precision::Rounded)]) {
            for &(rows, columns, outputs) in &shapes {
                let (mut bytes, mut values) = (vec![0], Vec::new());
                for _ in 0..rows * columns {
                    let (byte, float) = (random.random::<u8>(), random.random_range(-4.0f32..4.0));
                    let (half, brain) = (f16::from_f32(float), bf16::from_f32(float));
                    let (stored, value) = match stored {
                        Stored::U8 => (vec![byte], byte.into()),
                        Stored::F16 => (half.to_ne_bytes().to_vec(), half.to_f64()),
                        Stored::Bf16 => (brain.to_ne_bytes().to_vec(), brain.to_f64()),
                        Stored::F32 => (float.to_ne_bytes().to_vec(), float.into()),
                    };
                    bytes.extend(stored);
                    values.push(value);
                }
                let layout = Layout::new(set, stored, columns, precision);
                cases.push(Case { layout, bytes, values, rows, outputs });
            }
        }
    }
    cases.into_iter()
}

fn draw(count: usize) -> Vec<f32> {
    let mut random = crate::random::seeded(count as u64);
    (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
}

fn assert_sums(found: f64, terms: impl Iterator<Item = f64>, layout: Layout) {
    let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
    assert!((found - sum).abs() <= 1e-6 * size, "{found} against {sum} for {layout:?}");
}

fn assert_rounding(given: &[f32], used: &[f32], layout: Layout) {
    let most = if layout.pairs { 1.6e-5 } else { 0.0 };
    assert!(given.iter().zip(used).all(|(a, b)| (a - b).abs() <= most), "{layout:?}");
}

#[test]
fn scores_match_naive_products() {
    for case in cases() {
        let columns = case.layout.columns;
        let given = draw(case.outputs * columns);
        let mut weights = given.clone();
        let mut scores = vec![1.0; case.rows * case.outputs];
        Factors::new(case.layout, &mut weights, 0.5).add_scores(&case.slices(), &mut scores);
        assert_rounding(&given, &weights, case.layout);
        for (at, &score) in scores.iter().enumerate() {
            let row = &case.values[at / case.outputs * columns..][..columns];
            let weights = &weights[at % case.outputs * columns..];
            let terms = row.iter().zip(weights).map(|(x, &w)| 0.5 * x * f64::from(w));
            assert_sums(score.into(), terms.chain([1.0]), case.layout);
        }
    }
}

#[test]
fn totals_match_naive_products() {
    for case in cases() {
        let columns = case.layout.columns;
        let mut given = draw(case.rows * case.outputs);
        given.chunks_mut(case.outputs).skip(1).step_by(3).for_each(|skipped| skipped.fill(0.0));
        let mut slopes = given.clone();
        let mut totals = Totals::new(case.layout, case.outputs);
        totals.add(&case.slices(), &mut slopes);
        let mut found = vec![0.0; case.outputs * columns];
        totals.drain_into(&mut found, 2.0);
        totals.drain_into(&mut found, 2.0);
        assert_rounding(&given, &slopes, case.layout);
        for (at, &total) in found.iter().enumerate() {
            let slope = |row| f64::from(slopes[row * case.outputs + at / columns]);
            let terms =
                (0..case.rows).map(|row| 2.0 * slope(row) * case.values[row * columns + at % columns]);
            assert_sums(total, terms, case.layout);
        }
    }
}

#[test]
fn the_largest_integers_do_not_overflow() {
    let (rows, columns) = (600, 9000);
    let row = vec![255; columns];
    for set in InstructionSet::available() {
        let layout = Layout::new(set, Stored::U8, columns, Precision::Rounded);
        let mut score = [0.0];
        Factors::new(layout, &mut vec![1.0; columns], 1.0).add_scores(&[&row], &mut score);
        assert_sums(score[0].into(), std::iter::repeat_n(255.0, columns), layout);
        let (mut totals, mut found) = (Totals::new(layout, 1), vec![0.0; columns]);
        totals.add(&vec![&row[..]; rows], &mut vec![-1.0; rows]);
        totals.drain_into(&mut found, 1.0);
        assert_sums(found[columns - 1], std::iter::repeat_n(-255.0, rows), layout);
    }
}

#[test]
fn exp_and_log_match_f64() {
    for step in 0..60_000 {
        let x = -step as f32 / 1000.0;
        assert!((f64::from(math::exp(x)) / f64::from(x).exp() - 1.0).abs() < 2e-7, "exp({x})");
        let y = (x + 15.0).exp();
        assert!((f64::from(math::ln_1p(y)) / f64::from(y).ln_1p() - 1.0).abs() < 4e-7, "ln_1p({y})");
    }
    assert_eq!([math::exp(f32::NEG_INFINITY), math::exp(-1e30), math::ln_1p(0.0)], [0.0; 3]);
    assert!(math::exp(f32::NAN).is_nan() && math::ln_1p(f32::NAN).is_nan());
}
