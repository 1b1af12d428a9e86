//! The options that the program gives to `train`.

use candle_linear::{TrainOptions, open_device};

use crate::args::Train;

pub fn train_options(arguments: &Train) -> anyhow::Result<TrainOptions> {
    Ok(TrainOptions {
        model: arguments.model,
        loss: arguments.loss,
        multiclass: arguments.multiclass,
        l2: arguments.l2.0.clone(),
        folds: arguments.folds,
        scale: arguments.scale,
        basis: arguments.basis,
        basis_size: arguments.basis_size,
        gamma: arguments.gamma.clone(),
        epsilon: arguments.epsilon,
        nu: arguments.nu,
        neighbors: arguments.neighbors.clone(),
        metric: arguments.metric.clone(),
        max_terms: arguments.max_terms,
        balanced: arguments.class_weight.is_some(),
        bias: !arguments.no_bias,
        tolerance: arguments.tol,
        max_passes: arguments.max_passes,
        seed: arguments.seed,
        backend: arguments.backend,
        device: open_device(&arguments.device)?,
    })
}
