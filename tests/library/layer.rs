//! The score layer, and the losses inside a network.

mod answers;
mod heads;
mod packed;

use candle_core::{DType, Device::Cpu, Module, Result, Tensor, Var};
use candle_linear::{LinearScores, loss};
use candle_nn::{AdamW, Optimizer, VarBuilder, VarMap};

use crate::losses::flat;
use crate::*;

fn identity() -> Result<LinearScores> {
    LinearScores::new(Tensor::eye(3, DType::F32, &Cpu)?, Tensor::zeros(3, DType::F32, &Cpu)?)
}

#[test]
fn probabilities_are_those_of_the_lectures() -> Result<()> {
    let rows = Tensor::new(&[[3.2f32, 5.1, -1.7], [1.83, -1.17, -2.2], [1000., 0., -1000.]], &Cpu)?;
    let right = [0.130, 0.869, 0.001, 0.937, 0.047, 0.017, 1., 0., 0.];
    assert_close(&flat(&identity()?.probabilities(&rows)?), &right, 6e-4);
    assert_eq!(identity()?.predictions(&rows)?.to_vec1::<u32>()?, [1, 0, 0]);
    Ok(())
}

#[test]
fn one_output_is_a_binary_classifier_and_ties_go_to_the_first_class() -> Result<()> {
    let layer = LinearScores::new(Tensor::new(&[[2f32]], &Cpu)?, Tensor::new(&[-2f32], &Cpu)?)?;
    let rows = Tensor::new(&[[1f32], [1.5], [-99.]], &Cpu)?;
    assert_close(&flat(&layer.probabilities(&rows)?), &[0.5, 0.5, 0.268941, 0.731059, 1., 0.], 1e-6);
    assert_eq!(layer.predictions(&rows)?.to_vec1::<u32>()?, [0, 1, 0]);
    Ok(())
}

#[test]
fn any_leading_dimensions_are_kept_and_bad_shapes_are_errors() -> Result<()> {
    for shape in [&[3][..], &[2, 3], &[4, 2, 3], &[5, 4, 2, 3]] {
        let rows = Tensor::ones(shape, DType::F32, &Cpu)?;
        assert_eq!(identity()?.probabilities(&rows)?.dims(), shape);
        assert_eq!(identity()?.predictions(&rows)?.dims(), &shape[..shape.len() - 1]);
    }
    assert!(identity()?.forward(&Tensor::ones((2, 4), DType::F32, &Cpu)?).is_err());
    assert_refused(
        LinearScores::new(Tensor::eye(3, DType::F32, &Cpu)?, Tensor::new(&[0f32], &Cpu)?),
        &["[3, 3]", "[1]"],
    );
    Ok(())
}

#[test]
fn every_class_loss_teaches_a_hidden_layer_exclusive_or() -> Result<()> {
    let rows = Tensor::new(&[[-1f32, -1.], [-1., 1.], [1., -1.], [1., 1.]], &Cpu)?;
    let labels = Tensor::new(&[0u32, 1, 1, 0], &Cpu)?;
    for loss in [loss::cross_entropy, loss::hinge, loss::max_hinge, loss::squared_hinge] {
        let (random, variables) = (&mut seeded(1), VarMap::new());
        let hidden = Var::from_vec((0..24).map(|_| normal(random) as f32).collect(), (2, 12), &Cpu)?;
        let head = LinearScores::load(12, 2, VarBuilder::from_varmap(&variables, DType::F32, &Cpu))?;
        let (start, embed) = (flat(&hidden), || rows.matmul(&hidden)?.relu());
        let mut optimizer = AdamW::new(
            [variables.all_vars(), vec![hidden.clone()]].concat(),
            candle_nn::ParamsAdamW { lr: 0.05, weight_decay: 0.0, ..Default::default() },
        )?;
        let value = || loss(&head.forward(&embed()?)?, &labels, &Default::default());
        for _ in 0..100 {
            optimizer.backward_step(&value()?)?;
        }
        assert_eq!(head.predictions(&embed()?)?.to_vec1::<u32>()?, [0, 1, 1, 0]);
        assert!(value()?.to_scalar::<f32>()? < 0.02 && flat(&hidden) != start);
    }
    Ok(())
}
