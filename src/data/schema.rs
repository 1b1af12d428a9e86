//! How users' inputs became features. A model stores this, so that prediction reads inputs the same way.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::task::Task;
use crate::Vocabulary;

/// What a model was trained on, and so what it expects of other rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inputs {
    /// The kind of targets.
    pub task: Task,
    /// The classes, labels or regression outputs.
    #[serde(rename = "classes")]
    pub names: Vec<String>,
    /// The number of features.
    pub features: usize,
    /// How files become those features.
    pub schema: Schema,
}

/// Where the feature columns came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Schema {
    /// Unnamed columns, matched by position.
    #[default]
    Array,
    /// Pixels over 255, in channel, row, column order.
    Image(ImageShape),
    /// A pretrained network's embedding of a picture.
    Embedding(EncoderId),
    /// Named columns.
    Table(TableSchema),
    /// A LIBSVM file.
    Sparse {
        /// The index in the file of the first feature: 0 or 1.
        first_index: u32,
    },
}

/// The shape that every picture is brought to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageShape {
    /// 1 for grey, 3 for colour.
    pub channels: usize,
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
}

impl ImageShape {
    /// The number of features.
    pub const fn features(&self) -> usize {
        self.channels.saturating_mul(self.height).saturating_mul(self.width)
    }
}

/// Which pretrained network made a model's features. The model holds this in place of the network's weights.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EncoderId {
    /// A repository on the Hugging Face Hub, or the absolute path of a folder.
    pub name: String,
    /// The repository's commit. A folder has none.
    pub revision: Option<String>,
    /// A SHA-256 of its weights and settings.
    pub checksum: String,
    /// The numbers in an embedding.
    pub width: usize,
    /// The side in pixels that pictures are brought to. An encoder of text has none.
    pub side: Option<usize>,
}

impl std::fmt::Display for EncoderId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.name)?;
        self.side.map_or(Ok(()), |side| write!(f, " at {side} pixels"))
    }
}

/// A table's columns and their roles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableSchema {
    /// The columns that give features, in feature order.
    pub columns: Vec<Column>,
    /// The columns that held the targets.
    pub labels: Vec<String>,
    /// The column that held the rows' groups.
    pub group: Option<String>,
    /// The column that held the rows' times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The column that named the rows.
    pub id: Option<String>,
    /// The number of columns in the training file, if it had no header.
    pub unnamed_columns: Option<usize>,
    /// Whether the features are stored as sparse rows.
    pub sparse: bool,
    /// For each column that had dates like `31/01/2024` or `1/31/2024`, whether the day came first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub day_first: BTreeMap<String, bool>,
    /// Whether the training file had decimal commas, so that `3.504` was three thousand and more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub decimal_comma: bool,
    /// The columns whose numbers had a percent sign.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub percentages: Vec<String>,
    /// The network that embeds its texts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoder: Option<EncoderId>,
}

/// One column of a table and the features that it gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Column {
    /// One feature.
    Number {
        /// The column's name.
        name: String,
        /// What an empty cell becomes.
        fill: f64,
    },
    /// Two features: the number, and 1 where the cell is empty. That a value is missing often says much.
    NumberOrEmpty {
        /// The column's name.
        name: String,
        /// The number that stands in for an empty cell.
        fill: f64,
    },
    /// One feature: a date or time, as seconds since 1970 in UTC.
    Time {
        /// The column's name.
        name: String,
        /// What an empty cell becomes.
        fill: f64,
    },
    /// One 0/1 feature for each category.
    Text {
        /// The column's name.
        name: String,
        /// The values seen in training.
        categories: Vec<String>,
    },
    /// One TF-IDF feature for each term: a word, a pair of words or a character n-gram.
    FreeText {
        /// The column's name.
        name: String,
        /// The terms seen in training.
        vocabulary: Vocabulary,
    },
    /// One feature for each number of a text's embedding by the table's encoder.
    Embedding {
        /// The column's name.
        name: String,
        /// The numbers in an embedding.
        length: usize,
    },
    /// One feature for each number of a list, such as an embedding.
    List {
        /// The column's name.
        name: String,
        /// The numbers in each list.
        length: usize,
    },
}

impl Column {
    /// The column's name.
    pub fn name(&self) -> &str {
        let (Self::Number { name, .. }
        | Self::NumberOrEmpty { name, .. }
        | Self::Time { name, .. }
        | Self::Text { name, .. }
        | Self::FreeText { name, .. }
        | Self::Embedding { name, .. }
        | Self::List { name, .. }) = self;
        name
    }

    /// The number of features that it gives.
    pub fn features(&self) -> usize {
        match self {
            Self::Number { .. } | Self::Time { .. } => 1,
            Self::NumberOrEmpty { .. } => 2,
            Self::Text { categories, .. } => categories.len(),
            Self::FreeText { vocabulary, .. } => vocabulary.size(),
            Self::Embedding { length, .. } | Self::List { length, .. } => *length,
        }
    }
}

impl Schema {
    /// The number of features, if the schema fixes it.
    pub fn features(&self) -> Option<usize> {
        match self {
            Self::Image(shape) => Some(shape.features()),
            Self::Embedding(encoder) => Some(encoder.width),
            Self::Table(table) => {
                Some(table.columns.iter().map(Column::features).fold(0, usize::saturating_add))
            }
            Self::Array | Self::Sparse { .. } => None,
        }
    }

    /// The pretrained network that the features come from, if any do.
    pub fn encoder(&self) -> Option<&EncoderId> {
        match self {
            Self::Embedding(encoder) => Some(encoder),
            Self::Table(table) => table.encoder.as_ref(),
            Self::Array | Self::Image(_) | Self::Sparse { .. } => None,
        }
    }

    /// Whether the rows are pictures, as pixels or embedded.
    pub fn is_of_pictures(&self) -> bool {
        matches!(self, Self::Image(_) | Self::Embedding(_))
    }

    /// A table's columns, each with its features. Other data has none.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (&Column, std::ops::Range<usize>)> {
        let columns = if let Self::Table(table) = self { &table.columns[..] } else { &[] };
        columns.iter().scan(0, |end, column| {
            *end += column.features();
            Some((column, *end - column.features()..*end))
        })
    }

    /// The name, terms and features of each column of free text.
    pub(crate) fn vocabularies(&self) -> impl Iterator<Item = (&str, &Vocabulary, std::ops::Range<usize>)> {
        self.columns().filter_map(|(column, features)| match column {
            Column::FreeText { name, vocabulary } => Some((name.as_str(), vocabulary, features)),
            _ => None,
        })
    }

    /// Whether any column is free text.
    pub(crate) fn has_free_text(&self) -> bool {
        self.vocabularies().next().is_some()
    }

    /// A name for people, such as `age`, `city=Oslo`, `review:great` or `x17`.
    pub fn feature_name(&self, feature: usize) -> String {
        let mut rest = feature;
        match self {
            Self::Sparse { first_index } => rest += *first_index as usize,
            Self::Table(table) => {
                for column in &table.columns {
                    match column {
                        _ if rest >= column.features() => rest -= column.features(),
                        Column::Number { name, .. } | Column::Time { name, .. } => return name.clone(),
                        Column::NumberOrEmpty { name, .. } => return name.clone() + ["", " is empty"][rest],
                        Column::Text { name, categories } => return format!("{name}={}", categories[rest]),
                        Column::FreeText { name, vocabulary } => {
                            return name.clone() + &vocabulary.feature_name(rest);
                        }
                        Column::Embedding { name, .. } | Column::List { name, .. } => {
                            return format!("{name}[{rest}]");
                        }
                    }
                }
            }
            Self::Array | Self::Image(_) | Self::Embedding(_) => {}
        }
        format!("x{rest}")
    }
}
