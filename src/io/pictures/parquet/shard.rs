//! Which columns of a file hold the pictures and the labels, and what the labels stand for.

use std::path::Path;

use arrow_schema::{DataType, Field, Schema};

use crate::Result;
use crate::error::refuse;
use crate::io::parquet_file::ParquetFile;
use crate::io::quote::quote_some;
use crate::io::request::Request;
use crate::message::option;

/// What the label column is called when the user does not say. An earlier name wins.
const LABEL_NAMES: [&str; 4] = ["label", "labels", "target", "class"];

pub(super) fn is_picture(field: &Field) -> bool {
    let binary =
        |kind: &DataType| matches!(kind, DataType::Binary | DataType::LargeBinary | DataType::BinaryView);
    match field.data_type() {
        DataType::Struct(parts) => parts.find("bytes").is_some_and(|(_, bytes)| binary(bytes.data_type())),
        kind => binary(kind) && matches!(field.name().as_str(), "img" | "image"),
    }
}

pub(super) struct Shard {
    pub file: ParquetFile,
    pub picture: String,
    pub label: Option<String>,
    /// What the numbers in the label column stand for, if the file says.
    classes: Option<Vec<String>>,
}

impl Shard {
    pub fn open(path: &Path, request: &Request) -> Result<Self> {
        let file = ParquetFile::open(path)?;
        let schema = file.schema();
        let Some(picture) = schema.fields().iter().find(|field| is_picture(field)) else {
            refuse!(
                Data,
                "no column holds pictures, as in the other files; it has {}",
                quote_some(names(schema))
            )
        };
        let label = request.labelled_task().map(|_| label_column(schema, request)).transpose()?;
        Ok(Self {
            picture: picture.name().clone(),
            label: label.map(|label| label.name().clone()),
            classes: label.and_then(|label| hub_classes(schema, label)),
            file,
        })
    }

    fn uses(&self, column: &String) -> bool {
        *column == self.picture || Some(column) == self.label.as_ref()
    }

    /// The places of the columns to decode.
    pub fn used(&self) -> Vec<usize> {
        let columns = names(self.file.schema()).enumerate();
        columns.filter_map(|(column, name)| self.uses(name).then_some(column)).collect()
    }

    /// The names of the other columns.
    pub fn unused(&self) -> Vec<&String> {
        names(self.file.schema()).filter(|name| !self.uses(name)).collect()
    }

    /// The class that a cell of the label column names.
    pub fn class(&self, cell: Option<&str>, is_float: bool) -> Result<String> {
        let cell = cell.unwrap_or_default().trim();
        let class = match &self.classes {
            Some(classes) => cell.parse().ok().and_then(|class: usize| classes.get(class).cloned()),
            None if is_float => {
                let number = cell.parse().ok().filter(|number: &f64| number.is_finite());
                // Adding zero turns -0 into 0.
                number.map(|number| (number + 0.0).to_string())
            }
            None => (!cell.is_empty()).then(|| cell.to_owned()),
        };
        let Some(class) = class else {
            refuse!(Data, "the label {cell:?} names no class; pass only files whose rows all have labels")
        };
        Ok(class)
    }
}

fn names(schema: &Schema) -> impl Iterator<Item = &String> {
    schema.fields().iter().map(|field| field.name())
}

fn label_column<'a>(schema: &'a Schema, request: &Request) -> Result<&'a Field> {
    let find = |name: &str| schema.field_with_name(name).ok();
    let label = match request.options.label.as_slice() {
        [] => LABEL_NAMES.into_iter().find_map(find),
        [name] => find(name),
        _ => refuse!(Options, [option("label"), " takes one column for pictures"]),
    };
    let Some(label) = label.filter(|label| !label.data_type().is_nested()) else {
        let columns = quote_some(names(schema));
        refuse!(
            Data,
            ["pass ", option("label"), " with a column that has one label a row; the columns are {columns}"]
        )
    };
    Ok(label)
}

/// The class names that the Hub's metadata gives for a column of whole numbers.
fn hub_classes(schema: &Schema, label: &Field) -> Option<Vec<String>> {
    if !label.data_type().is_integer() {
        return None;
    }
    let json: serde_json::Value = serde_json::from_str(schema.metadata().get("huggingface")?).ok()?;
    serde_json::from_value(json["info"]["features"][label.name()]["names"].clone()).ok()
}
