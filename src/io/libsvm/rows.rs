//! Parsing the lines of a LIBSVM file.

use std::ops::Range;

use crate::error::refuse;
use crate::io::lines::{self, BYTE_ORDER_MARK};
use crate::io::quote::quote;
use crate::io::text::RowFile;
use crate::io::words::Words;
use crate::matrix::LARGEST;
use crate::message::{message, setting};
use crate::{Message, Result, Task};

/// The largest feature index. A model holds a weight for every index up to the largest in its data.
pub(in crate::io) const LARGEST_INDEX: u64 = 1 << 26;
/// What a message offers for a line that is not understood.
pub(super) const EXAMPLE: &str = "a line must look like `1 3:0.5 17:2`";

/// Rows with their indices as the file has them.
#[derive(Default)]
pub(super) struct Rows {
    /// The number of entries in each row.
    pub lengths: Vec<u32>,
    pub indices: Vec<u32>,
    pub values: Vec<f32>,
    /// The labels, for tasks with classes.
    pub labels: Words,
    /// The labels, for tasks with numbers, and how many each row has.
    pub numbers: Vec<f64>,
    pub outputs: Vec<u32>,
    /// Each row's `qid`, or an empty text.
    pub groups: Words,
}

impl Rows {
    /// Parses a run of whole lines. Labels are read only if there is a `task`.
    pub fn read(file: &RowFile, piece: Range<u64>, task: Option<Task>) -> Result<Self> {
        let text = file.read_piece(piece.clone())?;
        let entries = memchr::memchr_iter(b':', &text).count();
        let (indices, values) = (Vec::with_capacity(entries), Vec::with_capacity(entries));
        let mut rows = Self { indices, values, ..Self::default() };
        let mut start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        for end in memchr::memchr2_iter(b'\n', b'\r', &text).chain([text.len()]) {
            let line = &text[start..end];
            let line = line[..memchr::memchr(b'#', line).unwrap_or(line.len())].trim_ascii();
            if !line.is_empty()
                && let Err(cause) = rows.push(line, task)
            {
                refuse!(Data, [lines::place(file, piece.start + start as u64), ": ", cause]);
            }
            start = end + 1;
        }
        Ok(rows)
    }

    fn push(&mut self, line: &[u8], task: Option<Task>) -> Result<(), Message> {
        let (label, rest) = match token(line) {
            (first, _) if first.contains(&b':') => (&b""[..], line),
            label_and_rest => label_and_rest,
        };
        let (group, mut rest) = rest.strip_prefix(b"qid:").map_or((&b""[..], rest), token);
        let start = self.indices.len();
        while !rest.is_empty() {
            let quoted = || quote(token(rest).0);
            let Some((index, value, after)) = entry(rest) else {
                return Err(format!("{} is not INDEX:VALUE; {EXAMPLE}", quoted()).into());
            };
            if index > LARGEST_INDEX {
                return Err(format!(
                    "the index of {} is above the limit of {LARGEST_INDEX}; renumber or hash the features",
                    quoted()
                )
                .into());
            }
            if value.is_nan() || value.abs() > LARGEST as f32 {
                return Err(format!(
                    "the value of {} must be a finite number no larger than {LARGEST:e}",
                    quoted()
                )
                .into());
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

    /// Sorts the entries from `start` on by index, and refuses a repeated one.
    fn sort_from(&mut self, start: usize) -> Result<(), String> {
        if self.indices[start..].is_sorted_by(|a, b| a < b) {
            return Ok(());
        }
        let mut entries: Vec<_> = self.indices.drain(start..).zip(self.values.drain(start..)).collect();
        entries.sort_unstable_by_key(|&(index, _)| index);
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!("the index {} appears twice; keep one of its values", pair[0].0));
        }
        self.indices.extend(entries.iter().map(|&(index, _)| index));
        self.values.extend(entries.iter().map(|&(_, value)| value));
        Ok(())
    }

    fn push_label(&mut self, label: &[u8], task: Task) -> Result<(), Message> {
        if label.is_empty() && task != Task::Multilabel {
            return Err("the line has no label; put one before the features".into());
        }
        if label.contains(&b',') && !matches!(task, Task::Multilabel | Task::Regress) {
            let advice = " is several labels; keep one, or train with ";
            return Err(message![quote(label), advice, setting("task", Task::Multilabel)]);
        }
        if !matches!(task, Task::Regress | Task::Rank) {
            if label.eq_ignore_ascii_case(b"nan") {
                return Err("the label is NaN; fill it in or drop the line".into());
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

    pub fn append(&mut self, other: &Self) {
        self.lengths.extend(&other.lengths);
        self.indices.extend(&other.indices);
        self.values.extend(&other.values);
        self.numbers.extend(&other.numbers);
        self.outputs.extend(&other.outputs);
        self.labels.append(&other.labels);
        self.groups.append(&other.groups);
    }

    /// Drops the entries with other indices, and counts them.
    pub fn keep(&mut self, kept: &Range<usize>) -> usize {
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
