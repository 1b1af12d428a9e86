//! Predictions as CSV or JSON.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use candle_linear::{Dataset, Decisions, Inputs, Predictions, Schema};
use rayon::prelude::*;
use serde_json::{Value, json};

/// Rows that one thread formats at a time.
const BLOCK: usize = 1024;

pub struct Table<'a> {
    pub inputs: &'a Inputs,
    pub data: &'a Dataset,
    pub predictions: &'a Predictions,
    pub extra: Option<Extra<'a>>,
}

/// Probabilities or scores, [rows, names].
pub struct Extra<'a> {
    pub key: &'static str,
    pub names: Vec<String>,
    pub values: &'a [f32],
}

/// A spreadsheet runs a cell that starts like a formula, so such text gets a leading apostrophe.
/// Numbers such as -1 are left alone.
fn inert(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !text.parse::<f64>().is_ok_and(f64::is_finite) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

impl Table<'_> {
    fn name_column(&self) -> &'static str {
        if matches!(self.inputs.schema, Schema::Image(_)) { "file" } else { "id" }
    }

    fn scores(&self, row: usize) -> &[f32] {
        &self.predictions.scores[row * self.predictions.outputs..][..self.predictions.outputs]
    }

    /// A row's answer: a label, a list of labels, a number, or a list of numbers.
    fn answer(&self, row: usize) -> Value {
        let name = |class: &u32| &self.inputs.names[*class as usize];
        match &self.predictions.decisions {
            Decisions::Classes(classes) => json!(name(&classes[row])),
            Decisions::LabelSets(sets) => json!(sets[row].iter().map(name).collect::<Vec<_>>()),
            Decisions::Outliers(flags) => json!(if flags[row] { "outlier" } else { "inlier" }),
            Decisions::Values(_) if self.predictions.outputs == 1 => json!(self.scores(row)[0]),
            Decisions::Values(_) => json!(self.scores(row)),
        }
    }

    pub fn write(&self, out: &mut impl Write, json: bool) -> std::io::Result<()> {
        if json {
            return self.write_json(&mut std::io::BufWriter::new(out));
        }
        let mut header = vec!["prediction".to_owned()];
        if matches!(self.predictions.decisions, Decisions::Values(_)) {
            header.extend(self.inputs.names.iter().skip(1).map(|name| format!("prediction {name}")));
        }
        header.extend(self.data.row_names().map(|_| self.name_column().to_owned()));
        header.extend(self.extra.iter().flat_map(|extra| &extra.names).map(|name| inert(name).into_owned()));
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(header)?;
        out.write_all(&writer.into_inner().map_err(|error| error.into_error())?)?;

        let rows = self.data.rows();
        let blocks: Vec<_> = (0..rows).step_by(BLOCK).map(|first| first..rows.min(first + BLOCK)).collect();
        for batch in blocks.chunks(8 * rayon::current_num_threads()) {
            let texts: Vec<_> = batch.par_iter().map(|rows| self.csv_rows(rows.clone())).collect();
            texts.into_iter().try_for_each(|text| out.write_all(&text?))?;
        }
        out.flush()
    }

    fn csv_rows(&self, rows: Range<usize>) -> std::io::Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in rows {
            let (words, numbers) = match self.answer(row) {
                _ if matches!(self.predictions.decisions, Decisions::Values(_)) => (None, self.scores(row)),
                Value::Array(labels) => {
                    (Some(labels.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(";")), &[][..])
                }
                label => (label.as_str().map(str::to_owned), &[][..]),
            };
            let name = self.data.row_names().map(|names| inert(&names[row]));
            let extra = self
                .extra
                .as_ref()
                .map_or(&[][..], |extra| &extra.values[row * extra.names.len()..][..extra.names.len()]);
            let words = words.as_deref().map(inert);
            writer.serialize((words.as_slice(), numbers, name.as_slice(), extra))?;
        }
        writer.into_inner().map_err(|error| error.into_error())
    }

    /// A list with an object for each row.
    fn write_json(&self, out: &mut impl Write) -> std::io::Result<()> {
        write!(out, "[")?;
        for row in 0..self.data.rows() {
            let mut object = json!({"prediction": self.answer(row)});
            if let Some(names) = self.data.row_names() {
                object[self.name_column()] = json!(names[row]);
            }
            if let Some(Extra { key, names, values }) = &self.extra {
                object[key] = names
                    .iter()
                    .cloned()
                    .zip(values[row * names.len()..].iter().map(|value| json!(value)))
                    .collect();
            }
            write!(out, "{}\n{object}", if row == 0 { "" } else { "," })?;
        }
        writeln!(out, "\n]")?;
        out.flush()
    }
}
