//! `--report` for `train` and `eval`.

use std::path::{Path, PathBuf};

use candle_linear::Training;
use candle_linear::report::Report;

/// Refuses a page that could not be written, or that would take the place of the model.
pub fn check(page: &Path, model: &Path) -> anyhow::Result<()> {
    Report::check_destination(page)?;
    anyhow::ensure!(
        !is_same_file(page, model),
        "{}: the report and the model need different names",
        page.display()
    );
    Ok(())
}

/// Whether two paths lead to one file, which need not exist yet.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        path.canonicalize().ok().or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
    };
    place(one) == place(other)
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

/// Which rows a report is about, when there are no test rows.
pub fn training_rows(training: &Training, sources: &[PathBuf]) -> String {
    let source = source_name(sources);
    let is_shared = training.rows_per_rank.len() > 1;
    match &training.validation {
        Some(validation) => {
            let charts = if is_shared { "; the charts show the first process's share" } else { "" };
            format!("rows of {source} that were held out in validation: {}{charts}", validation.rows())
        }
        None => {
            let part = if is_shared { "the first process's share of " } else { "" };
            format!(
                "{part}the training rows of {source}, since none could be held out; expect worse on new rows"
            )
        }
    }
}
