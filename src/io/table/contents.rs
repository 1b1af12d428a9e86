//! The chosen columns of all the files of a table.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::cell::Kind;
use super::field::Field;
use super::file::TableFile;
use super::part::{Numbers, Part};
use crate::io::lines::Portion;
use crate::io::parallel::in_order;
use crate::io::words::Words;
use crate::{Error, Observer, Result};

/// Where the cells of one field are.
pub(super) enum Store {
    /// From this place on in each row of the blocks.
    Blocks(usize),
    Numbers(Vec<f64>),
    Words(Words),
}

/// The features that are numbers, for consecutive rows. They stay where they were parsed.
pub(super) struct Block {
    pub rows: std::ops::Range<usize>,
    pub numbers: Numbers,
}

/// Every cell of some fields.
#[derive(Default)]
pub(super) struct Contents {
    pub rows: usize,
    /// One for each field.
    pub stores: Vec<Store>,
    pub blocks: Vec<Block>,
    /// The numbers in a row of a block.
    pub width: usize,
    /// The number of empty cells at each place in the rows of the blocks that has any.
    pub gaps: BTreeMap<usize, usize>,
}

fn no_rows(files: &[TableFile]) -> Error {
    Error::Data(format!("{}: there are no rows below the header", files[0].source.path.display()).into())
}

impl Store {
    /// The cells of a field of text.
    pub fn words(&self) -> &Words {
        let Self::Words(words) = self else { unreachable!("the field is read as text") };
        words
    }
}

impl Contents {
    /// Parses `fields` from the files, on all cores.
    pub fn read(files: &[TableFile], fields: &[Field], observer: Observer) -> Result<Self> {
        let scan =
            |file: &TableFile| file.scan(fields, Portion::Whole, observer)?.collect::<Result<Vec<_>>>();
        let parts = in_order(files.par_iter().map(scan))?.into_iter().flatten().flatten().collect();
        Self::join(parts, fields).ok_or_else(|| no_rows(files))
    }

    /// Parses `fields` a block at a time, once every file is known to have them.
    pub fn in_blocks<'a>(
        files: &'a [TableFile],
        fields: &'a [Field],
        observer: Observer<'a>,
    ) -> Result<impl Iterator<Item = Result<Self>>> {
        let scans = files.iter().map(|file| file.scan(fields, Portion::Block, observer));
        let steps = scans.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let mut blocks = steps.filter_map(|parts| parts.map(|parts| Self::join(parts, fields)).transpose());
        let first = blocks.next().ok_or_else(|| no_rows(files))?;
        Ok(std::iter::once(first).chain(blocks))
    }

    /// The rows of consecutive parts, if there are any.
    pub fn join(parts: Vec<Part>, fields: &[Field]) -> Option<Self> {
        let first = parts.first()?;
        let join_words = |at: usize| {
            let mut all = Words::default();
            parts.iter().for_each(|part| all.append(&part.words[at]));
            Store::Words(all)
        };
        let mut words =
            (0..first.words.len()).into_par_iter().map(join_words).collect::<Vec<_>>().into_iter();
        let mut others = (0..first.others.len())
            .map(|at| Store::Numbers(parts.iter().flat_map(|part| &part.others[at]).copied().collect()));
        let mut all = Self::default();
        for field in fields {
            all.stores.extend(match field.kind {
                Kind::Text => words.next(),
                _ if field.feature => Some(Store::Blocks(all.width)),
                _ => others.next(),
            });
            all.width += if field.feature { field.kind.numbers() } else { 0 };
        }
        for part in parts {
            for (place, count) in part.gaps {
                *all.gaps.entry(place).or_default() += count;
            }
            all.blocks.push(Block { rows: all.rows..all.rows + part.rows, numbers: part.numbers });
            all.rows += part.rows;
        }
        Some(all)
    }

    /// The filled cells at one place in the rows of the blocks.
    pub fn filled(&self, place: usize) -> impl Iterator<Item = f64> {
        let cells = self.blocks.iter().flat_map(move |block| {
            (0..block.rows.len()).map(move |row| block.numbers.get(row * self.width + place))
        });
        cells.filter(|number| !number.is_nan())
    }

    /// The cells at one place in at most `most` evenly spaced rows.
    pub fn spaced(&self, place: usize, most: usize) -> impl Iterator<Item = f64> {
        let step = self.rows.div_ceil(most);
        self.blocks.iter().flat_map(move |block| {
            let rows = (block.rows.start.next_multiple_of(step)..block.rows.end).step_by(step);
            rows.map(move |row| block.numbers.get((row - block.rows.start) * self.width + place))
        })
    }
}
