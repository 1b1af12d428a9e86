//! Any source of a table or of LIBSVM rows, as plain UTF-8 that can be read from any byte.
//!
//! A plain file is read in place. A pipe, a compressed file, another encoding, JSON Lines, a workbook and lines
//! of text are first copied to an unnamed temporary file, the last three as CSV.

mod json_lines;
mod json_list;
mod labelled_lines;
pub(super) mod prose;
mod sniff;
mod unpack;
mod workbook;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
pub(super) use labelled_lines::as_table;

use super::options::Format;
use super::quote::quote;
use crate::error::refuse;
use crate::message::option;
use crate::{Error, Observer, Result};

/// The name that stands for standard input.
pub(super) const STANDARD_INPUT: &str = "-";

/// Enough of the start of a file to tell its format, even if each line is a document.
const HEAD_BYTES: usize = 256 << 10;

/// A file of a table or of LIBSVM rows.
#[derive(Clone)]
pub(super) struct RowFile {
    /// What messages call it.
    pub path: PathBuf,
    /// The format that it came in.
    pub format: Format,
    /// Whether only its contents told the format.
    is_guessed: bool,
    /// What is read in place of `path`.
    copy: Option<Arc<Mutex<dyn Bytes>>>,
}

/// A file, or text in memory.
trait Bytes: Read + Seek + Send {}

impl<T: Read + Seek + Send> Bytes for T {}

impl RowFile {
    /// Without a `format`, the name decides it, or else the contents.
    pub fn open(
        path: &Path,
        format: Option<Format>,
        encoding: Option<&str>,
        observer: Observer,
    ) -> Result<Self> {
        let format = format.or(Format::of(path));
        let mut file = Self {
            path: path.to_owned(),
            format: format.unwrap_or(Format::Csv),
            is_guessed: format.is_none(),
            copy: None,
        };
        if path == Path::new(STANDARD_INPUT) {
            file.path = "standard input".into();
            file.replace_by(io::stdin().lock())?;
        } else if !path.is_file() {
            file.replace_by(File::open(path).map_err(Error::io(path))?)?;
        }
        let name = file.path.clone();
        file.prepare(format, encoding, observer).map_err(|error| error.in_file(&name))?;
        Ok(file)
    }

    /// Delimited UTF-8 text that is in memory, and that messages call `name`.
    pub fn from_csv(name: &str, text: Vec<u8>) -> Self {
        Self {
            path: name.into(),
            format: Format::Csv,
            is_guessed: false,
            copy: Some(Arc::new(Mutex::new(io::Cursor::new(text)))),
        }
    }

    fn prepare(&mut self, format: Option<Format>, encoding: Option<&str>, observer: Observer) -> Result<()> {
        unpack::unpack(self)?;
        let format = format.or(sniff::binary_format(&self.head()?));
        if !matches!(format, Some(Format::Parquet | Format::Xlsx)) {
            self.decode(encoding)?;
        } else if encoding.is_some() {
            refuse!(
                Options,
                [option("encoding"), " is for text files, not Parquet or workbooks; leave it out"]
            );
        }
        self.format = match format {
            Some(format) => format,
            None => sniff::text_format(&self.head()?)?,
        };
        match self.format {
            Format::Jsonl => json_list::to_lines(self).and_then(|()| json_lines::convert(self)),
            Format::Xlsx => workbook::convert(self, observer),
            Format::Parquet if self.copy.is_some() => {
                refuse!(Data, "Parquet is read only from a plain file; save or unpack it first")
            }
            Format::Csv | Format::Libsvm | Format::Lines | Format::Parquet => Ok(()),
        }
    }

    /// Converts to UTF-8 from the encoding of a byte-order mark, or else of `label`.
    fn decode(&mut self, label: Option<&str>) -> Result<()> {
        let find = |label: &str| match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) => Ok(encoding),
            None => refuse!(
                Options,
                [option("encoding"), " takes a label such as windows-1252 or shift_jis, not ", quote(label)]
            ),
        };
        let named = label.map(find).transpose()?;
        let encoding = Encoding::for_bom(&self.head()?).map(|(encoding, _)| encoding).or(named);
        if encoding.is_none_or(|encoding| encoding == encoding_rs::UTF_8) {
            return Ok(());
        }
        self.replace_by(DecodeReaderBytesBuilder::new().encoding(encoding).build(self.all()?))
    }

    /// Whether the text is CSV made from another format, and so has commas, sound quotes and no lines of its
    /// own.
    pub fn is_converted(&self) -> bool {
        matches!(self.format, Format::Jsonl | Format::Xlsx | Format::Lines)
    }

    pub fn size(&self) -> Result<u64> {
        self.all()?.seek(SeekFrom::End(0)).map_err(Error::io(&self.path))
    }

    /// A reader of the given bytes.
    pub fn read(&self, bytes: Range<u64>) -> io::Result<io::Take<Cursor>> {
        Ok(Cursor { at: bytes.start, ..self.cursor()? }.take(bytes.end - bytes.start))
    }

    /// The given bytes, in memory.
    pub fn read_piece(&self, bytes: Range<u64>) -> Result<Vec<u8>> {
        let mut text = vec![0; (bytes.end - bytes.start) as usize];
        self.read(bytes)
            .and_then(|mut reader| reader.read_exact(&mut text))
            .map_err(Error::io(&self.path))?;
        Ok(text)
    }

    fn cursor(&self) -> io::Result<Cursor> {
        let file = match &self.copy {
            Some(copy) => copy.clone(),
            None => Arc::new(Mutex::new(File::open(&self.path)?)),
        };
        Ok(Cursor { file, at: 0 })
    }

    fn all(&self) -> Result<Cursor> {
        self.cursor().map_err(Error::io(&self.path))
    }

    fn head(&self) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.all()?.take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(Error::io(&self.path))?;
        Ok(head)
    }

    fn replace_by(&mut self, mut contents: impl Read) -> Result<()> {
        let path = self.path.clone();
        self.rewrite(|copy| io::copy(&mut contents, copy).map(drop).map_err(Error::io(&path)))
    }

    /// Replaces the contents by what `write` writes.
    fn rewrite(&mut self, write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
        let folder = std::env::temp_dir();
        let copy = tempfile::tempfile_in(&folder).map_err(Error::io(&folder))?;
        let mut writer = BufWriter::with_capacity(256 << 10, &copy);
        write(&mut writer)?;
        writer.flush().map_err(Error::io(&folder))?;
        drop(writer);
        self.copy = Some(Arc::new(Mutex::new(copy)));
        Ok(())
    }
}

/// A position of its own in a file that threads share.
pub(super) struct Cursor {
    file: Arc<Mutex<dyn Bytes>>,
    at: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.at))?;
        let count = file.read(buffer)?;
        self.at += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.at))?;
        self.at = file.seek(to)?;
        Ok(self.at)
    }
}
