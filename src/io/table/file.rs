//! One file of a table, in either format, and its columns by name.

use std::collections::HashMap;

use super::cell::{Kind, Notation};
use super::columnar::Columnar;
use super::delimited::Scan;
use super::field::Field;
use super::layout::Layout;
use super::part::Part;
use super::partition::Partition;
use crate::error::refuse;
use crate::io::lines::Portion;
use crate::io::options;
use crate::io::quote::{quote, quote_some};
use crate::io::spelling::fold;
use crate::io::text::RowFile;
use crate::message::option;
use crate::{Observer, Result, TableSchema};

const PANDAS_INDEX_NAMES: [&str; 2] = ["Unnamed: 0", "__index_level_0__"];

/// A file whose columns are known, and whose rows are yet to be read.
pub(super) struct TableFile {
    pub source: RowFile,
    /// A column without a name of its own is `column1`, `column2` and so on.
    pub names: Vec<String>,
    /// The columns under each folded name.
    places: HashMap<String, Vec<usize>>,
    format: Format,
    /// The last columns, which are not in the file itself.
    partitions: Vec<Partition>,
}

/// Where the cells of a column are.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Stored(usize),
    Constant(&'a str),
}

/// Consecutive runs of a file's rows. Nothing is to be asked of it after an error.
pub(super) type Steps<'a> = Box<dyn Iterator<Item = Result<Vec<Part>>> + 'a>;

enum Format {
    Delimited(Layout),
    Parquet(Columnar),
}

/// The name of a column that has none.
fn numbered(column: usize) -> String {
    format!("column{}", column + 1)
}

impl TableFile {
    /// `expected` says whether the user or the model knows a column by some name.
    pub fn open(source: &RowFile, expected: &dyn Fn(&str) -> bool, observer: Observer) -> Result<Self> {
        let path = &source.path;
        let (names, format) = if source.format == options::Format::Parquet {
            let file = Columnar::open(path).map_err(|error| error.in_file(path))?;
            (file.names(), Format::Parquet(file))
        } else {
            let layout = Layout::of(source, expected, observer)?;
            let names = layout.header.clone().unwrap_or_else(|| vec![String::new(); layout.columns]);
            (names, Format::Delimited(layout))
        };
        let mut file = Self {
            source: source.clone(),
            names: Vec::new(),
            places: HashMap::new(),
            format,
            partitions: Vec::new(),
        };
        file.rename(names);
        Ok(file)
    }

    /// Adds the columns that the file's folders name, unless it stores them too or has no names of its own.
    pub fn add_partitions(&mut self, mut partitions: Vec<Partition>) {
        partitions.retain(|partition| self.has_header() && !self.has(&partition.name));
        let names = self.names.iter().chain(partitions.iter().map(|partition| &partition.name));
        self.rename(names.cloned().collect());
        self.partitions = partitions;
    }

    fn partition(&self, column: usize) -> Option<&Partition> {
        self.partitions.get(column.checked_sub(self.names.len() - self.partitions.len())?)
    }

    /// Finds the decimal mark of delimited text, passing over the columns of these names. `trained` is
    /// the table of the model that the file is for.
    pub fn find_notation(&mut self, lists: &[&str], trained: Option<&TableSchema>, observer: Observer) {
        let lists: Vec<usize> = lists.iter().filter_map(|name| self.find(name).ok()).collect();
        if let Format::Delimited(layout) = &mut self.format
            && !self.source.is_converted()
        {
            layout.notation = layout.find_notation(
                &self.source,
                &lists,
                trained.map(|table| table.decimal_comma),
                observer,
            );
        }
    }

    /// The first cells of a column of delimited text.
    pub fn first_cells(&self, name: &str) -> impl Iterator<Item = &str> {
        let layout = if let Format::Delimited(layout) = &self.format { Some(layout) } else { None };
        layout.zip(self.find(name).ok()).into_iter().flat_map(|(layout, column)| layout.cells(column))
    }

    pub fn has_decimal_commas(&self) -> bool {
        matches!(&self.format, Format::Delimited(layout) if layout.notation == Notation::Comma)
    }

    /// Gives the columns these names, in order.
    pub fn rename(&mut self, names: Vec<String>) {
        self.names = names;
        self.places.clear();
        for (column, name) in self.names.iter_mut().enumerate() {
            if name.is_empty() {
                *name = numbered(column);
            }
            self.places.entry(fold(name)).or_default().push(column);
        }
    }

    /// Takes back the judgement that the first row of a delimited file is a header.
    pub fn read_header_as_data(&mut self) {
        if let Format::Delimited(layout) = &mut self.format {
            (layout.header, layout.start) = (None, layout.top);
        }
    }

    pub fn has_header(&self) -> bool {
        !matches!(&self.format, Format::Delimited(Layout { header: None, .. }))
    }

    /// Whether a column is the row numbers that pandas and R write.
    pub fn is_index(&self, column: usize) -> bool {
        let first_is_unnamed = match &self.format {
            Format::Delimited(Layout { header: Some(names), .. }) => names[0].is_empty(),
            _ => false,
        };
        (column == 0 && first_is_unnamed) || PANDAS_INDEX_NAMES.contains(&self.names[column].as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.places.contains_key(&fold(name))
    }

    /// The column with this name. Letter case counts only where it tells two columns apart.
    pub fn find(&self, name: &str) -> Result<usize> {
        let file = self.source.path.display();
        let Some(alike) = self.places.get(&fold(name)) else {
            refuse!(Data, "{file}: there is no column {}; {}", quote(name), self.describe());
        };
        let exact: Vec<usize> = alike.iter().copied().filter(|&column| self.names[column] == name).collect();
        match (&alike[..], &exact[..]) {
            ([column], _) | (_, [column]) => Ok(*column),
            _ => refuse!(Data, "{file}: {} columns are called {}; rename them", alike.len(), quote(name)),
        }
    }

    /// The columns, for a message.
    pub fn describe(&self) -> String {
        if self.has_header() {
            return format!("the columns are {}", quote_some(&self.names));
        }
        format!("the file has no header, so its columns are called column1 to column{}", self.names.len())
    }

    /// The kind of a column, before all of it has been read.
    pub fn guess(&self, column: usize) -> Result<Kind> {
        if let Some(partition) = self.partition(column) {
            return Ok(partition.kind);
        }
        match &self.format {
            Format::Delimited(layout) => match (layout.guess(column), layout.mixed_units(column)) {
                (Kind::Number, Some(cells)) => {
                    let (path, name, cells) =
                        (self.source.path.display(), quote(&self.names[column]), quote_some(cells));
                    refuse!(
                        Data,
                        [
                            "{path}: column {name} mixes units, as in {cells}; convert them to one, or leave it out with ",
                            option("ignore")
                        ]
                    )
                }
                (kind, _) => Ok(kind),
            },
            Format::Parquet(file) => file.guess(column).map_err(|error| error.in_file(&self.source.path)),
        }
    }

    /// Whether the file marks the column as categories.
    pub fn is_categorical(&self, column: usize) -> bool {
        self.partition(column).is_none()
            && matches!(&self.format, Format::Parquet(file) if file.is_categorical(column))
    }

    /// Reads the fields from every row, a portion at each step.
    pub fn scan<'a>(
        &'a self,
        fields: &'a [Field],
        portion: Portion,
        observer: Observer<'a>,
    ) -> Result<Steps<'a>> {
        let place =
            |column| self.partition(column).map_or(Place::Stored(column), |key| Place::Constant(&key.value));
        let columns =
            fields.iter().map(|field| self.find(&field.name).map(place)).collect::<Result<Vec<_>>>()?;
        Ok(match &self.format {
            Format::Delimited(layout) => {
                Box::new(Scan::new(&self.source, layout, fields, columns, portion, observer)?)
            }
            Format::Parquet(file) => {
                let steps = file.scan(fields, columns, portion);
                Box::new(steps.map(|parts| parts.map_err(|error| error.in_file(&self.source.path))))
            }
        })
    }
}
