//! Cutting a text file into runs of whole lines that threads can read side by side.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use super::options::Format;
use super::text::RowFile;
use crate::error::refuse;
use crate::{Error, Result};

/// The most bytes in one row of a text file.
pub(super) const LONGEST_ROW: u64 = 256 << 20;
pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Bytes in a piece: enough to pay for a task, and few enough for every thread to hold one.
const PIECE_BYTES: Range<u64> = 128 << 10..4 << 20;
const BLOCK_PIECE_BYTES: u64 = 256 << 10;
/// Pieces for each thread, so that one slow piece does not leave the other threads idle.
const PIECES_PER_THREAD: usize = 4;

/// How much of a file is parsed before its rows are handed on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Portion {
    Whole,
    /// A few small pieces for each thread, however large the file.
    Block,
}

/// The pieces to parse side by side, where not all may be held at once.
pub(super) fn pieces_at_a_time() -> usize {
    PIECES_PER_THREAD * rayon::current_num_threads()
}

/// Covers the file from byte `start` on with pieces that each end after a line break, or with the file.
pub(super) fn pieces(file: &RowFile, mut start: u64, portion: Portion) -> Result<Vec<Range<u64>>> {
    let length = file.size()?;
    let step = match portion {
        Portion::Whole => (length / pieces_at_a_time() as u64).clamp(PIECE_BYTES.start, PIECE_BYTES.end),
        Portion::Block => BLOCK_PIECE_BYTES,
    };
    let mut pieces = Vec::new();
    while start < length {
        let from = length.min(start + step);
        let rest = rest_of_line(file, from).map_err(Error::io(&file.path))?;
        if rest >= LONGEST_ROW {
            refuse!(Data, "{}: the line is longer than {} MiB", place(file, from), LONGEST_ROW >> 20);
        }
        pieces.push(start..from + rest);
        start = from + rest;
    }
    Ok(pieces)
}

/// The bytes from `from` up to and including the next line break.
fn rest_of_line(file: &RowFile, from: u64) -> io::Result<u64> {
    let (mut reader, mut passed) = (BufReader::new(file.read(from..from + LONGEST_ROW)?), 0);
    loop {
        let bytes = reader.fill_buf()?;
        match (memchr::memchr2(b'\n', b'\r', bytes), bytes.len()) {
            (Some(at), _) => return Ok(passed + at as u64 + 1),
            (None, 0) => return Ok(passed),
            (None, count) => {
                passed += count as u64;
                reader.consume(count);
            }
        }
    }
}

/// The place of the first of the `marks` at or after `from`, or else the end of the text.
///
/// Cells are too short to pay for a call to `memchr`, so eight bytes at a time are tested for one that a mark
/// cancels (Warren, Hacker's Delight, section 6-1).
#[inline(always)]
pub(super) fn find_any<const N: usize>(text: &[u8], mut from: usize, marks: [u8; N]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(bytes) = text[from..].first_chunk() {
        let cancelled = marks.map(|mark| u64::from_le_bytes(*bytes) ^ (ONES * u64::from(mark)));
        let zeros =
            cancelled.iter().fold(0, |zeros, word| zeros | (word.wrapping_sub(ONES) & !word)) & (ONES << 7);
        if zeros != 0 {
            return from + zeros.trailing_zeros() as usize / 8;
        }
        from += 8;
    }
    text[from..].iter().position(|byte| marks.contains(byte)).map_or(text.len(), |at| from + at)
}

/// `FILE: line N` for the first text at or after byte `offset`. Lines are counted only for a message.
pub(super) fn place(file: &RowFile, offset: u64) -> String {
    let path = file.path.display();
    if file.is_converted() {
        let reader = |text| csv::ReaderBuilder::new().has_headers(false).from_reader(text);
        let before = file.read(0..offset).map_or(0, |text| reader(text).into_byte_records().count());
        // Only a workbook has a header of its own.
        return format!("{path}: row {}", before + usize::from(file.format == Format::Xlsx));
    }
    format!("{path}: line {}", line_number(file, offset))
}

/// The line, counting from 1, of the first text at or after byte `offset`.
pub(super) fn line_number(file: &RowFile, offset: u64) -> u64 {
    let (mut line, mut previous) = (1u64, 0);
    let bytes = file.read(0..u64::MAX).into_iter().flat_map(|text| BufReader::new(text).bytes());
    for (byte, at) in bytes.map_while(io::Result::ok).zip(0..) {
        if at >= offset && !matches!(byte, b'\n' | b'\r') {
            break;
        }
        line += u64::from(byte == b'\r' || (byte == b'\n' && previous != b'\r'));
        previous = byte;
    }
    line
}
