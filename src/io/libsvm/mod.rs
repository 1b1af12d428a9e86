//! LIBSVM files: a row on each line, as `LABEL qid:GROUP INDEX:VALUE INDEX:VALUE … # comment`.

mod rows;

use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
pub(super) use rows::LARGEST_INDEX;
use rows::{EXAMPLE, Rows};

use super::blocks::Visitor;
use super::lines::Portion;
use super::parallel::in_order;
use super::request::Request;
use super::text::RowFile;
use super::{labels, lines};
use crate::error::refuse;
use crate::simd::math::max_abs;
use crate::system::pages::room;
use crate::{Dataset, Inputs, Matrix, Result, Schema, Targets, Task};

/// Above this, `f32` no longer holds every whole number.
const LARGEST_EXACT: f32 = (1 << f32::MANTISSA_DIGITS) as f32;

/// Bytes in an entry, few enough that the room made for them is seldom short.
const TYPICAL_ENTRY: u64 = 8;

/// Reads the files as consecutive rows of one sparse data set.
pub(super) fn read(files: &[RowFile], request: &Request) -> Result<Dataset> {
    let bytes = files.iter().map(RowFile::size).sum::<Result<u64>>()?;
    let entries = (bytes / TYPICAL_ENTRY) as usize;
    let mut rows = Rows { indices: room(entries), values: room(entries), ..Rows::default() };
    let mut builder = Builder::new(files, request)?;
    parse(files, Portion::Whole, request, &mut |parts| {
        parts.iter().for_each(|part| rows.append(part));
        Ok(())
    })?;
    let data = builder.dataset(rows, request)?;
    builder.report(request);
    Ok(data)
}

/// Hands on the rows for a model, a block at a time.
pub(super) fn read_blocks(files: &[RowFile], request: &Request, visit: Visitor) -> Result<()> {
    let (mut builder, mut rows_before) = (Builder::new(files, request)?, 0);
    parse(files, Portion::Block, request, &mut |parts| {
        let mut rows = Rows::default();
        parts.iter().for_each(|part| rows.append(part));
        if rows.lengths.is_empty() {
            return Ok(());
        }
        let data = builder.dataset(rows, &Request { rows_before, ..*request })?;
        rows_before += data.rows();
        visit(data, Vec::new())
    })?;
    builder.report(request);
    Ok(())
}

/// Parses a few pieces at a time, so that little is held twice.
fn parse(
    files: &[RowFile],
    portion: Portion,
    request: &Request,
    take: &mut dyn FnMut(&[Rows]) -> Result<()>,
) -> Result<()> {
    let (task, mut has_rows) = (request.labelled_task(), false);
    for file in files {
        for pieces in lines::pieces(file, 0, portion)?.chunks(lines::pieces_at_a_time() / 2) {
            let parts = in_order(pieces.par_iter().map(|piece| Rows::read(file, piece.clone(), task)))?;
            has_rows |= parts.iter().any(|part| !part.lengths.is_empty());
            take(&parts)?;
        }
    }
    if !has_rows {
        refuse!(Data, "{}: there are no rows; {EXAMPLE}", files[0].path.display());
    }
    Ok(())
}

/// The indices that the model has weights for.
fn trained_indices(inputs: &Inputs) -> Result<Range<usize>> {
    let Schema::Sparse { first_index } = inputs.schema else {
        refuse!(
            Data,
            "the model was not trained on a LIBSVM file; give it data in the form it was trained on"
        );
    };
    Ok(first_index as usize..inputs.features.saturating_add(first_index as usize))
}

/// Makes data sets of parsed rows, and remembers what to warn of.
struct Builder<'a> {
    path: &'a Path,
    /// The indices that are features, if a model says so.
    trained: Option<Range<usize>>,
    dropped: usize,
    largest: f32,
}

impl<'a> Builder<'a> {
    fn new(files: &'a [RowFile], request: &Request) -> Result<Self> {
        let path = &files[0].path;
        let trained =
            request.inputs().map(trained_indices).transpose().map_err(|error| error.in_file(path))?;
        Ok(Self { path, trained, dropped: 0, largest: 0.0 })
    }

    fn dataset(&mut self, mut rows: Rows, request: &Request) -> Result<Dataset> {
        let targets = targets(&mut rows, request).map_err(|error| error.in_file(self.path))?;
        let kept = self.settle_indices(&mut rows)?;
        self.largest = self.largest.max(max_abs(&rows.values));
        let first_index = kept.start as u32;
        rows.indices.par_iter_mut().for_each(|index| *index -= first_index);
        let mut starts = vec![0; rows.lengths.len() + 1];
        for (row, &length) in rows.lengths.iter().enumerate() {
            starts[row + 1] = starts[row] + length as usize;
        }
        let features = Matrix::sparse(starts, rows.indices, rows.values, kept.len())?;
        Dataset::unchecked(features, targets).with_schema(Schema::Sparse { first_index })
    }

    /// The indices that are features: the model's, or else from 0 or 1 to the largest. Drops any other entry.
    fn settle_indices(&mut self, rows: &mut Rows) -> Result<Range<usize>> {
        let last = rows.indices.par_iter().max().map(|&last| last as usize);
        let has_zero = rows.indices.par_iter().any(|&index| index == 0);
        let used = last.map(|last| if has_zero { 0..last + 1 } else { 1..last + 1 });
        let Some(kept) = self.trained.clone().or(used) else {
            refuse!(Data, "{}: no line has a feature; {EXAMPLE}", self.path.display())
        };
        if last >= Some(kept.end) || (has_zero && kept.start > 0) {
            self.dropped += rows.keep(&kept);
        }
        Ok(kept)
    }

    fn report(self, request: &Request) {
        if let Some(kept) = self.trained.filter(|_| self.dropped > 0) {
            let (dropped, from, to) = (self.dropped, kept.start, kept.end.saturating_sub(1));
            request.warn(format!(
                "ignored {dropped} values whose indices are outside the {from} to {to} seen in training"
            ));
        }
        warn_of_rounding(self.largest, request);
    }
}

/// Sparse features are `f32`, which rounds large whole numbers.
pub(super) fn warn_of_rounding(largest: f32, request: &Request) {
    if largest > LARGEST_EXACT {
        request.warn(format!(
            "sparse values such as {largest} keep only 7 digits; if later digits matter, as in Unix times, \
             subtract an offset or use a table"
        ));
    }
}

fn targets(rows: &mut Rows, request: &Request) -> Result<Targets> {
    let values = std::mem::take(&mut rows.numbers);
    match request.labelled_task() {
        None => Ok(Targets::Unlabelled),
        Some(Task::Rank) => {
            let ungrouped = rows.groups.names.iter().position(String::is_empty);
            if let Some(code) = ungrouped.filter(|_| rows.groups.names.len() > 1) {
                let row = request.data_row(rows.groups.first_row(code));
                refuse!(Data, "{row} has no qid; give one to every row or to none");
            }
            Ok(Targets::Relevance { relevance: values, groups: rows.groups.groups() })
        }
        Some(Task::Regress) => {
            let names = match (request.known_names(), rows.outputs[0]) {
                ([], 1) => vec!["target".to_owned()],
                ([], outputs) => (1..=outputs).map(|output| format!("target{output}")).collect(),
                (known, _) => known.to_vec(),
            };
            if let Some((row, count)) =
                rows.outputs.iter().enumerate().find(|&(_, &count)| count as usize != names.len())
            {
                let row = request.data_row(row);
                refuse!(Data, "{row} has {count} targets, but must have {}", names.len());
            }
            Ok(Targets::Values { names, values })
        }
        Some(task) => labels::from_words(&rows.labels, task, request),
    }
}
