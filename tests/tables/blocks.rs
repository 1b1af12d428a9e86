//! A model applied a block at a time, to CSV text and to single rows: all as if the rows were read whole.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use candle_core::Device;
use candle_linear::{Model, TrainOptions};
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use crate::*;

/// On one thread, about a megabyte of text makes a block.
const ROWS: usize = 250_000;

fn on_one_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(work)
}

fn text(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    (0..rows).fold(header.to_owned(), |text, number| text + &row(number) + "\n")
}

fn fit(data: &Dataset) -> Model {
    candle_linear::train(data, &TrainOptions { l2: vec![0.01], ..Default::default() }).unwrap().0
}

fn assert_close(found: &Value, expected: &Value) {
    match (found, expected) {
        (Value::Object(a), Value::Object(b)) => {
            assert!(a.keys().eq(b.keys()));
            a.values().zip(b.values()).for_each(|(a, b)| assert_close(a, b));
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).for_each(|(a, b)| assert_close(a, b))
        }
        (Value::Number(a), Value::Number(b)) => {
            assert!((a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-6, "{a} {b}")
        }
        _ => assert_eq!(found, expected),
    }
}

/// Checks scores, metrics and messages against those of the whole file, and returns the messages.
fn assert_same_in_blocks(model: &Model, path: &Path, options: &ReadOptions) -> Vec<String> {
    let said = Mutex::new(Vec::new());
    let observer = &|event: Event| {
        if let Event::Note(text) | Event::Warning(text) = event {
            said.lock().unwrap().push(text.to_string());
        }
    };
    let heard = || std::mem::take(&mut *said.lock().unwrap());
    let whole = io::read(&[path], Purpose::Evaluate(model.inputs()), options, observer).unwrap();
    let (metrics, messages) = (model.evaluate(&whole, observer).unwrap(), heard());
    let found = on_one_thread(|| model.evaluate_files(&[path], options, &Device::Cpu, observer)).unwrap();
    assert_close(&json!(found), &json!(metrics));
    assert_eq!(heard(), messages);

    let (mut scores, mut blocks) = (Vec::new(), 0);
    let visit = |block: io::Block| {
        assert_eq!(block.first_row * block.predictions.outputs, scores.len());
        scores.extend(block.predictions.scores);
        blocks += 1;
        Ok(())
    };
    on_one_thread(|| model.predict_files(&[path], options, &[], &Device::Cpu, &|_| {}, visit)).unwrap();
    let expected = model.predict(whole.features()).unwrap().scores;
    assert!(blocks > 1 && scores.len() == expected.len());
    assert!(scores.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4));
    messages
}

#[test]
fn tables_give_the_same_answers_metrics_and_messages() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.csv");
    // Twelve classes have too many scores to be held for the second pass.
    for (task, classes) in [
        (Task::Classify, 2),
        (Task::Classify, 12),
        (Task::Multilabel, 3),
        (Task::Regress, 5),
        (Task::Prefer, 3),
    ] {
        let row = |row: usize| {
            let x = if row % 1000 == 7 { String::new() } else { (row % classes + row % 7).to_string() };
            let (city, label) = if row % 100_000 == 999 { (9, 99) } else { (row % 3, row % classes) };
            format!("{x},\"c\n{city}\",{},{label}", row % 4)
        };
        let options = ReadOptions { weight: Some("w".into()), ..crate::task(task) };
        let model = fit(&train("t.csv", text("x,city,w,label\n", 500, row), &options).data());
        std::fs::write(&path, text("x,city,w,label\n", ROWS, row)).unwrap();
        let messages = assert_same_in_blocks(&model, &path, &options).join("\n");
        assert!(messages.contains("250 in \"x\"") && messages.contains("in 3 row(s)"), "{messages}");
    }
}

#[test]
fn so_do_libsvm_parquet_and_arrays() {
    let (folder, options) = (tempfile::tempdir().unwrap(), ReadOptions::default());
    let x = |row: usize| (row % 2 + row % 5) as f64;
    let line =
        |row: usize| format!("{} 1:{} {}", row % 2, x(row), if row % 1000 == 999 { "7:1" } else { "" });
    let model = fit(&train("t.svm", text("", 100, line), &options).data());
    let path = folder.path().join("t.svm");
    std::fs::write(&path, text("", ROWS, line)).unwrap();
    assert!(assert_same_in_blocks(&model, &path, &options)[0].contains("ignored 250 values"));

    let model = fit(&csv(&text("x,label\n", 100, |row| format!("{},{}", x(row), row % 2))).data());
    let (features, labels): (Vec<f64>, Vec<f64>) =
        (0..3 * ROWS).map(|row| (x(row), (row % 2) as f64)).unzip();
    let column = |values: &[f64]| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("x", column(&features)), ("label", column(&labels))]).unwrap();
    let path = folder.path().join("t.parquet");
    for group_rows in [ROWS, 3 * ROWS] {
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
        let file = std::fs::File::create(&path).unwrap();
        let mut writer =
            parquet::arrow::ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
        assert_same_in_blocks(&model, &path, &options);
    }
    let tensor = |values: &[f64]| candle_core::Tensor::new(values, &Device::Cpu).unwrap();
    let path = folder.path().join("t.safetensors");
    candle_core::safetensors::save(
        &[("features", tensor(&features)), ("labels", tensor(&labels))].into(),
        &path,
    )
    .unwrap();
    assert_same_in_blocks(&model, &path, &options);
}

#[test]
fn what_a_late_block_shows_counts_for_the_whole_file() {
    let (folder, options) = (tempfile::tempdir().unwrap(), ReadOptions::default());
    let path = folder.path().join("t.csv");
    let model = fit(&csv("day,label\n13/01/2024,0\n01/12/2024,1\n").data());
    // Only the last row has a known label, and shows that the month comes first.
    let early = text("day,label\n", ROWS, |_| "01/12/2024,5".to_owned());
    std::fs::write(&path, early.clone() + "12/31/2024,1\n").unwrap();
    assert_same_in_blocks(&model, &path, &options);
    for (last, cause) in [("12/31/2024,5\n", "none of the labels"), ("12/31/2024,NA\n", "data row 250001")] {
        std::fs::write(&path, early.clone() + last).unwrap();
        let refusal =
            on_one_thread(|| model.evaluate_files(&[&path], &options, &Device::Cpu, &|_| {})).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[test]
fn a_row_of_cells_and_csv_text_are_read_like_a_file() {
    let data =
        csv("area,city,day,label\n10,Oslo,13/01/2024,0\n30,Rome,02/06/2024,1\n70,Rome,03/09/2024,1\n").data();
    let (model, rows) = (fit(&data), "City,day,area,other\nRome,01/02/2024,,x\n");
    let expected = model.predict(predict(&data, "t.csv", rows).data().features()).unwrap();
    assert_eq!(model.predict_csv(rows.as_bytes(), &|_| {}).unwrap(), expected);
    let cells = [("City", "Rome"), ("day", "01/02/2024"), ("area", ""), ("other", "x")];
    assert_eq!(model.predict_row(&cells, &|_| {}).unwrap(), expected);

    let refusal = |cells: &[(&str, &str)]| model.predict_row(cells, &|_| {}).unwrap_err().to_string();
    assert!(refusal(&cells[..2]).contains("no column \"area\""));
    assert!(refusal(&[cells[0], cells[1], ("area", "big")]).contains("\"big\" is not a number"));
    let refusal = model.predict_csv(&b"area,city,day\n1,Oslo,\nbig,Oslo,\n"[..], &|_| {}).unwrap_err();
    assert!(refusal.to_string().contains("line 3"), "{refusal}");
}
