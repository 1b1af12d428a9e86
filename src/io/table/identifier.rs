//! Names a table's rows by a column that no option named for it.

use std::collections::HashSet;

use super::cell::Kind;
use super::contents::Contents;
use super::field::Field;
use super::file::TableFile;
use super::reading::Plan;
use crate::io::request::Request;
use crate::io::spelling::fold;

/// How the names of identifiers end. Other columns, such as people's names and addresses, are not passed on unasked.
const ENDINGS: [&str; 6] = ["id", "no", "number", "key", "code", "index"];

/// The cells of the first column that is called like an identifier, has no other use, and tells the rows apart.
pub(super) fn row_names(files: &[TableFile], plan: &Plan, request: &Request) -> Option<Vec<String>> {
    let features = plan.columns.iter().flatten().map(|column| column.name());
    let roles = plan.fields[plan.columns.len()..].iter().map(|field| field.name.as_str());
    let ignored = request.options.ignore.iter().map(String::as_str);
    let used: HashSet<String> = features.chain(roles).chain(ignored).map(fold).collect();
    let is_likely =
        |name: &String| !used.contains(name) && ENDINGS.iter().any(|ending| name.ends_with(ending));
    files[0].names.iter().filter(|name| is_likely(&fold(name))).find_map(|name| {
        let contents = Contents::read(files, &[Field::feature(name, Kind::Text)], &|_| {}).ok()?;
        let words = contents.stores[0].words();
        (words.names.len() == contents.rows).then(|| words.spread(&words.names))
    })
}
