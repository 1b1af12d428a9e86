//! Pretrained encoders through the Rust API, on tiny ones with random weights.

mod tiny;

use anyhow::Result;
use candle_core::{DType, Device::Cpu, Module, Tensor};
use candle_linear::EncoderPrecision::{F32, I8, I16};
use candle_linear::io::{self, Purpose, ReadOptions};
use candle_linear::{Encoder, EncoderOptions, EncoderPrecision, Model, TrainOptions, train};
use tiny::{FAMILIES, embed, error, error_from_python, inputs, open};

fn at(precision: EncoderPrecision) -> EncoderOptions {
    EncoderOptions { precision: Some(precision), ..Default::default() }
}

fn reading(family: &str) -> Result<ReadOptions> {
    Ok(ReadOptions { encoder: Some(open(family, &at(I16))?), no_cache: true, ..Default::default() })
}

/// A copy of a tiny encoder with one text in one of its files replaced.
fn changed(family: &str, file: &str, old: &str, new: &str) -> Result<tempfile::TempDir> {
    let (source, copy) = (tiny::path(family), tempfile::tempdir()?);
    for entry in walkdir::WalkDir::new(&source).min_depth(1) {
        let entry = entry?;
        let place = copy.path().join(entry.path().strip_prefix(&source)?);
        if entry.file_type().is_dir() {
            std::fs::create_dir(place)?;
        } else {
            std::fs::copy(entry.path(), place)?;
        }
    }
    let text = std::fs::read_to_string(copy.path().join(file))?;
    assert!(text.contains(old), "{file} has no {old}");
    std::fs::write(copy.path().join(file), text.replace(old, new))?;
    Ok(copy)
}

#[test]
fn every_family_matches_its_python_reference() -> Result<()> {
    for family in FAMILIES {
        // Pillow rounds a resized picture's bytes in another order.
        let is_resized = open(family, &at(F32))?.id().side.is_some();
        for (precision, tolerance) in [(F32, 5e-5), (I16, 2e-3), (I8, 5e-2)] {
            let error = error_from_python(&open(family, &at(precision))?, family)?;
            assert!(
                error < tolerance + if is_resized { 1e-2 } else { 0.0 },
                "{family}, {precision:?}: {error}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_picture_that_needs_no_resizing_matches_to_rounding() -> Result<()> {
    let right = Tensor::new(tiny::expected::<Vec<Vec<f32>>>("vit")?, &Cpu)?.narrow(0, 0, 1)?;
    assert!(error(&embed(&open("vit", &at(F32))?)?.narrow(0, 0, 1)?, &right)? < 5e-5);
    Ok(())
}

#[test]
fn another_side_matches_interpolated_positions() -> Result<()> {
    for family in ["vit", "dinov2"] {
        let encoder = open(family, &EncoderOptions { side: Some(tiny::expected("other_side")?), ..at(I16) })?;
        let error = error_from_python(&encoder, &format!("{family}_other_side"))?;
        assert!(error < 1e-2, "{family}: {error}");
    }
    Ok(())
}

#[test]
fn an_embedding_does_not_depend_on_its_batch() -> Result<()> {
    for family in FAMILIES {
        let encoder = open(family, &EncoderOptions::default())?;
        let inputs = inputs(&encoder)?;
        let together = encoder.forward(&Tensor::cat(&[&inputs; 5], 0)?)?.to_vec2::<f32>()?;
        for (row, embedding) in together.iter().enumerate() {
            let alone = encoder.forward(&inputs.narrow(0, row % inputs.dim(0)?, 1)?)?;
            assert_eq!(alone.to_vec2::<f32>()?[0], *embedding, "{family}");
        }
    }
    Ok(())
}

#[test]
fn only_the_start_of_a_long_text_counts() -> Result<()> {
    let encoder = open("bert", &EncoderOptions::default())?;
    let (words, gap) = ("why was my card charged ".repeat(20), " ".repeat(100_000));
    let texts = [words.clone(), words.repeat(50_000), words.replacen(' ', &gap, 3)];
    let tokens = encoder.tokens(&texts)?.to_vec2::<u32>()?;
    assert!(tokens[0].len() == 40 && tokens.iter().all(|row| *row == tokens[0]));
    Ok(())
}

#[test]
fn a_saved_model_loads_with_its_encoder_as_one_module() -> Result<()> {
    let (folder, options) = (tempfile::tempdir()?, reading("dinov2")?);
    let data = io::read_training(&["digits"], &options, &|_| {})?.train;
    let file = folder.path().join("model.safetensors");
    train(&data, &TrainOptions { l2: vec![1e-2], ..Default::default() })?.0.save(&file)?;
    assert!(file.metadata()?.len() < 3000);

    let model = Model::load(&file)?;
    assert_eq!(model.metadata()["format_version"], 5);
    assert_eq!(model.encoder(&Cpu, &|_| {})?.id(), open("dinov2", &at(F32))?.id());
    let network = model.clone().with_encoder(open("dinov2", &at(I16))?)?.network(&Cpu, &|_| {})?;
    let pictures = ["0.png", "1.png", "2.png"].map(tiny::path);
    let rows = io::read(&pictures, Purpose::Predict(model.inputs()), &options, &|_| {})?;
    let right = Tensor::from_vec(model.predict(rows.features())?.probabilities.unwrap(), (3, 10), &Cpu)?;
    let logits = network.forward(&network.encoder.pixels(&pictures)?)?;
    assert!(error(&candle_nn::ops::softmax(&logits, 1)?, &right)? < 1e-4);

    let refusal = |encoder| model.clone().with_encoder(encoder).unwrap_err().to_string();
    assert!(refusal(open("vit", &at(I16))?).contains("other weights"));
    assert!(refusal(open("dinov2", &EncoderOptions { side: Some(8), ..at(I16) })?).contains("at 24 pixels"));
    Ok(())
}

#[test]
fn rejects_what_it_would_compute_wrongly() -> Result<()> {
    let cases = [
        ("bert", "config.json", "\"bert\"", "\"gpt2\"", "its architecture is \"gpt2\""),
        ("bert", "config.json", "\"gelu\"", "\"relu\"", "its hidden_act is \"relu\""),
        ("bert", "config.json", "heads\": 2", "heads\": 0", "a size is missing or impossible"),
        ("bert", "config.json", "layers\": 2", "layers\": 3", "no tensor `encoder.layer.2."),
        ("bert", "config.json", "size\": 32", "size\": 64", "does not suit config.json"),
        ("bert", "modules.json", "models.Normalize", "models.Dense", "Dense\" is not supported"),
        ("bert", "1_Pooling/config.json", "mean_tokens", "lasttoken", "its pooling is [\"lasttoken\"]"),
        ("bert", "sentence_bert_config.json", "40", "2", "leaves no room"),
        ("bert", "tokenizer.json", "\"vocab\"", "", "tokenizer.json cannot be read"),
        ("dinov2", "config.json", "ffn\": false", "ffn\": true", "its use_swiglu_ffn is true"),
        ("dinov2", "preprocessor_config.json", "27", "20", "does not bring pictures to a square"),
    ];
    for (family, file, old, new, words) in cases {
        let folder = changed(family, file, old, new)?;
        let refusal = Encoder::open(&folder.path().to_string_lossy(), &at(I8), &|_| {}).unwrap_err();
        assert!(refusal.to_string().contains(words), "{refusal}");
    }
    Ok(())
}

#[test]
fn rejects_tensors_that_are_not_its_inputs() -> Result<()> {
    let (text, pictures) = (open("bert", &at(I8))?, open("vit", &at(I8))?);
    let refusal = |encoder: &Encoder, batch: Tensor| encoder.forward(&batch).unwrap_err().to_string();
    for tokens in [vec![72], vec![-1], vec![], vec![5i64; 41]] {
        assert!(
            refusal(&text, Tensor::new(tokens, &Cpu)?.unsqueeze(0)?)
                .contains("1 to 40 tokens, each below 72")
        );
    }
    assert!(refusal(&text, inputs(&pictures)?).contains("takes tokens"));
    assert!(
        refusal(&pictures, inputs(&pictures)?.to_dtype(DType::F32)?).contains("u8 [pictures, 3, 24, 24]")
    );
    assert!(pictures.tokens(&["a"]).unwrap_err().to_string().contains("takes pictures, not text"));
    assert_eq!(text.forward(&text.tokens(&[""; 0])?)?.dims(), [0, 32]);
    Ok(())
}
