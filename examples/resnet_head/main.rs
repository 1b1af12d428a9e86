//! Gives a pretrained ResNet-18 a new last layer: embeds a folder of pictures, trains a head on the
//! embeddings, saves it as `resnet_head.safetensors`, and classifies a picture with the joined network.
//!
//!     cargo run --release --example resnet_head FOLDER [SIDE [PICTURE]]
//!
//! The folder holds `train/CLASS/*.jpg` and `test/CLASS/*.jpg`, or PNG files. Pictures are cropped and
//! resized to `SIDE` pixels square: by default 224, which the network was trained on; fewer are
//! faster. The picture to classify is by default the first test picture.

mod resnet;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Module, Tensor};
use candle_linear::{Dataset, Matrix, Model, Targets, TrainOptions, io, train};
use candle_nn::VarBuilder;
use image::imageops::FilterType;
use rayon::prelude::*;
use resnet::Backbone;

const NETWORK: &str = "timm/resnet18.a1_in1k";
const HEAD: &str = "resnet_head.safetensors";
const BATCH: usize = 32;

/// Each picture in `folder/CLASS/`, with its class.
fn list(folder: &Path) -> Result<Vec<(PathBuf, String)>> {
    let mut pictures = Vec::new();
    for entry in
        walkdir::WalkDir::new(folder).min_depth(2).max_depth(2).follow_links(true).sort_by_file_name()
    {
        let entry = entry?;
        let hidden = entry.file_name().to_string_lossy().starts_with('.');
        if !hidden && image::ImageFormat::from_path(entry.path()).is_ok() {
            let class = entry.path().parent().and_then(Path::file_name).unwrap_or_default();
            pictures.push((entry.path().to_owned(), class.to_string_lossy().into_owned()));
        }
    }
    ensure!(!pictures.is_empty(), "{} has no pictures laid out as CLASS/*.jpg", folder.display());
    Ok(pictures)
}

/// [1, 3, side, side], between 0 and 1.
fn read(path: &Path, side: u32, device: &Device) -> Result<Tensor> {
    let picture = image::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let pixels = picture.resize_to_fill(side, side, FilterType::CatmullRom).into_rgb8().into_raw();
    let pixels = Tensor::from_vec(pixels, (1, side as usize, side as usize, 3), device)?;
    Ok((pixels.permute((0, 3, 1, 2))?.to_dtype(DType::F32)? / 255.0)?)
}

fn embed(backbone: &Backbone, pictures: &[(PathBuf, String)], side: u32, device: &Device) -> Result<Dataset> {
    let mut embeddings = Vec::new();
    for batch in pictures.chunks(BATCH) {
        let pixels =
            batch.par_iter().map(|(path, _)| read(path, side, device)).collect::<Result<Vec<_>>>()?;
        embeddings.push(backbone.forward(&Tensor::cat(&pixels, 0)?)?);
    }
    let features = Matrix::from_tensor(&Tensor::cat(&embeddings, 0)?)?;
    Ok(Dataset::new(features, Targets::classes(pictures.iter().map(|(_, class)| class)))?)
}

fn weights(path: impl AsRef<Path>, device: &Device) -> Result<VarBuilder<'static>> {
    Ok(VarBuilder::from_buffered_safetensors(std::fs::read(path)?, DType::F32, device)?)
}

fn main() -> Result<()> {
    const USAGE: &str = "usage: resnet_head FOLDER [SIDE [PICTURE]], where SIDE is from 32 to 1024";
    let mut arguments = std::env::args().skip(1);
    let folder = PathBuf::from(arguments.next().context(USAGE)?);
    let side = arguments.next().map_or(Ok(224), |side| side.parse()).context(USAGE)?;
    ensure!((32..=1024).contains(&side), USAGE);
    let (train_pictures, test_pictures) = (list(&folder.join("train"))?, list(&folder.join("test"))?);
    let picture = arguments.next().map_or_else(|| test_pictures[0].0.clone(), PathBuf::from);
    let device = Device::cuda_if_available(0)?;
    let pixels = read(&picture, side, &device)?;
    Model::check_destination(HEAD)?;

    let file = io::fetch_model_file(NETWORK, "main", "model.safetensors", &|_| {})?;
    let backbone = Backbone::load(&weights(file, &device)?)?;

    eprintln!("embedding {} training and {} test pictures", train_pictures.len(), test_pictures.len());
    let (head, training) =
        train(&embed(&backbone, &train_pictures, side, &device)?, &TrainOptions::default())?;
    head.save(HEAD)?;
    let (_, accuracy) = head.evaluate(&embed(&backbone, &test_pictures, side, &device)?, &|_| {})?.headline();
    println!("{training}\ntest accuracy {accuracy:.4}\nsaved {HEAD}");

    // From here on it is plain candle: the saved file is the network's last layer.
    let classes = &head.inputs().names;
    let last = candle_nn::linear(resnet::WIDTH, classes.len(), weights(HEAD, &device)?)?;
    let network = candle_nn::seq().add(backbone).add(last);
    let probabilities = candle_nn::ops::softmax(&network.forward(&pixels)?.squeeze(0)?, 0)?;
    let best = probabilities.argmax(0)?.to_scalar::<u32>()? as usize;
    let percent = 100.0 * probabilities.get(best)?.to_scalar::<f32>()?;
    println!("{}: {} ({percent:.1}%)", picture.display(), classes[best]);
    Ok(())
}
