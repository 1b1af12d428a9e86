//! The losses of fine-tuning and of embedding models, on large, padded and faulty batches.

use candle_core::{DType, Device::Cpu, Module, Result, Tensor, Var};
use candle_linear::loss::{self, Options, Reduction};

use super::{evaluate, flat, noise};
use crate::*;

fn labels(rows: usize, classes: usize) -> Tensor {
    let label = |row: usize| if row % 7 == 3 { -100 } else { (row * row % classes) as i64 };
    Tensor::from_iter((0..rows).map(label), &Cpu).unwrap()
}

#[test]
fn every_loss_and_option_has_pytorchs_value_and_gradient() {
    super::pytorch::assert_all_agree(&Cpu);
}

/// `f64` takes the formula, which PyTorch's answers check.
#[test]
fn kernels_match_formulas_on_batches_of_many_blocks() -> Result<()> {
    for (rows, width) in [(1100, 67), (9, 9000)] {
        let (x, classes) = (noise(&[rows, width], 1), labels(rows, 4));
        let (other, shares) = (noise(&[rows, width], 2), noise(&[rows, width], 3).abs()?.minimum(1.0)?);
        let (signs, weight) = (other.sign()?, (noise(&[300, width], 4) / (width as f64).sqrt())?);
        let like = |tensor: &Tensor, x: &Tensor| tensor.to_dtype(x.dtype()).unwrap();
        let smooth = |options: &Options| Options { label_smoothing: 0.1, ..options.clone() };
        type Function<'a> = &'a dyn Fn(&Tensor, &Options) -> Result<Tensor>;
        let functions: [(&str, Function); 9] = [
            ("smoothed", &|x, o| loss::cross_entropy(x, &classes, &smooth(o))),
            ("soft", &|x, o| loss::cross_entropy(x, &(&shares / width as f64)?, o)),
            ("head", &|x, o| loss::linear_cross_entropy(x, &like(&weight, x), None, &classes, o)),
            ("binary", &|x, o| loss::binary_cross_entropy(x, &shares, o)),
            ("margin", &|x, o| loss::margin_ranking(&like(&shares, x), x, &signs, o)),
            ("triplet", &|x, o| loss::triplet(&like(&other, x), x, &like(&signs, x), o)),
            ("hardest", &|x, o| loss::hardest_triplet(x, &classes, o)),
            ("info_nce", &|x, o| loss::info_nce(&like(&other, x), x, 0.1, o)),
            ("listwise", &|x, o| loss::listwise_softmax(x, &shares, o)),
        ];
        for (name, function) in functions {
            each([(name, rows, Reduction::Sum), (name, rows, Reduction::None)], |&(.., reduction)| {
                let options = Options { reduction, ..Options::default() };
                let [ours, right] = [DType::F32, DType::F64]
                    .map(|dtype| evaluate(&x.to_dtype(dtype).unwrap(), |x| function(x, &options)));
                assert_close(&ours.0, &right.0, 1e-4);
                assert_close(&ours.1, &right.1, 2e-5);
            });
        }
    }
    Ok(())
}

#[test]
fn padding_may_hold_any_number() -> Result<()> {
    let plain = Options::default();
    let (labels, marks) = (Tensor::new(&[1i64, -100], &Cpu)?, Tensor::new(&[[1i64, 1], [-100, -100]], &Cpu)?);
    for dtype in [DType::F32, DType::F64] {
        let weight = noise(&[2, 2], 1).to_dtype(dtype)?;
        type Function<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;
        let functions: [Function; 8] = [
            &|s| loss::cross_entropy(s, &labels, &plain),
            &|s| loss::cross_entropy(s, &labels, &Options { label_smoothing: 0.1, ..Options::default() }),
            &|s| loss::linear_cross_entropy(s, &weight, None, &labels, &plain),
            &|s| loss::max_hinge(s, &labels, &plain),
            &|s| loss::logistic(s, &marks, &plain),
            &|s| loss::binary_cross_entropy(s, &marks, &plain),
            &|s| loss::margin_ranking(s, &weight, &marks, &plain),
            &|s| loss::listwise_softmax(s, &marks, &plain),
        ];
        for (index, function) in functions.into_iter().enumerate() {
            let with = |padding: [f64; 2]| {
                evaluate(
                    &Tensor::new(&[[0.5, -1.], padding], &Cpu).unwrap().to_dtype(dtype).unwrap(),
                    function,
                )
            };
            assert_eq!(with([f64::NAN, f64::NEG_INFINITY]), with([0.0; 2]), "{index} in {dtype:?}");
        }
    }
    Ok(())
}

#[test]
fn binary_cross_entropy_is_exact_for_extreme_scores() -> Result<()> {
    let options = Options { reduction: Reduction::None, ..Options::default() };
    let (scores, targets) =
        (Tensor::new(&[200f32, -200., 200., -200., -20.], &Cpu)?, Tensor::new(&[1u8, 0, 0, 1, 0], &Cpu)?);
    let (values, slopes) = evaluate(&scores, |s| loss::binary_cross_entropy(s, &targets, &options));
    assert_eq!([&values[..4], &slopes[..4]], [[0., 0., 200., 200.], [0., 0., 1., -1.]]);
    assert_close(&[values[4] * 20f64.exp(), slopes[4] * 20f64.exp()], &[1.0; 2], 1e-5);
    Ok(())
}

#[test]
fn the_fused_head_serves_tied_and_frozen_weights() -> Result<()> {
    let (tokens, labels, options) =
        (Tensor::new(&[3u32, 0, 3, 5, 1], &Cpu)?, labels(5, 6), Options::default());
    for dtype in [DType::F32, DType::F64] {
        let variable = |shape: &[usize]| Var::from_tensor(&noise(shape, 1).to_dtype(dtype)?);
        let (weight, bias) = (variable(&[6, 4])?, variable(&[6])?);
        let hidden = weight.index_select(&tokens, 0)?.tanh()?;
        let scores = candle_nn::Linear::new(weight.as_tensor().clone(), Some(bias.as_tensor().clone()))
            .forward(&hidden)?;
        let plain = candle_nn::loss::cross_entropy(
            &scores.index_select(&Tensor::new(&[0u32, 1, 2, 4], &Cpu)?, 0)?,
            &Tensor::new(&[0u32, 1, 4, 4], &Cpu)?,
        )?;
        let fused = loss::linear_cross_entropy(&hidden, &weight, Some(&bias), &labels, &options)?;
        let direct = loss::linear_cross_entropy_backward(&hidden, &weight, Some(&bias), &labels, &options)?;
        let right = plain.backward()?;
        for (value, gradients) in [(fused.clone(), fused.backward()?), direct] {
            assert_close(&flat(&value), &flat(&plain), 1e-6);
            for own in [&weight, &bias] {
                assert_close(&flat(gradients.get(own).unwrap()), &flat(right.get(own).unwrap()), 1e-6);
            }
        }
        let (frozen, fixed) = (weight.as_tensor().detach(), hidden.detach());
        let gradients =
            loss::linear_cross_entropy(&fixed, &frozen, Some(&bias), &labels, &options)?.backward()?;
        assert_eq!(gradients.get_ids().collect::<Vec<_>>(), [&bias.id()]);
        assert_close(&flat(gradients.get(&bias).unwrap()), &flat(right.get(&bias).unwrap()), 1e-6);
    }
    Ok(())
}

#[test]
fn options_and_shapes_that_make_no_sense_are_refused() -> Result<()> {
    let (x, plain, labels) = (noise(&[4, 3], 1), Options::default(), labels(4, 3));
    let smooth = |label_smoothing| Options { label_smoothing, ..Options::default() };
    let by_class = |count| Options { class_weights: Some(noise(&[count], 1)), ..Options::default() };
    assert_refused(loss::cross_entropy(&x, &labels, &smooth(1.5)), &["label_smoothing", "1.5"]);
    assert_refused(loss::hinge(&x, &labels, &smooth(0.1)), &["label_smoothing", "no meaning"]);
    assert_refused(loss::triplet(&x, &x, &x, &by_class(3)), &["class_weights", "no meaning"]);
    assert_refused(loss::cross_entropy(&x, &labels, &by_class(2)), &["class_weights", "[3]"]);
    let strict = Options { ignore_index: None, ..Options::default() };
    assert_refused(loss::cross_entropy(&x, &labels, &strict), &["row 3", "-100", "ignore_index"]);
    assert_refused(loss::cross_entropy(&x.sum_all()?, &labels, &plain), &["scalar"]);
    assert_refused(loss::binary_cross_entropy(&x, &x.ones_like()?.neg()?, &plain), &["from 0 to 1", "-1"]);
    assert_refused(loss::binary_cross_entropy(&x, &labels, &plain), &["one shape"]);
    assert_refused(loss::listwise_softmax(&x, &x, &plain), &["0 or more"]);
    assert_refused(loss::margin_ranking(&x, &x, &labels, &plain), &["one shape"]);
    assert_refused(loss::triplet(&x, &x, &x.t()?, &plain), &["one shape"]);
    assert_refused(loss::hardest_triplet(&x.t()?, &labels, &plain), &["shape [3]"]);
    assert_refused(loss::info_nce(&x, &x, 0.0, &plain), &["temperature"]);
    assert_refused(loss::info_nce(&x, &x.narrow(0, 0, 2)?, 0.1, &plain), &["a key for each query"]);
    assert_refused(loss::linear_cross_entropy(&x, &x.t()?, None, &labels, &plain), &["[classes, features]"]);
    assert_refused(loss::linear_cross_entropy(&x, &x, Some(&x), &labels, &plain), &["bias"]);
    assert_refused(loss::linear_cross_entropy(&x.narrow(0, 0, 0)?, &x, None, &labels, &plain), &["empty"]);
    Ok(())
}
