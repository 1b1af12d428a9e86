//! Predictions as CSV or JSON.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use candle_linear::io::Block;
use candle_linear::{Decisions, Error, Inputs, Predictions};
use rayon::prelude::*;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::args::Predict;

/// Rows that one thread formats at a time.
const RUN: usize = 1024;
/// Runs for each thread that are formatted before any is written.
const RUNS_AHEAD: usize = 8;

/// What `predict` prints for a block of rows.
pub struct Table<'a> {
    pub arguments: &'a Predict,
    pub inputs: &'a Inputs,
    pub block: &'a Block,
    pub extra: Option<Extra<'a>>,
}

/// Probabilities or scores, [rows, names].
pub struct Extra<'a> {
    pub key: &'static str,
    pub names: &'a [String],
    pub values: &'a [f32],
}

impl<'a> Extra<'a> {
    pub fn asked_for(
        arguments: &Predict,
        predictions: &'a Predictions,
        classes: &'a [String],
        outputs: &'a [String],
    ) -> Result<Option<Self>, Error> {
        match &predictions.probabilities {
            Some(values) if arguments.probabilities => {
                Ok(Some(Self { key: "probabilities", names: classes, values }))
            }
            None if arguments.probabilities => {
                Err(Error::Options("this model has no classes, and so no probabilities; use --scores".into()))
            }
            _ => Ok(arguments.scores.then(|| Self {
                key: "scores",
                names: outputs,
                values: &predictions.scores,
            })),
        }
    }

    fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.names.len()..][..self.names.len()]
    }
}

/// What a model says of one row.
enum Answer<'a> {
    Label(&'a str),
    Labels(Vec<&'a str>),
    Numbers(Vec<Number>),
}

/// Written with the digits of an `f32`, unless it has more.
struct Number(f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let short = self.0 as f32;
        if f64::from(short) == self.0 {
            serializer.serialize_f32(short)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}

/// A spreadsheet runs a cell that starts like a formula, so such text gets a leading apostrophe.
/// Numbers such as -1 are left alone.
pub fn inert(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !text.parse::<f64>().is_ok_and(f64::is_finite) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

impl Table<'_> {
    fn name_column(&self) -> &'static str {
        if self.inputs.schema.is_of_pictures() { "file" } else { "id" }
    }

    fn answer(&self, row: usize) -> Answer<'_> {
        let Predictions { decisions, outputs, .. } = &self.block.predictions;
        let name = |class: &u32| self.inputs.names[*class as usize].as_str();
        match decisions {
            Decisions::Classes(classes) => Answer::Label(name(&classes[row])),
            Decisions::LabelSets(sets) => Answer::Labels(sets[row].iter().map(name).collect()),
            Decisions::Outliers(flags) => Answer::Label(if flags[row] { "outlier" } else { "inlier" }),
            Decisions::Values(values) => {
                Answer::Numbers(values[row * outputs..][..*outputs].iter().copied().map(Number).collect())
            }
            _ => unreachable!("the program is built with the library, and knows all of its decisions"),
        }
    }

    pub fn write(&self, out: &mut dyn Write, json: bool) -> std::io::Result<()> {
        if json { self.write_json(&mut std::io::BufWriter::new(out)) } else { self.write_csv(out) }
    }

    /// Follows the last block.
    pub fn finish(out: &mut dyn Write, json: bool) -> std::io::Result<()> {
        if json { writeln!(out, "\n]") } else { Ok(()) }
    }

    fn write_header(&self, out: &mut dyn Write) -> std::io::Result<()> {
        let mut header = self.arguments.keep.clone();
        header.push(self.arguments.prediction_name.clone());
        if matches!(self.block.predictions.decisions, Decisions::Values(_)) {
            header.extend(self.inputs.names.iter().skip(1).map(|name| format!("prediction {name}")));
        }
        header.extend(self.block.data.row_names().map(|_| self.name_column().to_owned()));
        header.extend(self.extra.iter().flat_map(|extra| extra.names).map(|name| inert(name).into_owned()));
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(header)?;
        out.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
    }

    fn write_csv(&self, out: &mut dyn Write) -> std::io::Result<()> {
        if self.block.first_row == 0 {
            self.write_header(out)?;
        }
        let rows = self.block.predictions.rows();
        let runs: Vec<_> = (0..rows).step_by(RUN).map(|first| first..rows.min(first + RUN)).collect();
        for batch in runs.chunks(RUNS_AHEAD * rayon::current_num_threads()) {
            let texts: Vec<_> = batch.par_iter().map(|rows| self.csv_rows(rows.clone())).collect();
            texts.into_iter().try_for_each(|text| out.write_all(&text?))?;
        }
        out.flush()
    }

    fn csv_rows(&self, rows: Range<usize>) -> std::io::Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in rows {
            let name = self.block.data.row_names().map(|names| inert(&names[row]));
            let rest = (name.as_slice(), self.extra.as_ref().map_or(&[][..], |extra| extra.row(row)));
            let kept: Vec<_> = self.block.kept.iter().map(|cells| inert(&cells[row])).collect();
            match self.answer(row) {
                Answer::Label(label) => writer.serialize((kept, inert(label), rest))?,
                Answer::Labels(labels) => writer.serialize((kept, inert(&labels.join(";")), rest))?,
                Answer::Numbers(numbers) => writer.serialize((kept, numbers, rest))?,
            }
        }
        writer.into_inner().map_err(|error| error.into_error())
    }

    /// A list with an object for each row.
    fn write_json(&self, out: &mut dyn Write) -> std::io::Result<()> {
        if self.block.first_row == 0 {
            write!(out, "[")?;
        }
        for row in 0..self.block.predictions.rows() {
            let prediction = match self.answer(row) {
                Answer::Label(label) => json!(label),
                Answer::Labels(labels) => json!(labels),
                Answer::Numbers(numbers) if numbers.len() == 1 => json!(numbers[0]),
                Answer::Numbers(numbers) => json!(numbers),
            };
            let kept = self.block.kept.iter().map(|cells| cells[row].as_str());
            let mut object: serde_json::Value = self.arguments.keep.iter().cloned().zip(kept).collect();
            object[&self.arguments.prediction_name] = prediction;
            if let Some(names) = self.block.data.row_names() {
                object[self.name_column()] = json!(names[row]);
            }
            if let Some(extra) = &self.extra {
                object[extra.key] = extra.names.iter().cloned().zip(extra.row(row).iter().copied()).collect();
            }
            write!(out, "{}\n{object}", if self.block.first_row + row == 0 { "" } else { "," })?;
        }
        out.flush()
    }
}
