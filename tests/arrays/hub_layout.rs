//! Writes pictures as the Hugging Face Hub stores them.

use std::io::Cursor;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray, StructArray};
use image::{DynamicImage, ImageFormat, RgbImage};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

pub fn encode(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    picture.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// The features of square picture number `row`, as bytes in channel, row, column order.
pub fn planes(row: usize, side: usize) -> Vec<u8> {
    (0..3 * side * side).map(|at| ((7 * at + 31 * row) % 251) as u8).collect()
}

/// A Parquet file with one picture of [`planes`] for each label, in row groups of three.
pub fn parquet(labels: &[i64], side: usize, names: Option<&[&str]>) -> Vec<u8> {
    let png = |row| {
        let planes = planes(row, side);
        let pixel =
            |x, y| [0, 1, 2].map(|channel| planes[(channel * side + y as usize) * side + x as usize]).into();
        encode(RgbImage::from_fn(side as u32, side as u32, pixel), ImageFormat::Png)
    };
    let rows = 0..labels.len();
    let bytes: ArrayRef = Arc::new(BinaryArray::from_iter_values(rows.clone().map(png)));
    let paths: ArrayRef = Arc::new(StringArray::from_iter_values(rows.map(|row| format!("{row}.png"))));
    let pictures: ArrayRef =
        Arc::new(StructArray::try_from(vec![("bytes", bytes), ("path", paths)]).unwrap());
    let labels: ArrayRef = Arc::new(Int64Array::from(labels.to_vec()));
    let batch = RecordBatch::try_from_iter([("img", pictures), ("label", labels)]).unwrap();
    let described = names.map(|names| serde_json::json!({"info": {"features": {"label": {"names": names}}}}));
    let metadata: std::collections::HashMap<_, _> =
        described.iter().map(|json| ("huggingface".to_owned(), json.to_string())).collect();
    let schema = Arc::new(batch.schema().as_ref().clone().with_metadata(metadata));
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(3)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}
