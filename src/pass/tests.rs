//! The tensor evaluator gives one answer, however much of the features the device holds.

use std::sync::Arc;

use candle_core::Device;
use rand::RngExt;

use super::{Batch, Evaluator, Request, Tensors};
use crate::Matrix;
use crate::loss::{Hinge, Labels, Rivals};
use crate::problem::Segment;
use crate::simd::Precision::Full;
use crate::system::random::seeded;

const ROWS: usize = 50;
const COLUMNS: usize = 6;

/// Everything that a evaluator can be asked, over a pass, a multiplier update and another pass.
fn answers(mut evaluator: Tensors) -> crate::Result<Vec<f64>> {
    let mut weights: Vec<f32> = (0..3 * COLUMNS).map(|place| (place as f32).sin()).collect();
    evaluator.weigh(Some((0..ROWS).map(|row| 0.5 + (row % 4) as f32).collect()))?;
    evaluator.prepare(&mut weights, Full);
    let mut all = Vec::new();
    for gradient in [Some(Full), None, Some(Full)] {
        let bias = &[0.1, 0.0, -0.2];
        let pass = evaluator.pass(Request { bias, mu: 0.5, gradient, reads_quantised: false })?;
        let mut gradient = [0.0; 3 * COLUMNS];
        evaluator.gradient(&mut gradient);
        all.extend(
            [pass.value, pass.minorant, pass.distance].iter().chain(&pass.bias_gradient).chain(&gradient),
        );
    }
    all.extend(evaluator.state()?.concat().into_iter().map(f64::from));
    let rows = [0, 7, 8, 30, 49];
    all.extend(evaluator.project(&rows, &mut [0.5; 2 * COLUMNS], Full)?.into_iter().map(f64::from));
    all.extend(evaluator.combine(&rows, &[1.0, -2.0, 3.0, 0.5, 4.0], 1, Full)?.0);
    Ok(all)
}

#[test]
fn resident_and_streamed_blocks_give_the_same_pass() -> crate::Result<()> {
    let mut random = seeded(0);
    let bytes = Matrix::from_vec((0..ROWS * COLUMNS).map(|_| random.random::<u8>()).collect(), COLUMNS)?;
    let bytes = bytes.with_unit(1.0 / 255.0);
    for features in [Matrix::from_vec(bytes.to_vec(), COLUMNS)?, bytes] {
        let labels = Labels { labels: (0..ROWS as u32).map(|row| row % 3).collect(), classes: 3 };
        let batch = Arc::new(Batch {
            features,
            loss: Arc::new(Rivals { curve: Hinge(1.0), labels }),
            outputs: 3,
            segments: Arc::new([Segment { rows: 0..ROWS, outputs: vec![0, 1, 2] }]),
        });
        let with = |room, block| answers(Tensors::with_room(batch.clone(), &Device::Cpu, room, block)?);
        let (whole, resident) = (with(usize::MAX, 1 << 20)?, with(usize::MAX, 8 * COLUMNS)?);
        assert!(whole.iter().zip(&resident).all(|(a, b)| (a - b).abs() <= 1e-4 * (1.0 + a.abs())));
        for room in [0, 200] {
            assert_eq!(with(room, 8 * COLUMNS)?, resident);
        }
    }
    Ok(())
}
