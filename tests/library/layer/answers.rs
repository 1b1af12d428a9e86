//! The check that a model's candle module answers as `predict` does.

use candle_core::{D, DType, Device, Module, Tensor};
use candle_linear::{Decisions, Matrix, Model, Result};

fn flat(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(tensor.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?)
}

#[track_caller]
fn assert_near(found: &[f64], right: &[f64]) {
    // An offset is no excuse for a larger error.
    let spread = right.iter().fold(1f64, |spread, value| spread.max((value - right[0]).abs()));
    assert_eq!(found.len(), right.len());
    found.iter().zip(right).for_each(|(a, b)| assert!((a - b).abs() <= 1e-4 * spread, "{a} is not {b}"));
}

/// The rows are given as a batch of one sequence.
pub fn assert_module_answers(model: &Model, rows: &Matrix, device: &Device) -> Result<()> {
    let mut cells = vec![0.0; rows.rows() * rows.columns()];
    cells.chunks_mut(rows.columns()).enumerate().for_each(|(row, cells)| rows.read_row(row, cells));
    let features = Tensor::from_vec(cells, (1, rows.rows(), rows.columns()), device)?;
    let (module, right) = (model.module(device)?, model.predict(rows)?);
    let widened = |values: &[f32]| values.iter().map(|&value| f64::from(value)).collect::<Vec<_>>();
    assert_near(&flat(&module.scores(&features)?)?, &widened(&right.scores));

    let (outputs, answers) = (module.forward(&features)?, module.predictions(&features)?);
    assert_eq!([&outputs.dims()[..2], &answers.dims()[..2]], [[1, rows.rows()]; 2]);
    let answers = flat(&answers)?;
    let mut implied = None;
    match &right.decisions {
        Decisions::Classes(classes) => {
            assert!(answers.iter().copied().eq(classes.iter().map(|&class| f64::from(class))));
            implied = Some(candle_nn::ops::softmax(&outputs, D::Minus1)?);
        }
        Decisions::LabelSets(sets) => {
            let flags = sets
                .iter()
                .flat_map(|set| (0..right.outputs as u32).map(|label| f64::from(set.contains(&label))));
            assert!(answers.iter().copied().eq(flags));
            implied = Some(candle_nn::ops::sigmoid(&outputs)?);
        }
        Decisions::Values(values) => {
            [answers, flat(&outputs)?].iter().for_each(|found| assert_near(found, values))
        }
        Decisions::Outliers(flags) => {
            // The threshold is one training row's own score, so rounding decides that row.
            for ((&answer, &flag), score) in answers.iter().zip(flags).zip(&right.scores) {
                assert!(answer == f64::from(flag) || score.abs() < 1e-6, "{answer} at a score of {score}");
            }
        }
        other => panic!("{other:?} is not checked"),
    }
    assert_eq!(module.probabilities(&features).is_ok(), right.probabilities.is_some());
    if let Some((implied, right)) = implied.zip(right.probabilities) {
        assert_near(&flat(&module.probabilities(&features)?)?, &widened(&right));
        assert_near(&flat(&implied)?, &widened(&right));
    }
    Ok(())
}
