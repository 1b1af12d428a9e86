//! Free text, from raw files to answers.

use candle_linear::Model;

use crate::*;

const REVIEWS: &str = include_str!("../fixtures/reviews.csv");
const FILLERS: [&str; 7] = ["the", "film", "was", "rather", "plot", "and", "<b>"];

/// Words that say nothing, around one that gives the class of the row.
fn review(row: usize) -> String {
    let mut words: Vec<&str> =
        (0..6).map(|place| FILLERS[(row / 2 * 37 + 11) / 3usize.pow(place) % 7]).collect();
    words.insert(row / 2 % 5, [["dull", "awful"], ["great", "superb"]][row % 2][row / 2 % 2]);
    words.join(" ")
}

fn trained() -> Folder {
    let rows = lines("", 300, |row| format!("{} {}", ["bad", "good"][row % 2], review(row)));
    let folder = Folder::with(&[("rows.txt", &rows)]);
    assert_eq!(
        folder.run("train rows.txt --test rows.txt --report r.html --json").number("test_accuracy"),
        1.0
    );
    folder
}

#[test]
fn lines_train_and_new_texts_are_classified_alike_by_the_program_and_in_rust() {
    let (folder, texts) = (trained(), ["A SUPERB story", "", "so awfully long", "good but dull"]);
    folder.write("new.txt", texts.join("\n"));
    let table = folder.run("predict model.safetensors new.txt").table();
    let answers: Vec<&str> = table[1..].iter().map(|row| row[row.len() - 1].as_str()).collect();
    assert_eq!([answers[0], answers[2], answers[3]], ["good", "bad", "bad"]);
    let model = Model::load(folder.path("model.safetensors")).unwrap();
    assert_eq!(texts.map(|text| model.classify(text).unwrap()), answers[..]);
    assert_eq!(model.metadata()["format_version"], 4);
    let row = model.predict_row(&[("text", texts[2])], &|_| {}).unwrap();
    assert_eq!(row, model.predict_texts(&texts[2..3]).unwrap());
}

#[test]
fn inspect_and_the_report_show_the_telling_words() {
    let folder = trained();
    let lists = folder.run("inspect model.safetensors --json").json()["telling_words"].clone();
    for (list, expected) in lists.as_array().unwrap().iter().zip([["awful", "dull"], ["great", "superb"]]) {
        let mut first = [0, 1].map(|place| list["words"][place][0].as_str().unwrap());
        first.sort_unstable();
        assert_eq!(first, expected);
    }
    let text = folder.run("inspect model.safetensors");
    assert!(text.text().lines().any(|line| line.starts_with("good") && line.contains("superb")), "{text:?}");
    assert!(folder.run("inspect model.safetensors --weights").text().contains("text:great,good vs bad,"));
    let page = String::from_utf8(folder.read("r.html")).unwrap();
    assert!(
        page.contains("Telling words")
            && page.contains("<td title=\"superb\">")
            && !page.contains("title=\"<")
    );
}

#[test]
fn text_stands_beside_other_columns_or_makes_way_for_dense_methods() {
    let folder = Folder::with(&[("t.csv", REVIEWS)]);
    let features = |options: &str| {
        let run = folder.run(&format!("train t.csv --out m --json {options}"));
        assert_eq!(run.code, Some(0), "{run:?}");
        folder.run("inspect m --json").number("features")
    };
    assert!(features("--report r.html") > 100.0);
    assert!(String::from_utf8(folder.read("r.html")).unwrap().contains("Columns that matter"));
    assert!(features("--task regress --label minutes") > 100.0);
    assert!(folder.run("inspect m").text().contains("low minutes"));
    assert!(features("--basis rbf --text review") > 100.0);
    for options in ["--model knn", "--model risk-score", "--basis rbf", "--task outliers"] {
        assert_eq!(features(options), 3.0, "{options}");
    }
    folder.run("train t.csv --model knn --text review").refuses(&["--model knn", "dense"]);
}

#[test]
fn words_that_only_their_own_row_has_do_not_flatter_validation() {
    let unique = |row: usize| format!("w{row}x is w{row}y or w{row}z");
    let rows = lines("text,label\n", 200, |row| format!("{} in the end,{}", unique(row), row * row / 7 % 2));
    let result = Folder::with(&[("t.csv", &rows)]).run("train t.csv --json").json();
    assert!(result["validation"]["metrics"]["accuracy"].as_f64().unwrap() < 0.7, "{result}");
}

#[test]
fn texts_of_ten_megabytes_train_and_predict_with_or_without_spaces() {
    for space in [" ", ""] {
        let long = format!("superb{space}plot{space}").repeat(1_000_000);
        let rows =
            lines("text,label\n", 100, |row| format!("{},{}", review(row), row % 2)) + &long + ",1\n,0\n";
        let folder = Folder::with(&[("t.csv", &rows), ("long.txt", &long)]);
        folder.run("train t.csv --out m").text();
        assert!(folder.read("m").len() < 100_000);
        assert_eq!(folder.run("predict m long.txt").table()[1].last().unwrap(), "1");
    }
}
