//! LIBSVM files: a row on each line, as `LABEL qid:GROUP INDEX:VALUE INDEX:VALUE … # comment`.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::lines::{self, quote};
use super::request::Request;
use super::words::Words;
use super::{Purpose, ReadOptions};
use crate::error::refuse;
use crate::matrix::LARGEST;
use crate::{Dataset, Error, Event, Inputs, Matrix, Observer, Result, Schema, Targets, Task};

/// The largest feature index. A model holds a weight for every index up to the largest in its data.
const LARGEST_INDEX: u64 = 1 << 26;
/// Above this, `f32` no longer holds every whole number.
const LARGEST_EXACT: f32 = (1 << 24) as f32;

/// Reads the files as consecutive rows of one sparse data set.
pub(super) fn read(
    paths: &[PathBuf],
    purpose: Purpose,
    options: &ReadOptions,
    observer: Observer,
) -> Result<Dataset> {
    let Some(first) = paths.first() else { refuse!(Data, "there are no LIBSVM files to read") };
    let request = Request::new(purpose, options, observer)?;
    let task = request.labelled_task();
    let trained = request.inputs().map(trained_indices).transpose().map_err(|error| error.in_file(first))?;
    let mut rows = Rows::default();
    for path in paths {
        // A few pieces at a time, so that little is held twice.
        for wave in lines::pieces(path, 0)?.chunks(2 * rayon::current_num_threads()) {
            let parts: Vec<_> = wave.par_iter().map(|piece| Rows::read(path, piece.clone(), task)).collect();
            for part in parts {
                rows.append(&part?);
            }
        }
    }
    let known = request.inputs().map_or(&[][..], |inputs| &inputs.names);
    rows.into_dataset(task, known, trained, observer).map_err(|error| error.in_file(first))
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

/// Rows with their indices as the file has them.
#[derive(Default)]
struct Rows {
    lengths: Vec<u32>,
    indices: Vec<u32>,
    values: Vec<f32>,
    /// The labels, for tasks with classes.
    labels: Words,
    /// The labels, for tasks with numbers, and how many each row has.
    numbers: Vec<f64>,
    outputs: Vec<u32>,
    /// Each row's `qid`, or an empty text.
    groups: Words,
}

impl Rows {
    fn read(path: &Path, piece: Range<u64>, task: Option<Task>) -> Result<Self> {
        let mut text = Vec::with_capacity((piece.end - piece.start) as usize);
        let file = lines::open(path, piece.clone());
        file.and_then(|mut file| file.read_to_end(&mut text)).map_err(Error::io(path))?;
        let entries = memchr::memchr_iter(b':', &text).count();
        let (indices, values) = (Vec::with_capacity(entries), Vec::with_capacity(entries));
        let mut rows = Self { indices, values, ..Self::default() };
        let mut start = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        for end in memchr::memchr2_iter(b'\n', b'\r', &text).chain([text.len()]) {
            let line = &text[start..end];
            let line = line[..memchr::memchr(b'#', line).unwrap_or(line.len())].trim_ascii();
            if !line.is_empty()
                && let Err(cause) = rows.push(line, task)
            {
                refuse!(Data, "{}: {cause}", lines::place(path, piece.start + start as u64));
            }
            start = end + 1;
        }
        Ok(rows)
    }

    fn push(&mut self, line: &[u8], task: Option<Task>) -> Result<(), String> {
        let (label, rest) =
            Some(token(line)).filter(|(label, _)| !label.contains(&b':')).unwrap_or((b"", line));
        let (group, mut rest) = rest.strip_prefix(b"qid:").map_or((&b""[..], rest), token);
        let start = self.indices.len();
        while !rest.is_empty() {
            let Some((index, value, after)) = entry(rest) else {
                let entry = quote(token(rest).0);
                return Err(format!("{entry} is not INDEX:VALUE; a line must look like `1 3:0.5 17:2`"));
            };
            if index > LARGEST_INDEX {
                let entry = quote(token(rest).0);
                return Err(format!(
                    "the index of {entry} is above the limit of {LARGEST_INDEX}; renumber or hash the features"
                ));
            }
            if value.is_nan() || value.abs() > LARGEST as f32 {
                let entry = quote(token(rest).0);
                return Err(format!(
                    "the value of {entry} must be a finite number no larger than {LARGEST:e}"
                ));
            }
            self.indices.push(index as u32);
            self.values.push(value);
            rest = after.trim_ascii_start();
        }
        self.sort_from(start)?;
        self.lengths.push((self.indices.len() - start) as u32);
        if task == Some(Task::Rank) {
            self.groups.push(group)?;
        }
        task.map_or(Ok(()), |task| self.push_label(label, task))
    }

    fn sort_from(&mut self, start: usize) -> Result<(), String> {
        if self.indices[start..].is_sorted_by(|a, b| a < b) {
            return Ok(());
        }
        let mut entries: Vec<_> = self.indices.drain(start..).zip(self.values.drain(start..)).collect();
        entries.sort_unstable_by_key(|entry| entry.0);
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!("the index {} appears twice; keep one of its values", pair[0].0));
        }
        self.indices.extend(entries.iter().map(|entry| entry.0));
        self.values.extend(entries.iter().map(|entry| entry.1));
        Ok(())
    }

    fn push_label(&mut self, label: &[u8], task: Task) -> Result<(), String> {
        if label.is_empty() && task != Task::Multilabel {
            return Err("the line has no label; put one before the features".to_owned());
        }
        if label.contains(&b',') && !matches!(task, Task::Multilabel | Task::Regress) {
            return Err(format!(
                "{} is several labels; keep one, or train with --task multilabel",
                quote(label)
            ));
        }
        if !matches!(task, Task::Regress | Task::Rank) {
            if label.eq_ignore_ascii_case(b"nan") {
                return Err("the label is NaN; fill it in or drop the line".to_owned());
            }
            return self.labels.push(label);
        }
        let start = self.numbers.len();
        for text in label.split(|&byte| byte == b',') {
            let number = fast_float2::parse(text).ok().filter(|number: &f64| number.abs() <= LARGEST);
            let fault = || format!("the label {} must be a finite number for this task", quote(label));
            self.numbers.push(number.ok_or_else(fault)?);
        }
        self.outputs.push((self.numbers.len() - start) as u32);
        Ok(())
    }

    fn append(&mut self, other: &Self) {
        self.lengths.extend(&other.lengths);
        self.indices.extend(&other.indices);
        self.values.extend(&other.values);
        self.numbers.extend(&other.numbers);
        self.outputs.extend(&other.outputs);
        self.labels.append(&other.labels);
        self.groups.append(&other.groups);
    }

    fn into_dataset(
        mut self,
        task: Option<Task>,
        known: &[String],
        trained: Option<Range<usize>>,
        observer: Observer,
    ) -> Result<Dataset> {
        if self.lengths.is_empty() {
            refuse!(Data, "there are no rows; a line must look like `1 3:0.5 17:2`");
        }
        let targets = task.map_or(Ok(Targets::Unlabelled), |task| self.targets(task, known, observer))?;
        let last = self.indices.par_iter().max().map(|&last| last as usize);
        let has_zero = self.indices.par_iter().any(|&index| index == 0);
        let Some(kept) = trained.or(last.map(|last| usize::from(!has_zero)..last + 1)) else {
            refuse!(Data, "no line has a feature; a line must look like `1 3:0.5 17:2`");
        };
        if last >= Some(kept.end) || (has_zero && kept.start > 0) {
            let dropped = self.keep(&kept);
            observer(Event::Warning(&format!(
                "ignored {dropped} values whose indices are outside the {} to {} seen in training",
                kept.start,
                kept.end.saturating_sub(1)
            )));
        }
        if let Some(value) = self.values.par_iter().find_first(|value| value.abs() > LARGEST_EXACT) {
            observer(Event::Warning(&format!(
                "sparse values such as {value} keep only 7 digits; if later digits matter, as in Unix times, \
                 subtract an offset or use a table"
            )));
        }
        let first_index = kept.start as u32;
        self.indices.par_iter_mut().for_each(|index| *index -= first_index);
        let mut starts = vec![0; self.lengths.len() + 1];
        for (row, &length) in self.lengths.iter().enumerate() {
            starts[row + 1] = starts[row] + length as usize;
        }
        let features = Matrix::sparse(starts, self.indices, self.values, kept.len())?;
        Dataset::new(features, targets)?.with_schema(Schema::Sparse { first_index })
    }

    /// Drops the entries with other indices, and counts them.
    fn keep(&mut self, kept: &Range<usize>) -> usize {
        let (mut read, mut written) = (0, 0);
        for length in &mut self.lengths {
            let row = &self.indices[read..][..*length as usize];
            let [from, to] =
                [kept.start, kept.end].map(|end| read + row.partition_point(|&at| (at as usize) < end));
            self.indices.copy_within(from..to, written);
            self.values.copy_within(from..to, written);
            read += *length as usize;
            written += to - from;
            *length = (to - from) as u32;
        }
        self.indices.truncate(written);
        self.values.truncate(written);
        read - written
    }

    fn targets(&mut self, task: Task, known: &[String], observer: Observer) -> Result<Targets> {
        let values = std::mem::take(&mut self.numbers);
        match task {
            Task::Rank => {
                let ungrouped = self.groups.names.iter().position(String::is_empty);
                if let Some(code) = ungrouped.filter(|_| self.groups.names.len() > 1) {
                    let row = self.groups.first_row(code);
                    refuse!(Data, "data row {row} has no qid; give one to every row or to none");
                }
                Ok(Targets::Relevance { relevance: values, groups: self.groups.groups() })
            }
            Task::Regress => {
                let outputs = if known.is_empty() { self.outputs[0] as usize } else { known.len() };
                if let Some(row) = self.outputs.iter().position(|&count| count as usize != outputs) {
                    refuse!(
                        Data,
                        "data row {} has {} targets, but must have {outputs}",
                        row + 1,
                        self.outputs[row]
                    );
                }
                let names = match (known, outputs) {
                    ([], 1) => vec!["target".to_owned()],
                    ([], _) => (1..=outputs).map(|output| format!("target{output}")).collect(),
                    _ => known.to_vec(),
                };
                Ok(Targets::Values { names, values })
            }
            _ => self.labels.targets(task, known, observer),
        }
    }
}

/// The text up to the first space, and what follows the spaces.
fn token(text: &[u8]) -> (&[u8], &[u8]) {
    let (token, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    (token, rest.trim_ascii_start())
}

/// The `INDEX:VALUE` at the start of `text`, and what follows it.
#[inline]
fn entry(text: &[u8]) -> Option<(u64, f32, &[u8])> {
    let (mut index, mut digits) = (0, 0);
    while let digit @ b'0'..=b'9' = *text.get(digits)? {
        index = (index * 10 + u64::from(digit - b'0')).min(LARGEST_INDEX + 1);
        digits += 1;
    }
    let text = text[digits..].strip_prefix(b":").filter(|_| digits > 0)?;
    let (value, length) = fast_float2::parse_partial(text).ok()?;
    let rest = &text[length..];
    rest.first().is_none_or(u8::is_ascii_whitespace).then_some((index, value, rest))
}
