//! Trains a head on a pretrained network's embeddings of a folder of pictures, saves it as
//! `encoder_head.safetensors`, and classifies a picture with the two joined in plain candle.
//!
//!     cargo run --release --example encoder_head FOLDER PICTURE
//!
//! The folder holds `CLASS/*.jpg` or other pictures, or `train/CLASS/*` and `test/CLASS/*`.

use anyhow::{Result, bail};
use candle_core::{DType, Device, Module};
use candle_linear::io::{self, ReadOptions};
use candle_linear::{Encoder, EncoderOptions, TrainOptions, train};
use candle_nn::VarBuilder;

const HEAD: &str = "encoder_head.safetensors";

fn main() -> Result<()> {
    let [_, folder, picture] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: encoder_head FOLDER PICTURE")
    };
    let device = Device::cuda_if_available(0)?;
    let options = EncoderOptions { device: device.clone(), ..Default::default() };
    let encoder = Encoder::open("facebook/dinov2-small", &options, &|_| {})?;
    let pixels = encoder.pixels(&[picture])?;

    let reading = ReadOptions { encoder: Some(encoder.clone()), ..Default::default() };
    let data = io::read_training(&[folder], &reading, &|_| {})?;
    let (model, training) = train(&data.train, &TrainOptions::default())?;
    model.save(HEAD)?;
    println!("{training}");
    if let Some(test) = &data.test {
        println!("test accuracy {:.4}", model.evaluate(test, &|_| {})?.headline().1);
    }

    // From here on it is plain candle: the saved file is the network's last layer.
    let classes = &model.inputs().names;
    let weights = VarBuilder::from_buffered_safetensors(std::fs::read(HEAD)?, DType::F32, &device)?;
    let head = candle_nn::linear(encoder.id().width, classes.len(), weights)?;
    let network = candle_nn::seq().add(encoder).add(head);
    let best = network.forward(&pixels)?.squeeze(0)?.argmax(0)?.to_scalar::<u32>()?;
    println!("{picture}: {}", classes[best as usize]);
    Ok(())
}
