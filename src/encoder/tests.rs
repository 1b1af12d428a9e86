//! Products of bytes in real encoders. `.ci/run encoders` runs this on plain arrays in the shape of AVX-512, so that a
//! machine without it checks the precision of bytes on such CPUs.

use std::path::Path;

use candle_core::Module;

use super::{Encoder, EncoderOptions, EncoderPrecision};
use crate::Result;

const NAMES: [&str; 6] = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "facebook/dinov2-small",
    "google/vit-base-patch16-224",
];
const PICTURES: [&str; 3] =
    ["docs/cifar10-templates.png", "tests/fixtures/picture.png", "tests/fixtures/encoders/0.png"];

#[test]
#[ignore = "downloads encoders, and needs x86 or CANDLE_LINEAR_SIMD=portable-wide"]
fn bytes_keep_the_direction_of_each_embedding() -> Result<()> {
    let long = "I was charged twice for one transfer, and the refund has not arrived. ".repeat(12);
    let texts = [
        "",
        "a",
        "Where is my card?",
        "Почему с меня дважды списали комиссию?",
        "我的银行卡还没有收到 🙏",
        &long,
    ];
    // A picture of one colour makes all its tokens round alike.
    let flat = tempfile::Builder::new().suffix(".png").tempfile().unwrap();
    image::RgbImage::from_pixel(1, 1, [130, 120, 90].into()).save(flat.path()).unwrap();
    let pictures = [&PICTURES.map(Path::new)[..], &[flat.path()]].concat();
    let mut least = Vec::new();
    for name in NAMES {
        let embed = |precision| -> Result<_> {
            let options = EncoderOptions { precision: Some(precision), ..Default::default() };
            let encoder = Encoder::open(name, &options, &|_| {})?;
            assert_eq!(encoder.precision(), precision);
            let inputs = if encoder.id().side.is_some() {
                encoder.pixels(&pictures)?
            } else {
                encoder.tokens(&texts)?
            };
            let embeddings = encoder.forward(&inputs)?;
            Ok(embeddings.broadcast_div(&embeddings.sqr()?.sum_keepdim(1)?.sqrt()?)?)
        };
        let cosines = (embed(EncoderPrecision::I8)? * embed(EncoderPrecision::F32)?)?.sum(1)?;
        println!("{name}: {:?}", cosines.to_vec1::<f32>()?);
        least.push(cosines.min(0)?.to_scalar::<f32>()?);
    }
    assert!(least.iter().all(|&cosine| cosine >= 0.995), "{least:?}");
    Ok(())
}
