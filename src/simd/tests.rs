//! Every instruction set and format against naive `f64` loops, at every tail length.

use half::{bf16, f16};
use rand::RngExt;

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
    let mut random = crate::system::random::seeded(1);
    let mut shapes: Vec<_> = (1..=97).map(|columns| (1 + columns % 9, columns, 1 + columns % 23)).collect();
    shapes.extend([(259, 35, 3), (5, 2400, 11), (3, 4711, 2), (2, 8300, 4)]);
    let mut cases = Vec::new();
    for set in InstructionSet::available() {
        for (stored, precision) in formats.into_iter().chain([(Stored::U8, Precision::Coarse)]) {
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
    let mut random = crate::system::random::seeded(count as u64);
    (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
}

fn assert_sums(found: f64, terms: impl Iterator<Item = f64>, layout: Layout) {
    let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
    assert!((found - sum).abs() <= 1e-6 * size, "{found} against {sum} for {layout:?}");
}

fn assert_rounding(given: &[f32], used: &[f32], layout: Layout) {
    // Half a unit, where sixteen numbers below 1 are shared out among 120 units.
    let most = if layout.coarse { 0.5 * 16.0 / 120.0 } else { 0.0 };
    assert!(given.iter().zip(used).all(|(a, b)| (a - b).abs() <= most), "{layout:?}");
}

fn adding_to(found: &mut [f64], columns: usize) -> impl FnMut(usize, usize, &[f32]) {
    move |output, first, sums| {
        found[output * columns + first..]
            .iter_mut()
            .zip(sums)
            .for_each(|(found, &sum)| *found += f64::from(sum));
    }
}

#[test]
fn scores_match_naive_products() {
    for case in cases() {
        let columns = case.layout.columns;
        let given = draw(case.outputs * columns);
        let mut weights = given.clone();
        let mut scores = vec![1.0; case.rows * case.outputs];
        Factors::new(case.layout, &mut weights, 0.5).add_scores(&case.slices(), &mut scores, &case.slices());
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
        totals.add(&case.slices(), &mut slopes, &case.slices());
        let mut found = vec![0.0; case.outputs * columns];
        totals.drain(adding_to(&mut found, columns));
        totals.drain(adding_to(&mut found, columns));
        assert_rounding(&given, &slopes, case.layout);
        for (at, &total) in found.iter().enumerate() {
            let slope = |row| f64::from(slopes[row * case.outputs + at / columns]);
            let terms = (0..case.rows).map(|row| slope(row) * case.values[row * columns + at % columns]);
            assert_sums(total, terms, case.layout);
        }
    }
}

#[test]
fn the_largest_integers_do_not_overflow() {
    let (rows, columns) = (600, 9000);
    let row = vec![255; columns];
    for set in InstructionSet::available() {
        let layout = Layout::new(set, Stored::U8, columns, Precision::Coarse);
        let mut score = [0.0];
        let mut weights = vec![1.0; columns];
        Factors::new(layout, &mut weights, 1.0).add_scores(&[&row], &mut score, &[]);
        assert_sums(score[0].into(), weights.iter().map(|&weight| 255.0 * f64::from(weight)), layout);
        let (mut totals, mut found) = (Totals::new(layout, 3), vec![0.0; 3 * columns]);
        let mut slopes = vec![-1.0; 3 * rows];
        totals.add(&vec![&row[..]; rows], &mut slopes, &[]);
        totals.drain(adding_to(&mut found, columns));
        assert_sums(
            found[columns - 1],
            slopes.iter().step_by(3).map(|&slope| 255.0 * f64::from(slope)),
            layout,
        );
    }
}

#[test]
fn sparse_products_match_naive_ones() {
    let (columns, indices) = (300, [0, 1, 7, 100, 255, 256, 299]);
    for outputs in 1..=70 {
        let (weights, values, mut slopes) = (draw(outputs * columns), draw(7), draw(3 * outputs));
        slopes[..outputs / 2].fill(0.0);
        let rows = [0..7, 3..3, 2..5].map(|some| (&indices[some.clone()], &values[some]));
        let (mut scores, mut found) = (vec![1.0; 3 * outputs], vec![0.0; outputs * columns]);
        SparseFactors::new(&weights, columns, 0.5).add_scores(&rows, &mut scores);
        if outputs > 1 {
            let mut totals = SparseTotals::new(columns, outputs);
            totals.add(&rows, &slopes, adding_to(&mut found, columns));
            totals.drain(adding_to(&mut found, columns));
        }
        for output in 0..outputs {
            let left = &mut found[output * columns..][..columns];
            for (row, (indices, values)) in rows.iter().enumerate() {
                let (at, mut score) = (row * outputs + output, 1.0);
                for (&index, &value) in indices.iter().zip(*values) {
                    score += 0.5 * value * weights[output * columns + index as usize];
                    left[index as usize] -= f64::from(value) * f64::from(slopes[at]);
                }
                assert!((scores[at] - score).abs() < 1e-5, "{outputs} outputs");
            }
            assert!(outputs == 1 || left.iter().all(|left| left.abs() < 1e-6), "{outputs} outputs");
        }
    }
}

/// Equal terms round the same way each time, so plain `f32` sums of them would be far out.
#[test]
fn long_sparse_sums_keep_their_digits_however_the_rows_repeat() {
    let count = 1 << 18;
    for period in [1, 2, 3, 4, 8] {
        let columns: Vec<[u32; 1]> = (0..period as u32).map(|column| [column]).collect();
        let rows: Vec<SparseRow> =
            (0..count * period).map(|row| (&columns[row % period][..], &[0.1][..])).collect();
        let (mut totals, mut found) = (SparseTotals::new(period, 2), vec![0.0; 2 * period]);
        totals.add(&rows, &vec![1.0; 2 * rows.len()], adding_to(&mut found, period));
        totals.drain(adding_to(&mut found, period));
        assert!(found.iter().all(|sum| (sum / (0.1 * count as f64) - 1.0).abs() < 1e-5), "{found:?}");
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

#[test]
fn panels_match_naive_sums() {
    for case in cases().filter(|case| !case.layout.coarse) {
        let Layout { set, stored, columns, .. } = case.layout;
        let (outputs, rows) = (case.outputs * (1 + columns % 7), case.slices());
        let (weights, bias) = (draw(outputs * columns), draw(outputs));
        for (arithmetic, precision) in [(Arithmetic::F32, 1e-6), (Arithmetic::I16, 2e-4)] {
            let (panels, mut scores) =
                (Panels::new(set, &weights, &bias, arithmetic), vec![f32::NAN; case.rows * outputs]);
            let block = StoredRows { rows: &rows, stored, unit: 0.5, upcoming: &rows };
            let mut places: Vec<_> = scores.chunks_mut(outputs).collect();
            panels.score(block, 0..panels.count(), &mut places, &mut Staged::new(case.rows));
            for (place, &score) in scores.iter().enumerate() {
                let (row, output) = (&case.values[place / outputs * columns..][..columns], place % outputs);
                let own: Vec<f64> =
                    weights[output * columns..][..columns].iter().map(|&weight| weight.into()).collect();
                let right = f64::from(bias[output]) + 0.5 * vector::dot(row, &own);
                let size = 1.0 + (vector::dot(row, row) * vector::dot(&own, &own)).sqrt();
                assert!(
                    (f64::from(score) - right).abs() <= precision * size,
                    "{:?}, {arithmetic:?}",
                    case.layout
                );
            }
        }
    }
}

/// Parallel vectors have the largest product for their lengths, and these all round the same way.
#[test]
fn sums_of_sixteen_bit_products_do_not_overflow() {
    for set in InstructionSet::available() {
        for columns in (1..40).chain(990..1030) {
            let (row, mut score) = (vec![-3f32; columns], [0.0]);
            let (panels, rows) =
                (Panels::new(set, &row, &[0.0], Arithmetic::I16), [bytemuck::cast_slice(&row)]);
            let block = StoredRows { rows: &rows, stored: Stored::F32, unit: 1.0, upcoming: &[] };
            panels.score(block, 0..1, &mut [&mut score], &mut Staged::new(1));
            assert!((score[0] / (9.0 * columns as f32) - 1.0).abs() < 1e-3, "{set:?}, {columns}");
        }
    }
}
