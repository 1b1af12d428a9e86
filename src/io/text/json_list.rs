//! A JSON list of objects, as pandas writes with `orient="records"`, rewritten with one object on each line.

use std::fmt;
use std::io::{BufReader, Write};

use serde::de::{Deserializer, Error as _, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::RowFile;
use crate::io::lines::BYTE_ORDER_MARK;
use crate::{Error, Result};

/// Any other file is left as it is.
pub(super) fn to_lines(file: &mut RowFile) -> Result<()> {
    let head = file.head()?;
    let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&head);
    let inside = text.trim_ascii_start().strip_prefix(b"[").unwrap_or_default();
    if !inside.trim_ascii_start().starts_with(b"{") {
        return Ok(());
    }
    let bytes = file.read((head.len() - text.len()) as u64..file.size()?).map_err(Error::io(&file.path))?;
    let mut list = serde_json::Deserializer::from_reader(BufReader::new(bytes));
    file.rewrite(|copy| {
        list.deserialize_seq(Lines(copy)).and_then(|()| list.end()).map_err(|cause| {
            Error::Data(format!("this is not a JSON list of objects ({cause}); give one for each row").into())
        })
    })
}

/// Writes each object as it is read, so that the list is never in memory.
struct Lines<W>(W);

impl<'de, W: Write> Visitor<'de> for Lines<W> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element::<Map<String, Value>>()? {
            writeln!(self.0, "{}", Value::Object(row)).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}
