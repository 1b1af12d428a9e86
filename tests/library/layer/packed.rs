//! The packed layer, against candle's in `f64`.

use candle_core::{DType, Device::Cpu, Module, Result, Tensor, Var};
use candle_linear::nn::{Arithmetic, PackedLinear};
use candle_nn::{Linear, VarBuilder};

use crate::losses::{flat, noise};
use crate::*;

/// The length of the error, as a share of the length of the right scores.
fn error(layer: &PackedLinear, features: &Tensor) -> Result<f64> {
    let wide = |tensor: &Tensor| tensor.to_dtype(DType::F64);
    let right =
        Linear::new(wide(layer.weight())?, layer.bias().map(wide).transpose()?).forward(&wide(features)?)?;
    let (ours, length) =
        (layer.forward(features)?, |tensor: &Tensor| tensor.sqr()?.sum_all()?.sqrt()?.to_scalar::<f64>());
    assert_eq!((ours.dims(), ours.dtype()), (right.dims(), features.dtype()));
    Ok(length(&(wide(&ours)? - &right)?)? / length(&right)?)
}

#[test]
fn scores_have_the_stated_precision_however_the_work_is_shared() -> Result<()> {
    for (rows, columns, outputs) in
        [(1, 768, 3072), (7, 3072, 130), (200, 384, 384), (1000, 100, 77), (50, 1, 1)]
    {
        let (weight, bias, features) =
            (noise(&[outputs, columns], 1), noise(&[outputs], 2), noise(&[rows, columns], 3));
        for (arithmetic, precision) in [(Arithmetic::I16, 4e-4), (Arithmetic::F32, 1e-6)] {
            let layer = PackedLinear::with_arithmetic(weight.clone(), Some(bias.clone()), arithmetic)?;
            assert!(
                error(&layer, &features)? < precision,
                "{rows} × {columns} × {outputs} in {arithmetic:?}"
            );
            assert_eq!(
                flat(&layer.forward(&features.get(rows - 1)?)?),
                flat(&layer.forward(&features)?.get(rows - 1)?)
            );
        }
    }
    Ok(())
}

#[test]
fn it_takes_any_type_layout_and_size_of_number() -> Result<()> {
    let (weight, features) = (noise(&[40, 50], 1), noise(&[2, 50, 3], 2).t()?);
    for (dtype, precision) in [(DType::F16, 1e-3), (DType::BF16, 4e-3), (DType::F64, 1e-14)] {
        assert!(
            error(&PackedLinear::new(weight.to_dtype(dtype)?, None)?, &features.to_dtype(dtype)?)?
                < precision
        );
    }
    let layer = PackedLinear::new(weight, None)?;
    for size in [1e-30, 1e-18, 1.0, 1e30] {
        assert!(error(&layer, &(&features * size)?)? < 4e-4, "{size}");
    }
    assert_eq!(flat(&layer.forward(&features.zeros_like()?)?), [0.0; 240]);
    assert_eq!(layer.forward(&features.narrow(1, 0, 0)?)?.dims(), [2, 0, 40]);
    for bad in [f32::NAN, f32::INFINITY] {
        let row = Tensor::from_iter((0..50).map(|column| if column == 9 { bad } else { 1.0 }), &Cpu)?;
        assert!(flat(&layer.forward(&row)?).iter().all(|score| !score.is_finite()));
    }
    assert_refused(layer.forward(&features.t()?), &["[..., 50]"]);
    assert_refused(layer.forward(&features.to_dtype(DType::U32)?), &["U32"]);
    assert_refused(PackedLinear::new(features, None), &["[outputs, features]"]);
    Ok(())
}

#[test]
fn it_loads_by_name_and_passes_gradients_to_its_features_alone() -> Result<()> {
    let (weight, features) =
        (Var::from_tensor(&noise(&[5, 3], 1))?, Var::from_tensor(&noise(&[2, 4, 3], 2))?);
    let variables = VarBuilder::from_tensors(
        [("dense.weight".into(), weight.as_tensor().clone())].into(),
        DType::F32,
        &Cpu,
    );
    let (layer, plain) =
        (PackedLinear::load(3, 5, variables.pp("dense"))?, Linear::new(weight.as_tensor().clone(), None));
    let [ours, right] =
        [&layer as &dyn Module, &plain].map(|layer| layer.forward(&features)?.sin()?.backward());
    let (ours, right, before) = (ours?, right?, flat(&weight));
    assert_close(&flat(ours.get(&features).unwrap()), &flat(right.get(&features).unwrap()), 1e-3);
    assert!(ours.get(&weight).is_none());
    weight.set(&weight.zeros_like()?)?;
    assert_eq!(flat(layer.weight()), before);
    Ok(())
}
