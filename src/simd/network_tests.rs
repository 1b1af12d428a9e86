//! The kernels of a transformer on every instruction set, against `f64`.

use rand::RngExt;

use super::attention::{Attention, HEAD_COLUMNS, Heads};
use super::gelu::gelu;
use super::vector::dot;
use super::{Arithmetic, InstructionSet, Panels, Staged, Stored};
use crate::system::random::seeded;

fn uniform(count: usize, seed: u64) -> Vec<f32> {
    let mut random = seeded(seed);
    (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
}

#[test]
fn rotated_bytes_keep_about_two_digits_despite_a_large_column() {
    for (rows, columns, outputs) in [(1, 1, 1), (7, 40, 17), (13, 384, 70), (3, 2100, 5)] {
        let (mut features, weights) = (uniform(rows * columns, 0), uniform(outputs * columns, 1));
        features.iter_mut().step_by(columns).for_each(|first| *first = 30.0);
        let bias = uniform(outputs, 2);
        for set in InstructionSet::available() {
            let mut all = vec![(Panels::new(set, &weights, &bias, Arithmetic::I16), 2e-3)];
            all.extend(set.favours_bytes().then(|| (Panels::in_bytes(set, &weights, &bias), 5e-2)));
            for (panels, tolerance) in all {
                let mut scores = vec![f32::NAN; rows * outputs];
                panels.apply(
                    bytemuck::cast_slice(&features),
                    Stored::F32,
                    &mut scores,
                    &mut Staged::new(rows),
                );
                for (place, &score) in scores.iter().enumerate() {
                    let row = &features[place / outputs * columns..][..columns];
                    let own = &weights[place % outputs * columns..][..columns];
                    let error = f64::from(score - bias[place % outputs]) - dot(row, own);
                    let typical = (dot(row, row) * dot(own, own) / columns as f64).sqrt();
                    assert!(error.abs() < tolerance * typical, "{set:?}, {columns}: {error} of {typical}");
                }
            }
        }
    }
}

#[test]
fn attention_is_the_softmax_weighted_mean_of_the_values() {
    for set in InstructionSet::available() {
        let mut attention = Attention::new();
        for tokens in (1..20).chain([32, 33, 49, 70]).rev() {
            let (count, columns, reach) = (2, HEAD_COLUMNS * (1 + tokens % 3), tokens + HEAD_COLUMNS);
            let bias = (tokens % 4 < 2).then(|| uniform(count * 2 * reach, 0));
            let (heads, qkv) =
                (Heads { count, columns, scale: 0.7, bias }, uniform(tokens * 3 * count * columns, 1));
            let mut out = vec![f32::NAN; if tokens % 5 == 0 { 1 } else { tokens } * count * columns];
            attention.apply(set, &heads, &qkv, &mut out);
            for (place, ours) in out.chunks_exact(columns).enumerate() {
                let (query, head) = (place / count, place % count);
                let part = |token: usize, part: usize| {
                    &qkv[((token * 3 + part) * count + head) * columns..][..columns]
                };
                let bias =
                    |key| heads.bias.as_ref().map_or(0.0, |all| all[(2 * head + 1) * reach + query - key]);
                let power = |key| (0.7 * dot(part(query, 0), part(key, 1)) + f64::from(bias(key))).exp();
                let powers: Vec<f64> = (0..tokens).map(power).collect();
                for (column, &ours) in ours.iter().enumerate() {
                    let values: Vec<f32> = (0..tokens).map(|key| part(key, 2)[column]).collect();
                    let right = dot(&powers, &values) / powers.iter().sum::<f64>();
                    assert!((f64::from(ours) - right).abs() < 2e-3, "{set:?}, {tokens}: {ours}, not {right}");
                }
            }
        }
    }
}

#[test]
fn gelu_matches_the_error_function() {
    let inputs: Vec<f32> = (-999..=999).map(|step| step as f32 / 100.0).chain([-1e30, 1e30]).collect();
    for set in InstructionSet::available() {
        let mut values = inputs.clone();
        gelu(set, &mut values);
        for (&x, value) in inputs.iter().zip(values) {
            let erf = candle_core::cpu::erf::erf_f64(f64::from(x) / std::f64::consts::SQRT_2);
            let right = f64::from(x) * (1.0 + erf) / 2.0;
            assert!((f64::from(value) - right).abs() < 2e-6 * (1.0 + right.abs()), "{set:?}, {x}: {value}");
        }
    }
}

/// Equal features and weights stay parallel under the rotation, where the Cauchy-Schwarz bound is tight.
#[test]
fn sums_of_bytes_do_not_overflow() {
    let lone = |column| (0..128).map(|other| f32::from(other == column)).collect();
    for row in [uniform(128, 0), vec![1.0; 128], lone(0), lone(77)] {
        let (weights, square) = ([row.clone(), row.iter().map(|x| -x).collect()].concat(), dot(&row, &row));
        for set in InstructionSet::available().into_iter().filter(|set| set.favours_bytes()) {
            let (panels, mut scores) = (Panels::in_bytes(set, &weights, &[0.0; 2]), [0.0; 2]);
            panels.apply(bytemuck::cast_slice(&row), Stored::F32, &mut scores, &mut Staged::new(1));
            for (score, right) in scores.into_iter().zip([square, -square]) {
                assert!((f64::from(score) / right - 1.0).abs() < 0.03, "{set:?}: {score}, not {right}");
            }
        }
    }
}
