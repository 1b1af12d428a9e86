//! Every loss and task on a device, against the CPU's kernels and PyTorch's answers.
//!
//! Each test runs on CPU tensors. Its twin needs a card, so it is ignored unless asked for:
//!
//!     cargo test --release --features cuda --test gpu -- --ignored
//!
//! `CANDLE_LINEAR_DEVICE` names another card than the first, such as `cuda:1`.

#[path = "library/layer/answers.rs"]
mod answers;
#[path = "library/losses/pytorch.rs"]
mod pytorch;
#[cfg(feature = "encoders")]
#[path = "encoders/tiny.rs"]
mod tiny;

use anyhow::Result;
use candle_core::{DType, Device, Tensor, Var};
use candle_linear::loss::{self, Options, Reduction};
use candle_linear::{
    Backend, BasisKind, Dataset, Loss, Matrix, Multiclass, Preference, Targets, TrainOptions, train,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const ROWS: usize = 600;
const COLUMNS: usize = 13;
const CLASSES: usize = 4;

macro_rules! on_each_device {
    ($($(#[$gate:meta])* $test:ident),+) => {
        mod cpu {
            $(#[test]
            $(#[$gate])*
            fn $test() -> anyhow::Result<()> {
                super::$test(&candle_core::Device::Cpu)
            })+
        }

        mod card {
            $(#[test]
            $(#[$gate])*
            #[ignore = "needs a CUDA card"]
            fn $test() -> anyhow::Result<()> {
                let name = std::env::var("CANDLE_LINEAR_DEVICE").unwrap_or("cuda".into());
                super::$test(&candle_linear::open_device(&name)?)
            })+
        }
    };
}
on_each_device!(
    #[cfg(feature = "encoders")]
    encoders,
    classifiers,
    other_tasks,
    number_types_weights_bases_and_validation,
    tensors_that_are_on_the_device_already,
    tensor_losses_and_their_gradients,
    tensor_losses_match_pytorch
);

fn class(row: usize) -> u32 {
    (row % CLASSES) as u32
}

/// Noise from 0 to 1, raised in the column of the row's class.
fn features(columns: usize) -> Result<Tensor> {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let signal = |place: usize| if place % columns == class(place / columns) as usize { 0.3 } else { 0.0 };
    let values = (0..ROWS * columns).map(|place| random.random_range(0f32..0.7) + signal(place)).collect();
    Ok(Tensor::from_vec(values, (ROWS, columns), &Device::Cpu)?)
}

fn weights() -> Vec<f32> {
    (0..ROWS).map(|row| (row % 3) as f32).collect()
}

fn dataset(targets: Targets) -> Result<Dataset> {
    Ok(Dataset::new(Matrix::from_tensor(&features(COLUMNS)?)?, targets)?)
}

fn classes() -> Targets {
    Targets::classes((0..ROWS).map(class))
}

fn options(loss: Loss) -> TrainOptions {
    TrainOptions { loss: Some(loss), l2: vec![1e-2], ..Default::default() }
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let size = expected.iter().fold(0f32, |size, value| size.max(value.abs()));
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= 1e-3 * size, "{what}: {found} for {expected}");
    }
}

/// Both sides certify one optimum, and the device's model scores alike on both.
fn assert_parity(data: &Dataset, options: TrainOptions, device: &Device) -> Result<()> {
    let what = format!("{:?} {:?} {:?}", data.targets().task(), options.loss, options.multiclass);
    let expected = train(data, &options)?.1.fit.unwrap();
    let options = TrainOptions { device: device.clone(), backend: Some(Backend::Tensor), ..options };
    let (model, training) = train(data, &options)?;
    let found = training.fit.unwrap();
    assert!(found.converged && expected.converged, "{what}: {:?} and {:?}", found.stop, expected.stop);
    assert_eq!(found.l2, expected.l2, "{what}");
    let distance = (found.objective / expected.objective - 1.0).abs();
    assert!(distance <= 1.1e-4, "{what}: {} for {}", found.objective, expected.objective);
    let (there, here) = (model.predict_on(data.features(), device)?, model.predict(data.features())?);
    assert_close(&there.scores, &here.scores, &what);
    Ok(answers::assert_module_answers(&model, data.features(), device)?)
}

fn classifiers(device: &Device) -> Result<()> {
    let data = dataset(classes())?;
    for loss in [Loss::Softmax, Loss::Hinge, Loss::HingeMax, Loss::SquaredHinge] {
        assert_parity(&data, options(loss), device)?;
    }
    for multiclass in [Multiclass::OneVsAll, Multiclass::AllPairs, Multiclass::Ecoc].map(Some) {
        for loss in [Loss::Logistic, Loss::Hinge, Loss::SquaredHinge, Loss::Squared] {
            assert_parity(&data, TrainOptions { multiclass, ..options(loss) }, device)?;
        }
    }
    Ok(())
}

fn other_tasks(device: &Device) -> Result<()> {
    let names = classes().names().to_vec();
    let rows = || (0..ROWS).map(|row| (class(row), class(row + 1)));
    let margins = [Loss::Hinge, Loss::SquaredHinge, Loss::Logistic];
    let sets = rows().map(|(own, _)| if own == 0 { vec![0] } else { vec![own - 1, own] }).collect();
    let preferences = rows().map(|pair| Preference::Pairs(vec![pair])).collect();
    let relevance: Vec<f64> = rows().map(|(own, _)| own.into()).collect();
    let groups = (0..ROWS as u32).map(|row| row / 20).collect();
    let pairs = (0..ROWS as u32).step_by(2).map(|row| (row + 1, row)).collect();
    let tasks: [(Targets, &[Loss]); 5] = [
        (Targets::LabelSets { names: names.clone(), sets }, &margins),
        (Targets::values(relevance.clone()), &[Loss::Squared, Loss::EpsilonInsensitive]),
        (Targets::Preferences { names, rows: preferences }, &margins),
        (Targets::Relevance { relevance, groups }, &margins),
        (Targets::Pairs(pairs), &margins),
    ];
    for (targets, losses) in tasks {
        let data = dataset(targets)?;
        losses.iter().try_for_each(|&loss| assert_parity(&data, options(loss), device))?;
    }
    let outliers = TrainOptions { basis_size: Some(50), ..Default::default() };
    assert_parity(&dataset(Targets::Unlabelled)?, outliers, device)
}

fn number_types_weights_bases_and_validation(device: &Device) -> Result<()> {
    let softmax = || options(Loss::Softmax);
    for kind in [DType::U8, DType::F16, DType::BF16, DType::F64] {
        let stored = Matrix::from_tensor(&(features(COLUMNS)? * 255.0)?.to_dtype(kind)?)?;
        assert_parity(&Dataset::new(stored.with_unit(1.0 / 255.0), classes())?, softmax(), device)?;
    }
    let data = dataset(classes())?.with_weights(weights())?;
    assert_parity(&data, TrainOptions { bias: false, ..softmax() }, device)?;
    assert_parity(&data, TrainOptions { l2: vec![1e3, 1e-2], ..options(Loss::Hinge) }, device)?;
    let rbf = TrainOptions { basis: Some(BasisKind::Rbf), basis_size: Some(50), ..softmax() };
    assert_parity(&data, rbf, device)
}

fn tensor_losses_and_their_gradients(device: &Device) -> Result<()> {
    type Function = fn(&Tensor, &Tensor, &Options) -> candle_core::Result<Tensor>;
    let cpu = &Device::Cpu;
    let labels = Tensor::from_iter((0..ROWS).map(class), cpu)?;
    let signs = Tensor::from_iter((0..ROWS * CLASSES).map(|place| (place % 3) as f32 - 1.0), cpu)?;
    let signs = signs.reshape((ROWS, CLASSES))?;
    let pairs = (0..ROWS).flat_map(|row| [row as u32, class(row), class(row + 1)]);
    let pairs = Tensor::from_iter(pairs, cpu)?.reshape((ROWS, 3))?;
    let ranking: Function = |scores, relevance, options| {
        let options = Options { reduction: Reduction::Mean, ..options.clone() };
        loss::group_ranking(&scores.sum(1)?, relevance, &relevance.zeros_like()?, &options)
    };
    let functions: [(&str, Function, &Tensor); 12] = [
        ("cross_entropy", loss::cross_entropy, &labels),
        ("hinge", loss::hinge, &labels),
        ("max_hinge", loss::max_hinge, &labels),
        ("squared_hinge", loss::squared_hinge, &labels),
        ("preference", loss::preference, &pairs),
        ("binary_hinge", loss::binary_hinge, &signs),
        ("binary_squared_hinge", loss::binary_squared_hinge, &signs),
        ("logistic", loss::logistic, &signs),
        ("squared", loss::squared, &signs),
        ("one_class", |s, _, options| loss::one_class(&s.sum(1)?, 0.1, options), &labels),
        ("group_ranking", ranking, &labels),
        ("epsilon_insensitive", |s, t, options| loss::epsilon_insensitive(s, t, 0.1, options), &signs),
    ];
    let scores = features(CLASSES)?.affine(6.0, -3.0)?;
    for (name, function, targets) in functions {
        // CPU tensors of `f64` take the formula that a card takes.
        let run = |device: &Device, kind: DType| -> Result<[Vec<f32>; 2]> {
            let scores = Var::from_tensor(&scores.to_dtype(kind)?.to_device(device)?)?;
            let weights = Some(Tensor::new(weights(), device)?);
            let options = Options { weights, reduction: Reduction::None, ..Default::default() };
            let values = function(&scores, &targets.to_device(device)?, &options)?;
            let gradient = values.sum_all()?.backward()?.remove(&scores).unwrap();
            let flat = |tensor: Tensor| tensor.flatten_all()?.to_dtype(DType::F32)?.to_vec1();
            Ok([flat(values)?, flat(gradient)?])
        };
        let found = run(device, if device.is_cpu() { DType::F64 } else { DType::F32 })?;
        found
            .iter()
            .zip(&run(cpu, DType::F32)?)
            .for_each(|(found, expected)| assert_close(found, expected, name));
    }
    Ok(())
}

fn tensors_that_are_on_the_device_already(device: &Device) -> Result<()> {
    for kind in [DType::U8, DType::BF16, DType::F32, DType::I32] {
        let tensor = (features(COLUMNS)? * 255.0)?.to_dtype(kind)?.to_device(device)?;
        let data = Dataset::new(Matrix::sharing_tensor(&tensor)?.with_unit(1.0 / 255.0), classes())?;
        assert_parity(&data, TrainOptions { l2: vec![1e3, 1e-2], ..options(Loss::Softmax) }, device)?;
    }
    Ok(())
}

fn tensor_losses_match_pytorch(device: &Device) -> Result<()> {
    pytorch::assert_all_agree(device);
    Ok(())
}

/// Candle's operations on the device, against the CPU's integer kernels and the Python references.
#[cfg(feature = "encoders")]
fn encoders(device: &Device) -> Result<()> {
    use candle_linear::{EncoderOptions, EncoderPrecision};
    for family in tiny::FAMILIES {
        let options = EncoderOptions { precision: Some(EncoderPrecision::I16), ..Default::default() };
        let on_cpu = tiny::embed(&tiny::open(family, &options)?)?;
        let options =
            EncoderOptions { precision: Some(EncoderPrecision::F32), device: device.clone(), side: None };
        let encoder = tiny::open(family, &options)?;
        let on_device = tiny::embed(&encoder)?;
        assert!(on_device.device().same_device(device));
        assert!(tiny::error(&on_device, &on_cpu)? < 2e-3, "{family}");
        assert!(tiny::error_from_python(&encoder, family)? < 1e-2, "{family}");
    }
    Ok(())
}
