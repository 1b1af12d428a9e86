//! Making the matrix of features, in the same way for training and for prediction.

use rayon::prelude::*;

use super::contents::{Block, Contents, Store};
use super::part::{Numbers, fits_single};
use crate::error::refuse;
use crate::io::quote::{quote, quote_some};
use crate::io::spelling::Lookup;
use crate::io::words::Words;
use crate::message::option;
use crate::{Column, Element, Event, Matrix, Observer, Result};

/// The most 0/1 features, over all rows, that text columns may become in a dense matrix.
const MOST_INDICATORS: usize = 1 << 32;

/// How one column becomes the features from `first` on.
struct Step<'a> {
    first: usize,
    rule: Rule<'a>,
}

enum Rule<'a> {
    /// The numbers at these places in the row of a block, with `fill` for an empty cell.
    Copy { places: std::ops::Range<usize>, fill: f64 },
    /// Each row's code, and the category of each code.
    Indicate { codes: &'a [u32], categories: Vec<Option<usize>> },
}

struct Encoder<'a> {
    steps: Vec<Step<'a>>,
    /// The numbers in a row of a block, and the features in a row of the matrix.
    width: usize,
    features: usize,
}

/// The features of `columns`, which describe the first stores. The blocks are used up.
pub(super) fn matrix(
    columns: &[Option<Column>],
    contents: &mut Contents,
    sparse: bool,
    observer: Observer,
) -> Result<Matrix> {
    let blocks = std::mem::take(&mut contents.blocks);
    let mut encoder = Encoder { steps: Vec::new(), width: contents.width, features: 0 };
    let mut filled = Vec::new();
    // Whether `f32` holds every feature exactly.
    let mut single = blocks.iter().all(|block| matches!(block.numbers, Numbers::Single(_)));
    for (column, store) in columns.iter().zip(&contents.stores) {
        let Some(column) = column else { continue };
        let rule = match (column, store) {
            (Column::Text { name, categories }, Store::Words(words)) => {
                Rule::Indicate { codes: &words.codes, categories: look_up(name, words, categories, observer) }
            }
            (Column::Number { name, fill } | Column::Time { name, fill }, &Store::Blocks(place)) => {
                if let Some(count) = contents.gaps.get(&place) {
                    filled.push(format!("{count} in {} with {fill}", quote(name)));
                    single &= fits_single(*fill);
                }
                Rule::Copy { places: place..place + 1, fill: *fill }
            }
            (_, &Store::Blocks(place)) => Rule::Copy { places: place..place + column.features(), fill: 0.0 },
            _ => unreachable!("a column is read as the kind that describes it"),
        };
        encoder.steps.push(Step { first: encoder.features, rule });
        encoder.features += column.features();
    }
    report_filled(&filled, observer);
    if encoder.features == 0 {
        refuse!(
            Data,
            "no column is left to be a feature; the table needs one besides its labels and identifiers"
        );
    }
    if sparse {
        return encoder.sparse(blocks);
    }
    let indicators = encoder.features.saturating_sub(encoder.width);
    if indicators.saturating_mul(contents.rows) > MOST_INDICATORS {
        let rows = contents.rows;
        refuse!(
            Data,
            [
                "{rows} rows of {indicators} 0/1 features are over the limit of {MOST_INDICATORS} in all; use \
                 fewer rows at a time, or train with the widest text columns under ",
                option("ignore")
            ]
        );
    }
    let only_copies = encoder.steps.iter().all(|step| matches!(step.rule, Rule::Copy { .. }));
    let is_complete = only_copies && encoder.features == encoder.width && contents.gaps.is_empty();
    let shard = |block: Block| match block.numbers {
        Numbers::Single(numbers) if is_complete && single => Matrix::from_vec(numbers, encoder.features),
        Numbers::Double(numbers) if is_complete => Matrix::from_vec(numbers, encoder.features),
        _ if encoder.width == 0 => encoder.dense(&block, |number| number as u8),
        _ if single => encoder.dense(&block, |number| number as f32),
        _ => encoder.dense(&block, |number| number),
    };
    Matrix::stack(&blocks.into_par_iter().map(shard).collect::<Result<Vec<_>>>()?)
}

fn report_filled(filled: &[String], observer: Observer) {
    const SHOWN: usize = 10;
    if filled.is_empty() {
        return;
    }
    let mut list = filled[..filled.len().min(SHOWN)].join(", ");
    if filled.len() > SHOWN {
        list += &format!(", and in {} more columns", filled.len() - SHOWN);
    }
    observer(Event::Note(
        &format!("filled empty cells with their column's median in training: {list}").into(),
    ));
}

/// The category of each distinct text, with a warning about those that have none.
fn look_up(column: &str, words: &Words, categories: &[String], observer: Observer) -> Vec<Option<usize>> {
    let lookup = Lookup::new(categories);
    let found: Vec<Option<usize>> = words.names.iter().map(|name| lookup.find(name)).collect();
    let unseen = words.counts().zip(&found).filter(|(_, place)| place.is_none());
    let (names, counts): (Vec<&str>, Vec<usize>) = unseen.map(|(word, _)| word).unzip();
    if !names.is_empty() {
        observer(Event::Warning(&format!(
            "column {} has values not seen in training in {} row(s), which count as none of its categories: {}",
            quote(column),
            counts.iter().sum::<usize>(),
            quote_some(&names)
        ).into()));
    }
    found
}

impl Encoder<'_> {
    /// Calls `write` with each feature of a row that may be non-zero, in order.
    #[inline]
    fn visit(&self, block: &Block, row: usize, mut write: impl FnMut(usize, f64)) {
        let start = (row - block.rows.start) * self.width;
        for Step { first, rule } in &self.steps {
            match rule {
                Rule::Copy { places, fill } => {
                    for (place, feature) in places.clone().zip(*first..) {
                        let number = block.numbers.get(start + place);
                        write(feature, if number.is_nan() { *fill } else { number });
                    }
                }
                Rule::Indicate { codes, categories } => {
                    if let Some(category) = categories[codes[row] as usize] {
                        write(first + category, 1.0);
                    }
                }
            }
        }
    }

    fn dense<T: Element>(&self, block: &Block, narrow: impl Fn(f64) -> T) -> Result<Matrix> {
        let mut values = vec![narrow(0.0); block.rows.len() * self.features];
        for (row, values) in block.rows.clone().zip(values.chunks_exact_mut(self.features)) {
            self.visit(block, row, |feature, number| values[feature] = narrow(number));
        }
        Matrix::from_vec(values, self.features)
    }

    fn sparse(&self, blocks: Vec<Block>) -> Result<Matrix> {
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for block in blocks {
            for row in block.rows.clone() {
                self.visit(&block, row, |feature, number| {
                    if number != 0.0 {
                        indices.push(feature as u32);
                        values.push(number as f32);
                    }
                });
                starts.push(indices.len());
            }
        }
        Matrix::sparse(starts, indices, values, self.features)
    }
}
