//! The chosen columns of all the files of a table.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::cell::Kind;
use super::field::Field;
use super::file::TableFile;
use super::part::{Numbers, Part};
use crate::error::refuse;
use crate::io::parallel::in_order;
use crate::io::words::Words;
use crate::{Observer, Result};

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

impl Contents {
    /// Parses `fields` from the files, on all cores.
    pub fn read(files: &[TableFile], fields: &[Field], observer: Observer) -> Result<Self> {
        let scanned = in_order(files.par_iter().map(|file| file.scan(fields, observer)))?;
        let parts: Vec<Part> = scanned.into_iter().flatten().collect();
        let Some(first) = parts.first() else {
            refuse!(Data, "{}: there are no rows below the header", files[0].source.path.display());
        };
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
        Ok(all)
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
