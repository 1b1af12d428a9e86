//! Aligned columns for a terminal.

/// Lays out rows of cells, each line ending in a newline. The first column is flush left and the
/// others flush right. Control characters, which users' names may hold, become spaces.
pub(crate) fn text_table(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0; columns];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            let cell = cell.replace(char::is_control, " ");
            let padding = " ".repeat(width - cell.chars().count());
            line.extend(if column == 0 { ["", &cell, &padding] } else { ["  ", &padding, &cell] });
        }
        text.extend([line.trim_end(), "\n"]);
    }
    text
}

/// A weighted number of rows, with decimals only if it has any.
pub(crate) fn count(rows: f64) -> String {
    if rows.fract() == 0.0 { format!("{rows:.0}") } else { format!("{rows:.2}") }
}
