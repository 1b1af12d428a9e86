//! The first visible sheet of an Excel workbook, as CSV.

use std::io::BufReader;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::unpack::check_growth;
use super::{Cursor, RowFile};
use crate::error::refuse;
use crate::io::guard::guarded;
use crate::io::quote::quote;
use crate::{Error, Event, Observer, Result};

/// A filled cell's row and column, both from 0, and its text.
type Cell = ((u32, u32), String);

pub(super) fn convert(file: &mut RowFile, observer: Observer) -> Result<()> {
    let (size, archive) = (file.size()?, file.all()?);
    let archive = guarded(|| zip::ZipArchive::new(archive)).map_err(damaged)?;
    check_growth(size, archive.decompressed_size().unwrap_or(0).try_into().unwrap_or(u64::MAX))?;
    let mut book = guarded(|| Xlsx::new(BufReader::new(archive.into_inner()))).map_err(damaged)?;

    let sheets = book.sheets_metadata().iter();
    let sheets =
        sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let sheets: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    let Some(sheet) = sheets.first() else { refuse!(Data, "the workbook shows no sheet of cells") };
    if sheets.len() > 1 {
        let (path, sheet, count) = (file.path.display(), quote(sheet), sheets.len());
        observer(Event::Warning(
            &format!("{path}: only {sheet}, the first of {count} sheets, is read").into(),
        ));
    }
    let mut cells = guarded(|| filled_cells(&mut book, sheet)).map_err(damaged)?;
    cells.sort_by_key(|&(place, _)| place);

    let columns = || cells.iter().map(|&((_, column), _)| column as usize);
    let (Some(left), Some(right), Some(&((bottom, _), _))) = (columns().min(), columns().max(), cells.last())
    else {
        refuse!(Data, "the sheet {} is empty; a table needs a header and rows", quote(sheet))
    };
    let width = right - left + 1;
    check_growth(size, (u64::from(bottom) + 1).saturating_mul(width as u64))?;
    let failure = |cause: csv::Error| Error::io(&std::env::temp_dir())(cause.into());
    file.rewrite(|copy| {
        // Empty rows are written too, so that messages give the sheet's row numbers.
        let (mut writer, mut cells) = (csv::Writer::from_writer(copy), cells.iter().peekable());
        for row in 0..=bottom {
            let mut record = vec![""; width];
            while let Some(((_, column), text)) = cells.next_if(|((its_row, _), _)| *its_row == row) {
                record[*column as usize - left] = text;
            }
            writer.write_record(record).map_err(failure)?;
        }
        writer.flush().map_err(|cause| failure(cause.into()))
    })
}

fn filled_cells(book: &mut Xlsx<BufReader<Cursor>>, sheet: &str) -> Result<Vec<Cell>, XlsxError> {
    let (mut reader, mut cells) = (book.worksheet_cells_reader(sheet)?, Vec::new());
    while let Some(cell) = reader.next_cell()? {
        let text = match cell.get_value() {
            DataRef::Empty => continue,
            // A time of day is a share of a day, and a duration a number of days.
            DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => time.as_f64().to_string(),
            DataRef::DateTime(time) => {
                let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}")
            }
            other => calamine::Data::from(other.clone()).to_string(),
        };
        cells.push((cell.get_position(), text));
    }
    Ok(cells)
}

fn damaged(cause: String) -> Error {
    Error::Data(
        format!("the file is damaged or not an .xlsx workbook ({cause}); save it again, or as .csv").into(),
    )
}
