//! Making the matrix of features, in the same way for training and for prediction.

use rayon::prelude::*;

use super::contents::{Block, Contents, Store};
use super::free_text;
use super::part::{Numbers, fits_single};
use super::reading::Plan;
use crate::error::refuse;
use crate::io::embed::Embedder;
use crate::io::quote::{quote, quote_some};
use crate::io::spelling::Lookup;
use crate::io::words::Words;
use crate::message::{message, option};
use crate::{Column, Element, Event, Matrix, Observer, Result, Schema};

/// The most 0/1 features, over all rows, that text columns may become in a dense matrix.
const MOST_INDICATORS: usize = 1 << 32;

/// The most columns, or values of one column, that a message names.
const SHOWN: usize = 10;

/// How one column becomes the features from `first` on.
struct Step<'a> {
    first: usize,
    rule: Rule<'a>,
}

enum Rule<'a> {
    /// The numbers at these places in the row of a block, with `fill` for an empty cell.
    Copy { places: std::ops::Range<usize>, fill: f64 },
    /// The number at this place, or else `fill` followed by a 1.
    Mark { place: usize, fill: f64 },
    /// Each row's code, and the category of each code.
    Indicate { codes: &'a [u32], categories: Vec<Option<usize>> },
    /// The features of free text, with a row for each of the table's.
    Rows(Matrix),
}

/// The steps for one set of contents.
struct Recipe<'a> {
    steps: Vec<Step<'a>>,
    /// The numbers in a row of a block, and the features in a row of the matrix.
    width: usize,
    features: usize,
}

/// Makes the features of a table's rows, at once or block by block, and remembers the cells to tell of.
pub(super) struct Encoder<'a> {
    pub plan: &'a Plan,
    /// For each of the plan's columns.
    memos: Vec<Memo>,
}

#[derive(Default)]
struct Memo {
    categories: Option<Lookup>,
    /// The cells that were empty, or of no known category, and the first few of the latter.
    cells: usize,
    unseen: Vec<String>,
}

impl Memo {
    /// The category of each distinct text.
    fn look_up(&mut self, words: &Words, categories: &[String]) -> Vec<Option<usize>> {
        let lookup = self.categories.get_or_insert_with(|| Lookup::new(categories));
        let found: Vec<Option<usize>> = words.names.iter().map(|name| lookup.find(name)).collect();
        if found.contains(&None) {
            for ((name, count), _) in words.counts().zip(&found).filter(|(_, place)| place.is_none()) {
                self.cells += count;
                if self.unseen.len() < SHOWN && !self.unseen.iter().any(|other| other == name) {
                    self.unseen.push(name.to_owned());
                }
            }
        }
        found
    }
}

impl<'a> Encoder<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, memos: plan.columns.iter().map(|_| Memo::default()).collect() }
    }

    /// The features in the first stores. The blocks are used up.
    pub fn matrix(
        &mut self,
        contents: &mut Contents,
        embedder: Option<&Embedder>,
        observer: Observer,
    ) -> Result<Matrix> {
        let blocks = std::mem::take(&mut contents.blocks);
        let mut recipe = Recipe { steps: Vec::new(), width: contents.width, features: 0 };
        // Whether `f32` holds every feature exactly.
        let mut single = blocks.iter().all(|block| matches!(block.numbers, Numbers::Single(_)));
        for ((column, store), memo) in self.plan.columns.iter().zip(&contents.stores).zip(&mut self.memos) {
            let Some(column) = column else { continue };
            let rule = match (column, store) {
                (Column::Text { categories, .. }, Store::Words(words)) => {
                    Rule::Indicate { codes: &words.codes, categories: memo.look_up(words, categories) }
                }
                (&Column::Embedding { length, .. }, Store::Words(words)) => {
                    Rule::Rows(free_text::embeddings(words, length, embedder, observer)?)
                }
                (_, Store::Words(words)) if let Some(rows) = free_text::features(column, &words.texts())? => {
                    Rule::Rows(rows)
                }
                (
                    Column::Number { fill, .. }
                    | Column::NumberOrEmpty { fill, .. }
                    | Column::Time { fill, .. },
                    &Store::Blocks(place),
                ) => {
                    if let Some(count) = contents.gaps.get(&place) {
                        memo.cells += count;
                        single &= fits_single(*fill);
                    }
                    match column {
                        Column::NumberOrEmpty { .. } => Rule::Mark { place, fill: *fill },
                        _ => Rule::Copy { places: place..place + 1, fill: *fill },
                    }
                }
                (_, &Store::Blocks(place)) => {
                    Rule::Copy { places: place..place + column.features(), fill: 0.0 }
                }
                _ => unreachable!("a column is read as the kind that describes it"),
            };
            recipe.steps.push(Step { first: recipe.features, rule });
            recipe.features += column.features();
        }
        if recipe.features == 0 {
            refuse!(
                Data,
                [
                    "no column is left to be a feature; the table needs one besides its labels and identifiers, \
                     or name its column of times or row numbers in ",
                    option("numeric")
                ]
            );
        }
        if let [Step { rule: Rule::Rows(rows), .. }] = &recipe.steps[..] {
            return Ok(rows.clone());
        }
        if matches!(&self.plan.schema, Schema::Table(table) if table.sparse) {
            return Ok(recipe.sparse(&blocks, contents.rows));
        }
        let indicators = recipe.features.saturating_sub(recipe.width);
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
        let only_copies = recipe.steps.iter().all(|step| matches!(step.rule, Rule::Copy { .. }));
        let only_indicators = recipe.steps.iter().all(|step| matches!(step.rule, Rule::Indicate { .. }));
        let is_complete = only_copies && recipe.features == recipe.width && contents.gaps.is_empty();
        let shard = |block: Block| match block.numbers {
            Numbers::Single(numbers) if is_complete && single => Matrix::from_vec(numbers, recipe.features),
            Numbers::Double(numbers) if is_complete => Matrix::from_vec(numbers, recipe.features),
            _ if only_indicators => recipe.dense(&block, |number| number as u8),
            _ if single => recipe.dense(&block, |number| number as f32),
            _ => recipe.dense(&block, |number| number),
        };
        Matrix::stack(&blocks.into_par_iter().map(shard).collect::<Result<Vec<_>>>()?)
    }

    /// Tells of the cells that were filled, and warns of those that had no category.
    pub fn report(&self, observer: Observer) {
        let mut filled = Vec::new();
        for (column, Memo { cells, unseen, .. }) in self.plan.columns.iter().zip(&self.memos) {
            match column.as_ref().filter(|_| *cells > 0) {
                Some(Column::Number { name, fill } | Column::Time { name, fill }) => {
                    filled.push(format!("{cells} in {} with {fill}", quote(name)));
                }
                Some(Column::NumberOrEmpty { name, fill }) => {
                    filled.push(format!("{cells} in {} with {fill} and a mark", quote(name)));
                }
                Some(column) => observer(Event::Warning(&message![
                    "column ",
                    quote(column.name()),
                    " has values not seen in training in {cells} row(s), which count as none of its categories",
                    if unseen.len() < SHOWN { ": " } else { ", such as " },
                    quote_some(unseen)
                ])),
                None => {}
            }
        }
        if filled.is_empty() {
            return;
        }
        let mut list = filled[..filled.len().min(SHOWN)].join(", ");
        if filled.len() > SHOWN {
            list += &format!(", and in {} more columns", filled.len() - SHOWN);
        }
        observer(Event::Note(&message!["filled empty cells with their column's median in training: {list}"]));
    }
}

impl Recipe<'_> {
    /// Calls `write` with each feature of a row that may be non-zero, in order. `wide` is room for a row.
    #[inline]
    fn visit(&self, block: &Block, row: usize, wide: &mut Vec<f64>, mut write: impl FnMut(usize, f64)) {
        let start = (row - block.rows.start) * self.width;
        for Step { first, rule } in &self.steps {
            match rule {
                Rule::Copy { places, fill } => {
                    for (place, feature) in places.clone().zip(*first..) {
                        let number = block.numbers.get(start + place);
                        write(feature, if number.is_nan() { *fill } else { number });
                    }
                }
                Rule::Mark { place, fill } => match block.numbers.get(start + place) {
                    number if number.is_nan() => {
                        write(*first, *fill);
                        write(first + 1, 1.0);
                    }
                    number => write(*first, number),
                },
                Rule::Indicate { codes, categories } => {
                    if let Some(category) = categories[codes[row] as usize] {
                        write(first + category, 1.0);
                    }
                }
                Rule::Rows(rows) => {
                    rows.visit_nonzero(row, wide, |feature, number| write(first + feature, number))
                }
            }
        }
    }

    fn dense<T: Element>(&self, block: &Block, narrow: impl Fn(f64) -> T) -> Result<Matrix> {
        let (mut values, mut wide) = (vec![narrow(0.0); block.rows.len() * self.features], Vec::new());
        for (row, values) in block.rows.clone().zip(values.chunks_exact_mut(self.features)) {
            self.visit(block, row, &mut wide, |feature, number| values[feature] = narrow(number));
        }
        Matrix::from_vec(values, self.features)
    }

    fn sparse(&self, blocks: &[Block], rows: usize) -> Matrix {
        Matrix::from_sparse_fn(rows, self.features, Vec::new, |wide, row, rows| {
            let block = &blocks[blocks.partition_point(|block| block.rows.end <= row)];
            self.visit(block, row, wide, |feature, number| rows.push(feature as u32, number as f32));
        })
    }
}
