//! A table of ranked pairs of rows: `winner,loser`.

use std::collections::HashMap;

use super::cell::Kind;
use super::contents::Contents;
use super::field::Field;
use super::file::TableFile;
use crate::error::refuse;
use crate::io::quote::quote;
use crate::io::spelling::{Lookup, fold, meaning, value};
use crate::io::text::RowFile;
use crate::io::words::Words;
use crate::message::{message, option};
use crate::{Result, Targets};

const NAMES: [&str; 2] = ["winner", "loser"];

/// Reads pairs among `rows` rows, named by `ids` or else by their numbers from 0.
pub(in crate::io) fn read_pairs(source: &RowFile, rows: usize, ids: Option<&[String]>) -> Result<Targets> {
    let file = source.path.display();
    let mut places = HashMap::new();
    for (row, id) in ids.into_iter().flatten().enumerate() {
        if let Some(first) = places.insert(meaning(id), row) {
            let id = quote(id);
            refuse!(
                Data,
                "rows {first} and {row} (counting from 0) share the id {id}; pairs need distinct ids"
            );
        }
    }
    let lookup = Lookup::new(ids.unwrap_or_default());
    let find = |name: &str| match ids {
        Some(_) => lookup.find(name),
        None => value(name).parse().ok().filter(|&row| row < rows),
    };
    let mut table = TableFile::open(source, &|name| NAMES.contains(&fold(name).as_str()), &|_| {})?;
    if table.names.len() == 2 && !NAMES.iter().any(|name| table.has(name)) {
        if table.names.iter().all(|name| find(name).is_some()) {
            table.read_header_as_data();
        }
        if !table.has_header() {
            table.rename(NAMES.map(str::to_owned).into());
        }
    }
    let contents = Contents::read(&[table], &NAMES.map(|name| Field::required(name, Kind::Text)), &|_| {})?;
    let last = rows.saturating_sub(1);
    let expected = match ids {
        Some(_) => message!["a value of the ", option("id"), " column"],
        None => message!["a row number from 0 to {last}; to use names, pass ", option("id")],
    };
    let resolve = |words: &Words| {
        words.try_map(|code, name| match find(name) {
            Some(row) => Ok(row as u32),
            None => {
                let pair = words.first_row(code) + 1;
                refuse!(Data, ["{file}: pair {pair}: ", quote(name), " is not ", expected.clone()])
            }
        })
    };
    let [winners, losers] = [0, 1].map(|at| contents.stores[at].words());
    let pairs: Vec<(u32, u32)> = resolve(winners)?.into_iter().zip(resolve(losers)?).collect();
    if let Some(at) = pairs.iter().position(|(winner, loser)| winner == loser) {
        refuse!(Data, "{file}: pair {}: a row cannot beat itself; delete the pair", at + 1);
    }
    Ok(Targets::Pairs(pairs))
}
