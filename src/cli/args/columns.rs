//! The arguments that say how to read files.

use std::path::PathBuf;

use candle_linear::Task;
use candle_linear::io::{Format, ReadOptions};
use clap::Args;

#[derive(Args, Clone)]
#[command(next_help_heading = "Columns and labels")]
pub struct Columns {
    /// The target column, or a comma list [default: label, target or class]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    label: Vec<String>,
    /// A column of row weights
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,
    /// A column of groups: a group's rows stay in one fold, and are ranked against each other
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,
    /// A column of dates or numbers: validate only on rows later than those trained on
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// A column of row identifiers
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// Columns to leave out, as a comma list
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Columns whose values are categories, even if they look like numbers
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    categorical: Vec<String>,
    /// Columns whose values are numbers, even if they look like identifiers or codes
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    numeric: Vec<String>,
    /// Columns of free text, even if they look like categories or identifiers
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    text: Vec<String>,
    /// Labels for features in a .npy file or a sparse .npz
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// For ranking: a table of winner,loser, as row numbers from 0 or values of --id
    #[arg(long, value_name = "FILE")]
    pairs: Option<PathBuf>,
    /// The format of the files [default: by their names, or else their contents]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    format: Option<Format>,
    /// The encoding of text files, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
}

impl Columns {
    pub fn read_options(&self, task: Task) -> ReadOptions {
        let Self {
            label,
            weight,
            group,
            time,
            id,
            ignore,
            categorical,
            numeric,
            text,
            labels,
            pairs,
            format,
            encoding,
        } = self.clone();
        ReadOptions {
            task,
            label,
            weight,
            group,
            time,
            id,
            ignore,
            categorical,
            numeric,
            text,
            labels,
            pairs,
            format,
            encoding,
            ..ReadOptions::default()
        }
    }
}
