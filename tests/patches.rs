//! The patch basis through the public API.

use std::sync::Mutex;

use candle_core::{Device, Module};
use candle_linear::cluster::Alone;
use candle_linear::{
    BasisKind, Dataset, Event, ImageShape, Matrix, Model, Schema, Targets, TrainOptions, train, train_with,
};
use rand::{RngExt, SeedableRng};

const SHAPE: ImageShape = ImageShape { channels: 1, height: 10, width: 12 };

/// Two classes of noisy stripes in a random phase, which no weighting of pixels tells apart.
fn stripes(rows: usize, directions: [[f32; 2]; 2], seed: u64) -> Dataset {
    let (mut random, mut pixels) = (rand_pcg::Pcg64Mcg::seed_from_u64(seed), Vec::new());
    for [down, across] in directions.into_iter().cycle().take(rows) {
        let phase = random.random_range(0.0..std::f32::consts::TAU);
        let wave =
            |at: usize| (phase + down * (at / SHAPE.width) as f32 + across * (at % SHAPE.width) as f32).sin();
        pixels.extend(
            (0..SHAPE.features()).map(|at| (20.0 * wave(at) + random.random_range(80.0..170.0)) as u8),
        );
    }
    let features = Matrix::from_vec(pixels, SHAPE.features()).unwrap().with_unit(1.0 / 255.0);
    let targets = Targets::classes(["first", "second"].into_iter().cycle().take(rows));
    Dataset::new(features, targets).unwrap().with_schema(Schema::Image(SHAPE)).unwrap()
}

const LYING_OR_STANDING: [[f32; 2]; 2] = [[1.2, 0.0], [0.0, 1.2]];
const RISING_OR_FALLING: [[f32; 2]; 2] = [[0.9, 0.9], [0.9, -0.9]];

fn options(size: usize) -> TrainOptions {
    TrainOptions {
        basis: Some(BasisKind::Patches),
        basis_size: Some(size),
        l2: vec![0.1],
        ..Default::default()
    }
}

fn accuracy(model: &Model, data: &Dataset) -> f64 {
    model.evaluate(data, &|_| {}).unwrap().headline().1
}

fn bytes(model: &Model) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    model.save(&path).unwrap();
    std::fs::read(path).unwrap()
}

fn load(bytes: &[u8]) -> candle_linear::Result<Model> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    std::fs::write(&path, bytes).unwrap();
    Model::load(&path)
}

#[test]
fn learns_textures_that_pixels_cannot() {
    let (data, test) = (stripes(400, LYING_OR_STANDING, 0), stripes(400, LYING_OR_STANDING, 1));
    assert!(accuracy(&train(&data, &TrainOptions::default()).unwrap().0, &test) < 0.65);
    assert!(accuracy(&train(&data, &options(16)).unwrap().0, &test) > 0.95);
}

#[test]
fn keeps_left_and_right_when_they_decide_the_class() {
    let (model, _) = train(&stripes(1200, RISING_OR_FALLING, 0), &options(16)).unwrap();
    assert!(model.to_string().contains("different for a mirror image"), "{model}");
    assert!(accuracy(&model, &stripes(400, RISING_OR_FALLING, 1)) > 0.95);
}

#[test]
fn a_loaded_model_and_its_layers_give_the_same_scores() {
    let data = stripes(100, LYING_OR_STANDING, 0);
    let (model, _) = train(&data, &options(15)).unwrap();
    let (loaded, expected) = (load(&bytes(&model)).unwrap(), model.predict(data.features()).unwrap().scores);
    assert_eq!(loaded.predict(data.features()).unwrap().scores, expected);

    let (features, layer) = loaded.patch_layers(&Device::Cpu).unwrap();
    let pictures = data.features().to_tensor(&Device::Cpu).unwrap().reshape((100, 1, 10, 12)).unwrap();
    let scores = layer.forward(&features.forward(&pictures).unwrap()).unwrap();
    let scores: Vec<f32> = scores.flatten_all().unwrap().to_vec1().unwrap();
    assert_eq!(scores.len(), expected.len());
    assert!(scores.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 0.1));
    assert!(features.forward(&pictures.transpose(2, 3).unwrap()).is_err());
}

#[test]
fn the_seed_decides_the_model_and_the_storage_does_not() {
    let data = stripes(100, LYING_OR_STANDING, 0);
    let (model, _) = train(&data, &options(8)).unwrap();
    assert_eq!(bytes(&model), bytes(&train(&data, &options(8)).unwrap().0));
    assert_ne!(bytes(&model), bytes(&train(&data, &TrainOptions { seed: 7, ..options(8) }).unwrap().0));

    let mut floats = data.features().to_vec();
    let predict = |floats: &[f32]| model.predict(&Matrix::from_slice(floats, SHAPE.features()).unwrap());
    assert_eq!(predict(&floats).unwrap().decisions, model.predict(data.features()).unwrap().decisions);
    floats[5] = f32::NAN;
    assert!(predict(&floats).unwrap_err().to_string().contains("column 5"));
}

#[test]
fn reports_progress_to_the_end() {
    let last = Mutex::new(None);
    let observer = |event: Event| {
        if let Event::Step { done, total, .. } = event {
            *last.lock().unwrap() = Some((done, total));
        }
    };
    train_with(&stripes(50, LYING_OR_STANDING, 0), &options(4), &observer, &Alone).unwrap();
    assert_eq!(last.into_inner().unwrap(), Some((50, 50)));
}

#[test]
fn refuses_what_it_cannot_use() {
    let data = stripes(20, LYING_OR_STANDING, 0);
    let refusal = |schema, size| {
        train(&data.clone().with_schema(schema).unwrap(), &options(size)).unwrap_err().to_string()
    };
    assert!(refusal(Schema::Array, 8).contains("`basis: Patches` needs pictures"));
    assert!(refusal(Schema::Image(ImageShape { channels: 1, height: 2, width: 60 }), 8).contains("60 × 2"));
    assert!(refusal(Schema::Image(SHAPE), usize::MAX).contains("lower `basis_size`"));
    assert!(train(&data, &TrainOptions::default()).unwrap().0.patch_layers(&Device::Cpu).is_err());
}

#[test]
fn refuses_a_damaged_layout() {
    let sound = bytes(&train(&stripes(20, LYING_OR_STANDING, 0), &options(4)).unwrap().0);
    let layout: &[u8] = bytemuck::cast_slice(&[1u32, 5, 3, 0]);
    let at = sound.windows(16).position(|window| window == layout).unwrap();
    for (field, value) in [(0, 0), (0, 9), (1, 0), (1, 4), (1, 200), (2, 0), (2, 2), (2, 200), (3, 1), (3, 2)]
    {
        let mut damaged = sound.clone();
        damaged[at + 4 * field] = value;
        assert!(load(&damaged).unwrap_err().to_string().contains("damaged"), "{field} = {value}");
    }
}

#[cfg(feature = "formats")]
#[test]
fn reads_tiny_digits_with_the_defaults() {
    let digits = candle_linear::io::digits();
    let options = TrainOptions { basis: Some(BasisKind::Patches), ..Default::default() };
    let found = accuracy(&train(&digits.train, &options).unwrap().0, &digits.test.unwrap());
    assert!(found > 0.98, "{found}");
}

#[test]
fn views_train_under_each_coding_and_predict_as_they_were_scored() {
    use candle_linear::{Loss, Multiclass};
    let (data, test) = (stripes(200, LYING_OR_STANDING, 0), stripes(100, LYING_OR_STANDING, 1));
    for (loss, multiclass) in [(Loss::Softmax, None), (Loss::SquaredHinge, Some(Multiclass::AllPairs))] {
        let options =
            TrainOptions { augment: Some(5), loss: Some(loss), multiclass, validate: true, ..options(8) };
        let (model, training) = train(&data, &options).unwrap();
        assert!(training.fit.unwrap().converged && accuracy(&model, &test) > 0.9);
        assert!((training.score - accuracy(&model, &data)).abs() <= 0.01);
        assert_eq!(training.validation.unwrap().out_of_fold.rows.len(), data.rows());
        assert_eq!(model.metadata()["format_version"], 6);
    }
    let refusal = |options| train(&data, &options).map(drop).unwrap_err().to_string();
    assert!(refusal(TrainOptions { augment: Some(10), ..options(8) }).contains("from 1 to 9"));
    assert!(refusal(TrainOptions { augment: Some(3), ..Default::default() }).contains("augment"));
}

/// With random labels, only a view that leaked out of its picture's fold could be learnt.
#[test]
fn a_pictures_views_stay_in_one_fold() {
    let (pictures, mut random) = (stripes(200, [[0.0; 2]; 2], 0), rand_pcg::Pcg64Mcg::seed_from_u64(1));
    let labels = Targets::classes((0..200).map(|_| random.random_range(0..2u32)));
    let data =
        Dataset::new(pictures.features().clone(), labels).unwrap().with_schema(Schema::Image(SHAPE)).unwrap();
    let options = TrainOptions { augment: Some(9), l2: vec![1e-3], validate: true, ..options(64) };
    let (_, training) = train(&data, &options).unwrap();
    assert!(training.score > 0.95 && training.validation.unwrap().metrics.figure("accuracy").unwrap() < 0.62);
}
