//! What `predict` and `eval` write for each task.

use std::io::Read;
use std::process::Stdio;

use crate::*;

/// Trains on `x` from 0 to 39 with the given other cells, to predict for 0 and 39.
fn trained(header: &str, cells: impl Fn(usize) -> String, options: &str) -> Folder {
    let training = lines(&format!("x,{header}\n"), 40, |row| format!("{row},{}", cells(row)));
    let folder = Folder::with(&[
        ("train.csv", &training),
        ("new.csv", "x\n0\n39\n"),
        ("pairs.csv", "winner,loser\n9,2\n30,11\n5,4\n"),
    ]);
    folder.run(&format!("train train.csv --out m {options}")).text();
    folder
}

fn halves(low: &'static str, high: &'static str) -> impl Fn(usize) -> String {
    move |row| if row < 20 { low } else { high }.to_owned()
}

fn numbers(cells: &[String]) -> Vec<f64> {
    cells.iter().map(|cell| cell.parse().unwrap()).collect()
}

#[test]
fn classifiers_give_labels_probabilities_and_scores() {
    for (options, outputs) in
        [("", 2), ("--loss hinge --multiclass ecoc", 1), ("--model knn", 2), ("--model risk-score", 1)]
    {
        let folder = trained("label", halves("cat", "\"dog, big\""), options);
        assert_eq!(folder.run("predict m new.csv").text(), "prediction\ncat\n\"dog, big\"\n");
        let table = folder.run("predict m new.csv --probabilities").table();
        assert_eq!(table[0], ["prediction", "cat", "dog, big"]);
        let last = numbers(&table[2][1..]);
        assert!(last[1] > 0.8 && (last[0] + last[1] - 1.0).abs() < 1e-6, "{options}: {table:?}");
        assert_eq!(folder.run("predict m new.csv --scores").table()[1].len(), 1 + outputs);
        let json = folder.run("predict m new.csv --probabilities --json").json();
        assert_eq!(json[1]["prediction"], "dog, big");
        assert!((json[1]["probabilities"]["dog, big"].as_f64().unwrap() - last[1]).abs() < 1e-6);
    }
}

#[test]
fn label_sets_are_joined_and_may_be_empty() {
    let folder = trained(
        "big,huge",
        |row| format!("{},{}", u8::from(row > 10), u8::from(row > 30)),
        "--task multilabel --label big,huge",
    );
    assert_eq!(folder.run("predict m new.csv").table(), [["prediction"], [""], ["big;huge"]]);
    assert_eq!(
        folder.run("predict m new.csv --json").json()[1]["prediction"],
        serde_json::json!(["big", "huge"])
    );
    assert!(folder.run("eval m train.csv --json").number("micro_f1") > 0.95);
}

#[test]
fn regression_gives_a_column_for_each_target() {
    let folder =
        trained("up,down", |row| format!("{},-{row}", 2 * row + 5), "--task regress --label up,down --l2 0");
    assert_same_cells(
        &folder.run("predict m new.csv").table().concat(),
        &cells("prediction,prediction down\n5,0\n83,-39\n").concat(),
        1e-3,
    );
    assert!(folder.run("eval m train.csv --json").number("rmse") < 1e-3);
    folder.run("predict m new.csv --probabilities").refuses(&["--scores"]);
}

#[test]
fn preferences_give_the_favourite_class() {
    let cell = |row: usize| {
        ["husky>pug;inuit>pug", "husky", "pug>husky>inuit", "pug"][row / 20 * 2 + row % 2].to_owned()
    };
    let folder = trained("label", cell, "--task prefer");
    assert_eq!(folder.run("predict m new.csv").text(), "prediction\nhusky\npug\n");
    assert!(folder.run("eval m train.csv --json").number("pairwise_accuracy") > 0.9);
}

#[test]
fn ranking_gives_scores_from_groups_or_pairs() {
    for options in ["--group query", "--pairs pairs.csv --ignore query,label"] {
        let folder = trained(
            "query,label",
            |row| format!("q{},{}", row % 4, row / 10),
            &format!("--task rank {options}"),
        );
        let scores = numbers(&folder.run("predict m new.csv").table()[1..].concat());
        assert!(scores[0] < scores[1]);
        assert_eq!(
            folder.run(&format!("eval m train.csv --json {options}")).number("pairwise_accuracy"),
            1.0
        );
    }
}

#[test]
fn outliers_are_named() {
    let folder = trained("name", |row| format!("n{row}"), "--task outliers --id name --nu 0.2");
    folder.write("new.csv", "name,x\nmiddle,20\nfar,500\n");
    assert_eq!(folder.run("predict m new.csv").text(), "prediction,id\ninlier,middle\noutlier,far\n");
    assert_eq!(folder.run("eval m new.csv --json").number("outliers"), 1.0);
}

#[test]
fn names_that_look_like_formulas_stay_text_and_numbers_stay_numbers() {
    for (name, written) in [("=1+1", "'=1+1"), ("@home", "'@home"), ("-2+3", "'-2+3"), ("+A1", "'+A1")] {
        let folder = trained("name,label", |row| format!("n{row},{}", halves("-1", name)(row)), "--id name");
        folder.write("new.csv", format!("name,x\n-7,0\n{name},39\n"));
        let table = folder.run("predict m new.csv --probabilities").table();
        assert!(table[0].contains(&written.to_owned()) && table[0].contains(&"-1".to_owned()), "{table:?}");
        assert_eq!([&table[1][..2], &table[2][..2]], [["-1", "-7"], [written, written]]);
        assert_eq!(folder.run("predict m new.csv --json").json()[1]["prediction"], name);
    }
}

#[test]
fn many_rows_keep_their_order_and_a_closed_pipe_is_a_quiet_exit() {
    let folder = trained("label", |row| row.to_string(), "--task regress --l2 0");
    folder.write("many.csv", lines("x\n", 50_000, |row| row.to_string()));
    let values = numbers(&folder.run("predict m many.csv").table()[1..].concat());
    assert!(values.len() == 50_000 && values.is_sorted_by(|a, b| a < b));
    for arguments in ["predict m many.csv", "predict m many.csv --json"] {
        let mut child =
            folder.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn a_submission_needs_no_other_tool() {
    let test = "note,x,Id\n\"a, b\",0,007\n,9,008\n";
    let folder = Folder::with(&[("train.csv", "x,label\n0,no\n1,no\n8,yes\n9,yes\n"), ("test.csv", test)]);
    folder.run("train train.csv --l2 0.1 --out m").text();
    assert_eq!(folder.run("predict m test.csv --keep Id --prediction-name Sold --out s.csv").text(), "");
    let piped = std::fs::File::open(folder.path("test.csv")).unwrap();
    let run = Run::of(folder.command("predict m - --format csv --keep Id,note").stdin(piped));
    assert_eq!(run.text(), "Id,note,prediction\n007,\"a, b\",no\n008,,yes\n");
    let objects = folder.run("predict m test.csv --keep Id --json").json();
    assert_eq!(objects[1], serde_json::json!({"Id": "008", "prediction": "yes"}));

    folder.run("predict m test.csv --keep absent --out s.csv").refuses(&["no column \"absent\""]);
    folder.run("predict m digits --keep Id").refuses(&["--keep"]);
    for name in ["m", "./test.csv"] {
        folder.run(&format!("predict m test.csv --out {name}")).refuses(&["will not be replaced"]);
    }
    assert_eq!(folder.read("s.csv"), b"Id,Sold\n007,no\n008,yes\n");
}

#[test]
fn a_late_fault_leaves_an_earlier_output_as_it_was() {
    let folder = trained("label", halves("no", "yes"), "--l2 0.1");
    folder.write("late.csv", lines("x\n", 1_000_000, |row| row.to_string()) + "oops\n");
    folder.write("out.csv", "earlier");
    folder.run("predict m late.csv --out out.csv --threads 1").refuses(&["line 1000002", "oops"]);
    assert_eq!(folder.read("out.csv"), b"earlier");
}

#[cfg(target_os = "linux")]
#[test]
fn many_rows_of_many_classes_are_predicted_in_little_memory() {
    let rows = |count| lines("n,x,label\n", count, |row| format!("r{row},{},c{}", row % 500, row % 500));
    let folder = Folder::with(&[("few.csv", &rows(500)), ("many.csv", &rows(200_000))]);
    folder.run("train few.csv --l2 1 --loss squared --out m").text();
    let few = folder.run("predict m few.csv").table();
    // All scores at once would take 400 MB.
    let many = folder.run_limited("ulimit -d 300000", "predict m many.csv --keep n").table();
    assert_eq!(many.len(), 200_001);
    for (row, cells) in many[1..].iter().enumerate() {
        assert_eq!(*cells, [format!("r{row}"), few[1 + row % 500][0].clone()]);
    }
    assert_eq!(folder.run("predict m many.csv --json").json().as_array().unwrap().len(), 200_000);
    let accuracy = folder.run("eval m few.csv --json").number("accuracy");
    assert_eq!(folder.run_limited("ulimit -d 300000", "eval m many.csv --json").number("accuracy"), accuracy);
}
