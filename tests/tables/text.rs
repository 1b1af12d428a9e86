//! Which columns are free text, and lines of labelled text.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use candle_linear::io::Format;
use candle_linear::{Column, Schema};

use crate::*;

const WORDS: [&str; 13] =
    ["red", "wine", "with", "a", "dry", "finish", "and", "notes", "of", "oak", "plum", "very", "sweet"];

/// A different text of `count` words for each number below 13 to that power.
fn sentence(number: usize, count: u32) -> String {
    (0..count)
        .map(|place| WORDS[(number / 13usize.pow(place) + place as usize) % 13])
        .collect::<Vec<_>>()
        .join(" ")
}

fn kinds(data: &Dataset) -> Vec<&'static str> {
    let Schema::Table(table) = data.schema() else { panic!("{:?} is no table", data.schema()) };
    let kind = |column: &Column| match column {
        Column::FreeText { .. } => "text",
        Column::Text { .. } => "categories",
        _ => "number",
    };
    table.columns.iter().map(kind).collect()
}

/// A table of a column `c` of these cells, a number and a label.
fn beside_a_number(count: usize, cell: impl Fn(usize) -> String) -> String {
    (0..count).fold("c,x,label\n".to_owned(), |text, row| {
        text + &format!("\"{}\",{},{}\n", cell(row), row % 7, row % 2)
    })
}

#[test]
fn free_text_is_told_from_categories_and_identifiers() {
    let hash = |row: usize| BuildHasherDefault::<DefaultHasher>::new().hash_one(row);
    let letters = |row: usize, count: usize, first: u32, range: u64| -> String {
        let letter =
            |place: usize| char::from_u32(first + ((hash(row * 64 + place) >> 40) % range) as u32).unwrap();
        (0..count).map(letter).collect()
    };
    let word = |row: usize| letters(row, 3 + row % 5, 'a' as u32, 26);
    let cases: [(&dyn Fn(usize) -> String, _); 14] = [
        (&|row| sentence(row, 4), Some("text")),
        (&|row| sentence(row % 350, 8), Some("text")),
        (&|row| if row % 4 == 0 { sentence(row, 6) } else { String::new() }, Some("text")),
        (&|row| letters(row, 6 + row % 9, 0x4e00, 300), Some("text")),
        (&|row| letters(row, 20 + row % 9, 0xe01, 40), Some("text")),
        (&|row| sentence(row, 12).replace(' ', ""), Some("text")),
        (&|row| sentence(row % 9, 8), Some("categories")),
        (&|row| sentence(row % 60, 3), Some("categories")),
        (&|row| format!("{:016x}-{:016x}", hash(row), hash(row + 1)), None),
        (&|row| letters(row, 32, 'a' as u32, 26), None),
        (&|row| format!("A{}, Mr. B{}", word(row), word(row + 1)), None),
        (&|row| letters(row, 3, 0x4e00, 300), None),
        (&|row| format!("{}.{}@example.com", word(row), word(row + 1)), None),
        (&|row| format!("photos/cats/{}/{}.jpg", word(row), word(row + 1)), None),
    ];
    for (cell, kind) in cases {
        for count in [400, 3000] {
            let expected: Vec<_> = kind.into_iter().chain(["number"]).collect();
            assert_eq!(
                kinds(&csv(&beside_a_number(count, cell)).data()),
                expected,
                "{count} like {}",
                cell(4)
            );
        }
    }
}

#[test]
fn options_settle_doubtful_columns() {
    let text = || ReadOptions { text: strings(&["C"]), ..Default::default() };
    let short = beside_a_number(100, |row| sentence(row, 2));
    assert_eq!(kinds(&csv(&short).says("`text`").data()), ["number"]);
    assert_eq!(kinds(&train("t.csv", &short, &text()).data()), ["text", "number"]);
    let both = ReadOptions { numeric: strings(&["c"]), ..text() };
    train("t.csv", &short, &both).refuses(&["\"c\"", "`text`", "`numeric`"]);
    train("t.svm", "1 1:2\n", &text()).refuses(&["`text`", "LIBSVM"]);

    let long = beside_a_number(100, |row| sentence(row, 6));
    let categorical = ReadOptions { categorical: strings(&["c"]), ..Default::default() };
    assert_eq!(kinds(&train("t.csv", &long, &categorical).data()), ["categories", "number"]);
    assert_eq!(
        kinds(&train("t.csv", &long, &ReadOptions { skip_text: true, ..Default::default() }).data()),
        ["number"]
    );

    let alone = ReadOptions { ignore: strings(&["x"]), ..Default::default() };
    assert_eq!(kinds(&train("t.csv", &short, &alone).says("no other feature").data()), ["text"]);
    train("t.csv", beside_a_number(100, |row| format!("u{row}")), &alone).refuses(&["no column is left"]);
    train("t.csv", beside_a_number(9, |_| String::new()), &text()).says("its texts are empty").data();
}

#[test]
fn later_rows_get_the_features_of_training() {
    let table = beside_a_number(3000, |row| if row % 5 == 0 { String::new() } else { sentence(row, 5) });
    let data = csv(&table).data();
    assert!(data.features().is_sparse());
    let later = rows(
        &predict(&data, "t.csv", format!("x,c\n0,\n1,{}\n2,???\n", sentence(1, 5).to_uppercase())).data(),
    );
    assert_eq!(later[..2], rows(&data.select(&[0, 1])));
    let squares = |row: &[f64]| row.iter().map(|value| value * value).sum::<f64>();
    // Two blocks of unit length, and the number.
    assert!((squares(&later[1]) - 3.0).abs() < 1e-5 && squares(&later[2]) == 4.0);
}

const TEXTS: [&str; 4] =
    ["\"a dull film, sadly", "great fun; see it twice", "dull, and far too long", "a great cast and story"];

fn labelled(line: impl Fn(&str, &str) -> String) -> String {
    TEXTS.iter().enumerate().map(|(row, text)| line(["bad", "good"][row % 2], text)).collect()
}

#[test]
fn every_layout_of_labelled_text_gives_the_same_rows() {
    let expected = Dataset::from_texts(&TEXTS, classes(&["bad", "good"], &[0, 1, 0, 1])).unwrap();
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let first = ReadOptions { label: strings(&["column1"]), ..Default::default() };
    for (contents, options) in [
        (labelled(|label, text| format!("{label} {text}\n")), Default::default()),
        (
            "\u{feff}".to_owned() + &labelled(|label, text| format!("{label}  {text} \r\n\r\n")),
            Default::default(),
        ),
        (
            "Label Text\n".to_owned() + &labelled(|label, text| format!("{label} {text}\n")),
            ReadOptions { format: Some(Format::Lines), ..Default::default() },
        ),
        (labelled(|label, text| format!("{label} {text}\r")), Default::default()),
        (labelled(|label, text| format!("__label__{label} {text}\n")), Default::default()),
        (labelled(|label, text| format!("{text}\t__label__{label}\n")), Default::default()),
        (
            labelled(|label, text| format!("{label}\t{text}\n")),
            ReadOptions { format: Some(Format::Lines), ..Default::default() },
        ),
        (labelled(|label, text| format!("{label}\t{}\n", quoted(text))), first),
        (
            "text,label\n".to_owned() + &labelled(|label, text| format!("{},{label}\n", quoted(text))),
            Default::default(),
        ),
    ] {
        let data = train("rows.txt", &contents, &options).data();
        assert_eq!((rows(&data), data.targets()), (rows(&expected), expected.targets()), "{contents}");
        assert_eq!(
            rows(
                &read_files(&[("rows.txt", contents.as_bytes())], Purpose::Predict(&data.inputs()), &options)
                    .data()
            ),
            rows(&data),
            "{contents}"
        );
    }
}

#[test]
fn a_model_of_one_text_takes_bare_lines() {
    let data =
        train("rows.txt", labelled(|label, text| format!("{label} {text}\n")), &Default::default()).data();
    let expected = rows(&data);
    let blank = vec![0.0; expected[0].len()];
    let bare = predict(&data, "new.txt", format!("{}\n\n{}", TEXTS[0], TEXTS[2])).data();
    assert_eq!(rows(&bare), [expected[0].clone(), blank, expected[2].clone()]);
    // These share a first word, which is no label of the model's.
    let alike = predict(&data, "new.txt", format!("{0}\n{0}\n", TEXTS[3])).data();
    assert_eq!(rows(&alike), [expected[3].clone(), expected[3].clone()]);
    let unnamed = labelled(|label, text| format!("{label}\t{}\n", text.replace('"', "")));
    let unnamed =
        train("t.tsv", unnamed, &ReadOptions { label: strings(&["column1"]), ..Default::default() }).data();
    assert_eq!(rows(&predict(&unnamed, "new.txt", TEXTS[2]).data()), rows(&unnamed.select(&[2])));
    predict(&data, "new.csv", "review,stars\ngreat fun,5\n").refuses(&["\"text\""]);
}

#[test]
fn faulty_lines_are_refused_by_number() {
    let read = |bytes: &[u8]| train("rows.txt", bytes, &Default::default());
    read(b"__label__a one two\n\nthree four\n").refuses(&["line 3", "__label__"]);
    read(b"__label__a one two\n__label__a __label__b three\n").refuses(&["line 2", "Multilabel"]);
    read(b"__label__a one two\n__label__b caf\xe9\n").refuses(&["line 2", "`encoding`"]);
}

#[test]
fn lists_of_labels_are_found_beside_free_text() {
    let options = ReadOptions { find_label_sets: true, ..Default::default() };
    let task_of = |labels: &[&str], words: u32| {
        let row = |row: usize| format!("{}\t{}\n", sentence(row, words), labels[row % labels.len()]);
        let table = "text\tlabel\n".to_owned() + &(0..40).map(row).collect::<String>();
        train("t.tsv", table, &options).data().targets().task()
    };
    assert_eq!(task_of(&["1", "2", "7", "1,2", "1,2,7"], 6), Task::Multilabel);
    assert_eq!(task_of(&["joy", "love", "joy;love"], 6), Task::Multilabel);
    assert_eq!(task_of(&["joy", "love", "joy;love"], 1), Task::Classify);
    assert_eq!(task_of(&["1", "1,5", "2", "2,5", "5"], 6), Task::Classify);
    assert_eq!(task_of(&["Toys", "Food, drink", "Home, garden"], 6), Task::Classify);

    let data = train("rows.txt", "__label__a __label__b one two\n__label__c two\n", &options).data();
    assert_eq!(
        data.targets(),
        &Targets::LabelSets { names: strings(&["a", "b", "c"]), sets: vec![vec![0, 1], vec![2]] }
    );
}
