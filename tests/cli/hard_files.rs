//! Files on which other tools are known to go wrong.

use crate::saved::Saved;
use crate::*;

#[test]
fn the_spelling_and_order_of_labels_change_nothing() {
    let folder = Folder::with(&[]);
    for (loss, majority) in [("logistic", 9), ("logistic", 21), ("softmax", 9), ("softmax", 21)] {
        let (mut first, later) = (None, |row: usize| usize::from(row + row % 3 * 3 >= majority + 3));
        for names in [["-1", "+1"], ["0", "1"], ["no", "yes"], ["2", "10"]] {
            let line = |row: usize| format!("{row},{}", names[later(row)]);
            folder.write("forward.csv", lines("x,label\n", 30, line));
            folder.write("reversed.csv", lines("x,label\n", 30, |row| line(29 - row)));
            for file in ["forward.csv", "reversed.csv"] {
                folder.run(&format!("train {file} --out m --l2 0.01 --tol 1e-6 --loss {loss}")).text();
                let table = folder.run("predict m forward.csv --probabilities").table();
                assert_eq!(table[0], ["prediction", names[0], names[1]]);
                assert_eq!([&table[1][0], &table[30][0]], names);
                let probabilities: Vec<String> = table[1..].iter().map(|row| row[2].clone()).collect();
                assert_same_cells(&probabilities, first.get_or_insert(probabilities.clone()), 2e-3);
            }
        }
    }
}

#[test]
fn libsvm_columns_never_shift() {
    let training = lines("", 20, |row| ["a 0:1 3:0.1", "b 1:1 3:0.1", "c 2:1"][row % 3].to_owned());
    let folder = Folder::with(&[
        ("train.svm", &training),
        ("narrow.svm", "b 1:1\n"),
        ("wide.svm", "b 1:1 9:50\nc 2:1\n"),
    ]);
    let run = folder.run("train train.svm --test narrow.svm --json --out m");
    assert_eq!(run.number("test_accuracy"), 1.0);
    assert_eq!(folder.run("predict m narrow.svm").text(), "prediction\nb\n");
    assert_eq!(folder.run("predict m wide.svm").warns(&["warning", "ignored"]).text(), "prediction\nb\nc\n");
}

#[cfg(target_os = "linux")]
#[test]
fn absurd_sizes_are_refused_before_any_large_allocation() {
    let folder = Folder::with(&[("huge.svm", "0 1:1\n1 3000000000:1\n"), ("small.svm", "0 1:1\n1 2:1\n")]);
    let run = |arguments: &str| folder.run_limited("ulimit -d 200000", arguments);
    run("train huge.svm").refuses(&["huge.svm", "line 2", "3000000000"]);

    run("train small.svm --l2 1 --out m").text();
    let (mut file, bytes) = (Saved::open(&folder.path("m")), folder.read("m"));
    file.json["features"] = 3_000_000_000u64.into();
    file.write(&folder.path("wrong"));
    folder.write("short", &bytes[..bytes.len() - 1]);
    folder.write("long", [&(1u64 << 40).to_le_bytes(), &bytes[8..]].concat());
    folder.write("empty", "");
    for (name, cause) in
        [("wrong", "damaged"), ("short", "not a whole"), ("long", "not a whole"), ("empty", "not a whole")]
    {
        run(&format!("predict {name} small.svm")).refuses(&[name, cause]);
    }
    folder.write("batches/data_batch_1.bin", vec![1; 3073 * 2 + 100]);
    run("train batches").refuses(&["data_batch_1.bin"]);
}

#[test]
fn decimal_labels_suggest_regression() {
    let folder = Folder::with(&[
        ("d.csv", &lines("x,label\n", 400, |row| format!("{row},{}.5", row % 200))),
        ("d.svm", &lines("", 400, |row| format!("{}.5 1:{row}", row % 200))),
    ]);
    for file in ["d.csv", "d.svm"] {
        folder.run(&format!("train {file}")).refuses(&[file, "--task regress"]);
    }
}

#[test]
fn unix_times_give_the_predictions_of_times_from_zero() {
    let times = |start: usize| {
        lines("time,label\n", 120, |row| format!("{},{}", start + 5 * row, u8::from(row >= 60)))
    };
    let folder = Folder::with(&[("near.csv", &times(0)), ("far.csv", &times(1_700_000_000))]);
    for options in [
        "",
        "--loss hinge --scale none",
        "--basis rbf",
        "--model knn",
        "--model knn --scale none",
        "--model risk-score",
    ] {
        let [near, far] = ["near.csv", "far.csv"].map(|file| {
            let run = folder.run(&format!("train {file} --out m --json {options}"));
            assert!(run.number("train_accuracy") >= 0.99, "{options}: {run:?}");
            folder.run(&format!("predict m {file}")).table()
        });
        assert_eq!(near, far, "{options}");
    }
    folder.run("train far.csv --out m").text();
    assert!(folder.run("inspect m").text().contains("`offset`"));
}

#[test]
fn targets_far_from_zero_keep_their_digits() {
    let targets = |start: usize| lines("x,label\n", 50, |row| format!("{},{}", 2 * row, start + row));
    let folder = Folder::with(&[("near.csv", &targets(2000)), ("far.csv", &targets(1_700_000_000))]);
    for (file, start, version) in [("near.csv", 2000.0, 1), ("far.csv", 1.7e9, 2)] {
        for options in ["", "--loss epsilon-insensitive --epsilon 0.01 --l2 1e-6"] {
            assert_eq!(folder.run(&format!("train {file} --task regress --out m {options}")).stderr, "");
            for (row, cells) in folder.run(&format!("predict m {file}")).table()[1..].iter().enumerate() {
                let found: f64 = cells[0].parse().unwrap();
                assert!((found - start - row as f64).abs() < 0.1, "{found} in row {row}");
            }
            assert!(folder.run(&format!("eval m {file} --json")).number("rmse") < 0.1);
            assert_eq!(folder.run("inspect m --json").json()["format_version"], version);
            assert_eq!(folder.run("inspect m").text().contains("`target_offset`"), version == 2);
        }
    }
}

#[test]
fn unusable_rows_are_refused_with_their_place() {
    let folder = Folder::with(&[
        ("one.csv", "x,label\n1,cat\n2,cat\n"),
        ("header.csv", "x,label\n"),
        ("none.svm", ""),
    ]);
    for bad in [f32::NAN, f32::NEG_INFINITY] {
        let features = [0., 1., 2., 3., 4., bad];
        safetensors(&folder, "bad.safetensors", &features, &[0, 1, 0]);
        folder.write("bad.npy", npy("<f4", false, "(3, 2)", bytemuck::cast_slice(&features)));
        folder.write("labels.npy", npy("|u1", false, "(3,)", &[0, 1, 0]));
        folder.run("train bad.safetensors").refuses(&["bad.safetensors", "row 2, column 1"]);
        folder.run("train bad.npy --labels labels.npy").refuses(&["bad.npy", "row 2, column 1"]);
    }
    for model in ["linear", "knn", "risk-score"] {
        folder.run(&format!("train one.csv --model {model}")).refuses(&["one.csv", "`cat`"]);
    }
    for file in ["header.csv", "none.svm"] {
        folder.run(&format!("train {file}")).refuses(&[file, "no rows"]);
    }
}

#[test]
fn a_test_label_never_seen_counts_as_wrong() {
    let folder = Folder::with(&[
        ("train.csv", "x,label\n0,cat\n1,cat\n8,dog\n9,dog\n"),
        ("test.csv", "x,label\n0,cat\n0,ant\n9,dog\n9,dog\n"),
    ]);
    assert_eq!(
        folder.run("train train.csv --test test.csv --l2 0.1 --json").warns(&["ant"]).number("test_accuracy"),
        0.75
    );
    assert_eq!(folder.run("eval model.safetensors test.csv --json").warns(&["ant"]).number("accuracy"), 0.75);
}

#[test]
fn ties_follow_one_rule_on_every_instruction_set() {
    let folder = Folder::with(&[("wine.csv", WINE)]);
    // With no weights, the biases are the scores. Here 1 beats 0, 0 beats 2, and 2 beats 1.
    let circles = [("all-pairs", [1., -1., 5.], "2"), ("all-pairs", [1., -1., 1.], "0")];
    let zeros = ["joint", "one-vs-all", "all-pairs", "ecoc"].map(|multiclass| (multiclass, [0.; 3], "0"));
    for (multiclass, bias, winner) in circles.into_iter().chain(zeros) {
        folder
            .run(&format!("train wine.csv --out m --l2 1 --loss squared-hinge --multiclass {multiclass}"))
            .text();
        let mut file = Saved::open(&folder.path("m"));
        file.set("weight", &vec![0.0; file.get("weight").len()]);
        file.set("bias", &bias);
        file.write(&folder.path("m"));
        for set in ["", "avx2", "portable"] {
            let table = Run::of(folder.command("predict m wine.csv").env("CANDLE_LINEAR_SIMD", set)).table();
            assert_eq!(table[1..], vec![[winner]; 178], "{multiclass} {set}");
        }
    }
}

#[test]
fn test_labels_that_are_all_spelt_otherwise_are_refused_before_training() {
    let (train, test) = ("x,label\n0,no\n1,no\n8,yes\n9,yes\n", "x,label\n0,no.\n9,yes.\n");
    let folder = Folder::with(&[("d/train.csv", train), ("d/test.csv", test)]);
    let spellings = ["test.csv", "\"no.\", \"yes.\"", "\"no\", \"yes\""];
    for data in ["d", "d/train.csv --test d/test.csv", "d --task multilabel"] {
        folder.run(&format!("train {data} --out m")).refuses(&spellings);
        assert!(!folder.path("m").exists());
    }
    folder.run("train d/train.csv --out m").text();
    folder.run("eval m d/test.csv").refuses(&spellings);
}

/// The first answer of a regression on `train` for the rows `new`, and the run.
fn first_answer(train: &str, new: &str) -> (f64, Run) {
    let folder = Folder::with(&[("train.csv", train), ("new.csv", new)]);
    folder.run("train train.csv --task regress --l2 1e-9 --out model").text();
    let run = folder.run("predict model new.csv");
    (run.table()[1][0].parse().unwrap(), run)
}

#[test]
fn later_files_take_the_decimal_mark_of_training_unless_they_show_their_own() {
    let train =
        lines("weight;seats;label\n", 30, |row| format!("2.{:03};{};2,{:03}1", 20 * row, row % 3, 20 * row));
    for new in ["weight;seats\n2.300;1\n", "weight;seats\n2300.0;1\n", "weight,seats\n2300.000,1\n"] {
        assert!((first_answer(&train, new).0 - 2.3).abs() < 0.01, "{new}");
    }
    let unclear = lines("weight;label\n", 30, |row| format!("2.{:03};{}", 20 * row, row % 2));
    Folder::with(&[("rows.csv", &unclear)]).run("train rows.csv").warns(&["warning", "numbers like 2.000"]);
}

#[test]
fn a_percentage_that_lost_its_sign_is_warned_of() {
    let train = lines("rate,label\n", 30, |row| format!("{}%,{}", 2 * row, 2 * row));
    first_answer(&train, "rate\n5.9\n").1.warns(&["\"rate\" had percent signs"]);
    let (answer, run) = first_answer(&train, "rate\n0.059\n");
    assert!((answer - 5.9).abs() < 0.01 && run.stderr.is_empty(), "{run:?}");
}

#[test]
fn two_digit_years_run_on_from_the_fifties() {
    let train = lines("day,label\n", 60, |row| format!("01-Mar-{:02},{}", (58 + row) % 100, 1958 + row));
    assert!((first_answer(&train, "day\n1960-03-01\n").0 - 1960.0).abs() < 0.1);
}

#[test]
fn lists_archives_remarks_and_failed_formulas_give_the_clean_model() {
    use std::io::Write;
    let cell = |row: usize, gap: &str| if row == 4 { gap.to_owned() } else { (row * row % 11).to_string() };
    let table = |gap: &str| {
        lines("a,b,c,label\n", 30, |row| format!("{},{},{},{}", cell(row, gap), row % 5, row % 3, row % 2))
    };
    let object = |row| {
        format!(r#"{{"a": {}, "b": {}, "c": {}, "label": {}}}"#, cell(row, "null"), row % 5, row % 3, row % 2)
    };
    let folder = Folder::with(&[
        ("clean.csv", &table("")),
        ("dot.csv", &table(".")),
        ("formula.csv", &table("#DIV/0!")),
        ("remarks.csv", &format!("Sales,,,\nExported,2024-01-01,,\n{}", table(""))),
        ("list.json", &format!("[\n{}\n]", (0..30).map(object).collect::<Vec<_>>().join(",\n"))),
    ]);
    for (name, files) in
        [("one.csv.zip", &["one.csv", "__MACOSX/._one.csv"]), ("two.zip", &["one.csv", "two.csv"])]
    {
        let mut archive = zip::ZipWriter::new(std::fs::File::create(folder.path(name)).unwrap());
        for file in files {
            archive.start_file(*file, zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(table("").as_bytes()).unwrap();
        }
        archive.finish().unwrap();
    }
    let objective =
        |name: &str| folder.run(&format!("train {name} --l2 1e-2 --json --out model")).number("objective");
    for name in ["dot.csv", "formula.csv", "remarks.csv", "list.json", "one.csv.zip"] {
        assert_eq!(objective(name), objective("clean.csv"), "{name}");
    }
    folder.run("train two.zip").refuses(&["2 files", "unzip"]);
    folder.run("predict model clean.csv --out answers.xlsx").refuses(&["plain CSV"]);
}
