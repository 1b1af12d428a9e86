//! Trains a small character-level language model on padded sentences, through the fused head.
//!
//!     cargo run --release --example sequence_model
//!
//! It learns eight proverbs by heart, and then completes each from its first letters.

use anyhow::Result;
use candle_core::{D, DType, Device, IndexOp, Module, Tensor};
use candle_linear::loss::{Options, linear_cross_entropy};
use candle_linear::nn::PackedLinear;
use candle_nn::{AdamW, Optimizer, RNN, VarBuilder, VarMap};

const PROVERBS: [&str; 8] = [
    "look before you leap.",
    "haste makes waste.",
    "still waters run deep.",
    "many hands make light work.",
    "time flies.",
    "every cloud has a silver lining.",
    "practice makes perfect.",
    "actions speak louder than words.",
];
/// One token for each ASCII character.
const VOCABULARY: usize = 128;
const WIDTH: usize = 48;
const STEPS: usize = 150;
/// The label of padding: the default `ignore_index`.
const PADDING: i64 = -100;

/// Each proverb's characters, and the character that follows each, both padded to [proverbs, time].
fn batch(device: &Device) -> Result<(Tensor, Tensor)> {
    let time = PROVERBS.iter().map(|proverb| proverb.len() - 1).max().unwrap_or(0);
    let padded = |text: &str, padding: i64| {
        text.bytes().map(i64::from).chain(std::iter::repeat(padding)).take(time).collect()
    };
    let tokens: Vec<Vec<i64>> = PROVERBS.iter().map(|proverb| padded(proverb, 0)).collect();
    let labels: Vec<Vec<i64>> = PROVERBS.iter().map(|proverb| padded(&proverb[1..], PADDING)).collect();
    Ok((Tensor::new(tokens, device)?, Tensor::new(labels, device)?))
}

fn main() -> Result<()> {
    let (device, variables) = (Device::cuda_if_available(0)?, VarMap::new());
    let builder = VarBuilder::from_varmap(&variables, DType::F32, &device);
    let embedding = candle_nn::embedding(VOCABULARY, WIDTH, builder.pp("embedding"))?;
    let recurrent = candle_nn::gru(WIDTH, WIDTH, Default::default(), builder.pp("recurrent"))?;
    let head = candle_nn::linear(WIDTH, VOCABULARY, builder.pp("head"))?;
    // From tokens [batch, time] to hidden states [batch, time, width].
    let hidden = |tokens: &Tensor| {
        let states = recurrent.seq(&embedding.forward(tokens)?)?;
        Tensor::stack(&states.iter().map(|state| state.h()).collect::<Vec<_>>(), 1)
    };

    let (tokens, labels) = batch(&device)?;
    let options = Options { label_smoothing: 0.05, ..Options::default() };
    let mut optimizer = AdamW::new_lr(variables.all_vars(), 1e-2)?;
    for step in 1..=STEPS {
        // The scores [batch, time, vocabulary] are never made.
        let loss = linear_cross_entropy(&hidden(&tokens)?, head.weight(), head.bias(), &labels, &options)?;
        optimizer.backward_step(&loss)?;
        if step % 25 == 0 {
            println!("step {step}  loss {:.3}", loss.to_scalar::<f32>()?);
        }
    }

    let (head, mut right) = (PackedLinear::try_from(&head)?, 0);
    for proverb in PROVERBS {
        let mut text = proverb.as_bytes()[..3].to_vec();
        while !text.ends_with(b".") && text.len() < 60 {
            let states = hidden(&Tensor::new(&text[..], &device)?.unsqueeze(0)?)?;
            let next = head.forward(&states.i((0, text.len() - 1))?)?.argmax(D::Minus1)?;
            text.push(next.to_scalar::<u32>()? as u8);
        }
        println!("{}", String::from_utf8_lossy(&text));
        right += usize::from(text == proverb.as_bytes());
    }
    println!("{right} of {} completed correctly", PROVERBS.len());
    Ok(())
}
