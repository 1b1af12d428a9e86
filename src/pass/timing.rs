//! One pass by itself, for `benches/kernels.rs`. Training gives no way to time that alone.

use std::sync::Arc;

use super::{Batch, Evaluator, Fused, Request};
use crate::cluster::Alone;
use crate::loss::{Labels, Softmax};
use crate::problem::Segment;
use crate::simd::Precision;
use crate::{Matrix, Result};

/// Returns a function that makes a softmax pass, exact or else coarse, in which every row takes part.
pub fn softmax_pass(features: &Matrix, classes: usize, exact: bool) -> Result<impl FnMut() -> Result<f64>> {
    let (rows, columns) = (features.rows(), features.columns());
    let precision = if exact { Precision::Full } else { Precision::Coarse };
    let labels = Labels { labels: (0..rows).map(|row| (row % classes) as u32).collect(), classes };
    let mut evaluator = Fused::new(Arc::new(Batch {
        features: features.quantised(classes, &Alone)?,
        loss: Arc::new(Softmax(labels)),
        outputs: classes,
        segments: Arc::new([Segment { rows: 0..rows, outputs: (0..classes).collect() }]),
    }));
    let mut step: Vec<f32> = (0..classes * columns).map(|place| 1e-3 * (place as f32).sin()).collect();
    step[(classes - 1) * columns..].fill(0.0);
    Ok(move || {
        step.iter_mut().for_each(|step| *step = -*step);
        evaluator.prepare(&mut step, precision);
        let (bias, gradient) = (&vec![0.0; classes], Some(precision));
        Ok(evaluator.pass(Request { bias, mu: 1.0, gradient, reads_quantised: false })?.value)
    })
}
