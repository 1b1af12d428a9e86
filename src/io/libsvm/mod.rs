//! LIBSVM files: a row on each line, as `LABEL qid:GROUP INDEX:VALUE INDEX:VALUE … # comment`.

mod rows;

use std::ops::Range;

use rayon::prelude::*;
use rows::{EXAMPLE, Rows};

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
    let (first, task) = (&files[0].path, request.labelled_task());
    let trained = request.inputs().map(trained_indices).transpose().map_err(|error| error.in_file(first))?;
    let bytes = files.iter().map(RowFile::size).sum::<Result<u64>>()?;
    let entries = (bytes / TYPICAL_ENTRY) as usize;
    let mut rows = Rows { indices: room(entries), values: room(entries), ..Rows::default() };
    for file in files {
        // A few pieces at a time, so that little is held twice.
        for wave in lines::pieces(file, 0)?.chunks(2 * rayon::current_num_threads()) {
            let parts: Vec<_> = wave.par_iter().map(|piece| Rows::read(file, piece.clone(), task)).collect();
            for part in parts {
                rows.append(&part?);
            }
        }
    }
    dataset(rows, trained, request).map_err(|error| error.in_file(first))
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

fn dataset(mut rows: Rows, trained: Option<Range<usize>>, request: &Request) -> Result<Dataset> {
    if rows.lengths.is_empty() {
        refuse!(Data, "there are no rows; {EXAMPLE}");
    }
    let targets = targets(&mut rows, request)?;
    let kept = settle_indices(&mut rows, trained, request)?;
    if let Some(value) = Some(max_abs(&rows.values)).filter(|&value| value > LARGEST_EXACT) {
        request.warn(format!(
            "sparse values such as {value} keep only 7 digits; if later digits matter, as in Unix times, \
             subtract an offset or use a table"
        ));
    }
    let first_index = kept.start as u32;
    rows.indices.par_iter_mut().for_each(|index| *index -= first_index);
    let mut starts = vec![0; rows.lengths.len() + 1];
    for (row, &length) in rows.lengths.iter().enumerate() {
        starts[row + 1] = starts[row] + length as usize;
    }
    let features = Matrix::sparse(starts, rows.indices, rows.values, kept.len())?;
    Dataset::new(features, targets)?.with_schema(Schema::Sparse { first_index })
}

/// The indices that are features: the model's, or else from 0 or 1 to the largest. Drops any other entry.
fn settle_indices(rows: &mut Rows, trained: Option<Range<usize>>, request: &Request) -> Result<Range<usize>> {
    let last = rows.indices.par_iter().max().map(|&last| last as usize);
    let has_zero = rows.indices.par_iter().any(|&index| index == 0);
    let used = last.map(|last| if has_zero { 0..last + 1 } else { 1..last + 1 });
    let Some(kept) = trained.or(used) else { refuse!(Data, "no line has a feature; {EXAMPLE}") };
    if last >= Some(kept.end) || (has_zero && kept.start > 0) {
        let dropped = rows.keep(&kept);
        let (from, to) = (kept.start, kept.end.saturating_sub(1));
        request.warn(format!(
            "ignored {dropped} values whose indices are outside the {from} to {to} seen in training"
        ));
    }
    Ok(kept)
}

fn targets(rows: &mut Rows, request: &Request) -> Result<Targets> {
    let values = std::mem::take(&mut rows.numbers);
    match request.labelled_task() {
        None => Ok(Targets::Unlabelled),
        Some(Task::Rank) => {
            let ungrouped = rows.groups.names.iter().position(String::is_empty);
            if let Some(code) = ungrouped.filter(|_| rows.groups.names.len() > 1) {
                let row = rows.groups.first_row(code);
                refuse!(Data, "data row {row} has no qid; give one to every row or to none");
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
                (1..).zip(&rows.outputs).find(|&(_, &count)| count as usize != names.len())
            {
                refuse!(Data, "data row {row} has {count} targets, but must have {}", names.len());
            }
            Ok(Targets::Values { names, values })
        }
        Some(task) => labels::from_words(&rows.labels, task, request),
    }
}
