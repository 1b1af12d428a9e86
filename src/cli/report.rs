//! `--report` for `train` and `eval`.

use std::path::{Path, PathBuf};

use candle_linear::report::Report;
use candle_linear::{Dataset, Training};

/// Refuses a page that could not be written, or that would take the place of the model.
pub fn check(page: &Path, model: &Path) -> anyhow::Result<()> {
    Report::check_destination(page)?;
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        path.canonicalize().ok().or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
    };
    anyhow::ensure!(
        place(page) != place(model),
        "{}: the report and the model need different names",
        page.display()
    );
    Ok(())
}

/// The last part of a path, so that a page that is passed on does not show its author's folders.
pub fn short_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The first of the sources, and how many follow it.
pub fn source_name(sources: &[PathBuf]) -> String {
    let more = if sources.len() > 1 { format!(" and {} more", sources.len() - 1) } else { String::new() };
    short_name(&sources[0]) + &more
}

/// The rows to report on when there are no test rows, and what to call them.
pub fn training_rows(train: Dataset, training: &Training, sources: &[PathBuf]) -> (Dataset, String) {
    let (all, scored) = (train.rows(), training.rows_scored);
    let (rows, part) = if training.rows_per_rank.len() > 1 {
        (train, "the first process's share of ")
    } else if scored < training.rows_per_rank.iter().sum() {
        (train.select(&(0..scored).map(|place| place * all / scored).collect::<Vec<_>>()), "a sample of ")
    } else {
        (train, "")
    };
    let source = source_name(sources);
    let name = format!(
        "{part}the training rows of {source}, since there are no test rows; expect worse on new rows"
    );
    (rows, name)
}
