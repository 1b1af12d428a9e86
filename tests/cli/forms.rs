//! One data set in every form.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Int64Array, RecordBatch};

use crate::*;

fn write_texts(folder: &Folder, features: &[f32], labels: &[i64]) {
    let csv = lines("a,b,c,d,label\n", 60, |row| {
        (0..4).map(|j| format!("{},", features[4 * row + j])).collect::<String>() + &labels[row].to_string()
    });
    folder.write("d.tsv", csv.replace(',', "\t"));
    folder.write(
        "european.csv",
        format!("\u{feff}{}", csv.replace(',', ";").replace('.', ",").replace('\n', "\r\n")),
    );
    folder.write("d.csv", csv);
    let entries =
        |row: usize| (0..4).map(|j| format!(" {}:{}", j + 1, features[4 * row + j])).collect::<String>();
    folder.write("d.libsvm", lines("", 60, |row| labels[row].to_string() + &entries(row)));
}

fn write_arrays(folder: &Folder, features: &[f32], labels: &[i64]) {
    safetensors(folder, "d.safetensors", features, labels);
    safetensors(folder, "first.safetensors", &features[..8], &labels[..2]);
    safetensors(folder, "rest.safetensors", &features[8..], &labels[2..]);
    let mut npz = zip::ZipWriter::new(std::fs::File::create(folder.path("d.npz")).unwrap());
    for (name, array) in [
        ("features.npy", npy("<f4", false, "(60, 4)", bytemuck::cast_slice(features))),
        ("labels.npy", npy("<i8", false, "(60,)", bytemuck::cast_slice(labels))),
    ] {
        npz.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        npz.write_all(&array).unwrap();
        folder.write(name, array);
    }
    npz.finish().unwrap();
}

fn write_parquet(folder: &Folder, features: &[f32], labels: &[i64]) {
    let column = |j: usize| {
        Arc::new(Float32Array::from_iter_values(features[j..].iter().step_by(4).copied())) as ArrayRef
    };
    let columns = ["a", "b", "c", "d"].into_iter().zip((0..4).map(column));
    let batch = RecordBatch::try_from_iter(
        columns.chain([("label", Arc::new(Int64Array::from(labels.to_vec())) as ArrayRef)]),
    )
    .unwrap();
    let mut parquet = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    parquet.write(&batch).unwrap();
    folder.write("d.parquet", parquet.into_inner().unwrap());
}

fn write_pictures(folder: &Folder, pixels: &[u8], labels: &[i64]) {
    for (row, pixels) in pixels.chunks(4).enumerate() {
        let class = folder.path(&format!("pictures/{}", labels[row]));
        std::fs::create_dir_all(&class).unwrap();
        image::save_buffer(class.join(format!("{row}.png")), pixels, 2, 2, image::ColorType::L8).unwrap();
    }
}

#[test]
fn every_form_gives_the_same_objective() {
    let (folder, labels) = (Folder::with(&[]), (0..60).map(|row| row % 3).collect::<Vec<i64>>());
    let pixels: Vec<u8> =
        (0..240usize).map(|at| (at * at % 151 + 60 * usize::from(at % 4 == at / 4 % 3)) as u8).collect();
    let features: Vec<f32> = pixels.iter().map(|&pixel| f32::from(pixel) / 255.0).collect();

    write_texts(&folder, &features, &labels);
    write_arrays(&folder, &features, &labels);
    write_parquet(&folder, &features, &labels);
    write_pictures(&folder, &pixels, &labels);

    let others = [
        "d.tsv",
        "european.csv",
        "d.libsvm",
        "d.safetensors",
        "first.safetensors rest.safetensors",
        "d.npz",
        "features.npy --labels labels.npy",
        "d.parquet",
        "pictures",
    ];
    for options in ["--scale none", "--scale standard --loss hinge"] {
        let train = |data: &str| folder.run(&format!("train {data} --json --out m --l2 1e-2 {options}"));
        let right = train("d.csv").number("objective");
        for data in others {
            let run = train(data);
            assert!((run.number("objective") / right - 1.0).abs() <= 1e-4, "{data} {options}: {run:?}");
            assert_eq!(
                folder.run(&format!("eval m {data} --json")).number("accuracy"),
                run.number("train_accuracy")
            );
        }
    }
}

#[test]
fn npy_test_rows_take_their_own_labels() {
    let folder = Folder::with(&[]);
    folder.write("x.npy", npy("|u1", false, "(4, 1)", &[0, 1, 8, 9]));
    folder.write("y.npy", npy("|u1", false, "(4,)", &[0, 0, 1, 1]));
    folder.write("one-wrong.npy", npy("|u1", false, "(4,)", &[0, 1, 1, 1]));
    let train = "train x.npy --labels y.npy --l2 0.1 --json --test x.npy";
    assert_eq!(folder.run(&format!("{train} --test-labels one-wrong.npy")).number("test_accuracy"), 0.75);
    folder.run(train).refuses(&["x.npy", "--test-labels"]);
}

#[test]
fn standard_input_and_files_of_any_name_are_read() {
    let sparse = "a 1:1\nb 2:1\n";
    let folder =
        Folder::with(&[("wine", WINE), ("sparse", sparse), ("d/train.dat", WINE), ("d/test.dat", WINE)]);
    for name in ["wine", "sparse"] {
        let piped = |arguments| {
            Run::of(folder.command(arguments).stdin(std::fs::File::open(folder.path(name)).unwrap()))
        };
        folder.run(&format!("train {name} --l2 0.1 --out named")).text();
        piped("train - --l2 0.1 --out piped").text();
        assert_eq!(folder.read("piped"), folder.read("named"));
        assert_eq!(piped("predict named -").text(), folder.run(&format!("predict named {name}")).text());
    }
    folder.run("train -").refuses(&["standard input", "empty"]);
    folder.run("train d").refuses(&["--format"]);
    assert!(folder.run("train d --format csv --l2 0.1 --json").number("test_accuracy") > 0.9);
}
