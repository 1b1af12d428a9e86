//! What an analyst asks of a table: honest figures, warnings by name, skewed columns and readable weights.

use rand::{RngExt, SeedableRng};

use crate::*;

/// Standard normal numbers, `columns` for each row.
fn normals(rows: usize, columns: usize, seed: u64) -> Vec<Vec<f64>> {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
    (0..rows).map(|_| (0..columns).map(|_| random.sample(rand_distr::StandardNormal)).collect()).collect()
}

/// `income` alone decides the label, but for noise. `cell` may rewrite it.
fn incomes(seed: u64, cell: impl Fn(usize, f64) -> f64) -> String {
    let x = normals(1000, 3, seed);
    lines("income,other,label\n", 1000, |row| {
        format!("{},{},{}", cell(row, 50.0 + 10.0 * x[row][0]), x[row][1], x[row][0] + 0.3 * x[row][2] > 0.0)
    })
}

#[test]
fn a_missing_value_code_is_named_and_costs_no_accuracy() {
    let folder = Folder::with(&[("clean.csv", &incomes(1, |_, x| x)), ("test.csv", &incomes(2, |_, x| x))]);
    let clean = folder.run("train clean.csv --test test.csv --json --out clean");
    assert!(
        !clean.stderr.contains("warning") && folder.run("inspect clean").text().contains("candle_nn::linear")
    );
    for (every, code) in [(1000, 99999999.0), (5, 99999999.0), (10, -9999.0)] {
        folder.write("coded.csv", incomes(1, |row, x| if row % every == 3 { code } else { x }));
        let coded = folder
            .run("train coded.csv --test test.csv --json --out coded")
            .warns(&["\"income\"", &code.to_string()]);
        assert!(
            (coded.number("test_accuracy") - clean.number("test_accuracy")).abs() < 0.015,
            "{}",
            coded.stdout
        );
        assert_eq!(
            folder.run("eval coded test.csv --json").number("accuracy"),
            coded.number("test_accuracy")
        );
        assert_eq!(folder.run("inspect coded --json").number("format_version"), 3.0);
        assert!(!folder.run("inspect coded").text().contains("candle_nn::linear"));
    }
    // A given penalty keeps its objective.
    let given = folder.run("train coded.csv --l2 1e-2 --json --out given").warns(&["\"income\"", "flattens"]);
    assert_eq!(given.json()["heavy_tails"], "keep");
}

#[test]
fn heavy_tails_are_treated_only_where_that_helps() {
    let x = normals(800, 2, 3);
    let table = |target: fn(f64) -> f64| {
        lines("size,label\n", 800, |row| {
            format!("{},{}", (1.5 * x[row][0]).exp(), target(1.5 * x[row][0]) + 0.1 * x[row][1])
        })
    };
    let folder = Folder::with(&[("linear.csv", &table(f64::exp)), ("bent.csv", &table(|log| log))]);
    assert_eq!(folder.run("train linear.csv --task regress --json").json()["heavy_tails"], "keep");
    let r2 = |options: &str| {
        folder.run(&format!("train bent.csv --task regress --json {options}")).json()["validation"]["metrics"]
            ["r2"]
            .as_f64()
            .unwrap()
    };
    assert!(r2("") > r2("--heavy-tails keep") + 0.3);
    folder.run("train digits --heavy-tails log").refuses(&["--heavy-tails log", "tables"]);
}

#[test]
fn a_column_that_gives_the_label_away_is_named() {
    let x = normals(600, 3, 4);
    let has_left = |row: usize| x[row][0] + x[row][1] > 1.0;
    let table = |name: &str, cell: &dyn Fn(usize) -> String| {
        lines(&format!("tenure,{name},label\n"), 600, |row| {
            format!(
                "{},{},{}",
                x[row][0],
                if has_left(row) { cell(row) } else { String::new() },
                has_left(row)
            )
        })
    };
    let reason = |row: usize| ["price", "moved", "service"][row % 3].to_owned();
    let leaks = [
        ("cancel_reason", table("cancel_reason", &reason)),
        ("often_given", table("often_given", &|row| if row % 4 == 0 { String::new() } else { reason(row) })),
        ("refund", table("refund", &|row| x[row][2].to_string())),
    ];
    for (name, text) in leaks {
        let run = Folder::with(&[("rows.csv", &text)])
            .run("train rows.csv")
            .warns(&[&format!("\"{name}\" alone gives"), "--ignore"]);
        assert!(!run.stderr.contains("\"tenure\""));
    }
    assert!(!Folder::with(&[("wine.csv", WINE)]).run("train wine.csv").stderr.contains("warning"));
}

#[test]
fn a_logarithmic_target_answers_in_its_own_units() {
    let x = normals(300, 2, 5);
    let price = |row: usize| 2e5 * (0.5 * x[row][0] + 0.01 * x[row][1]).exp();
    let text = lines("rooms,label\n", 300, |row| format!("{},{}", x[row][0], price(row)));
    let folder = Folder::with(&[("rows.csv", &text), ("zero.csv", &(text.clone() + "1,0\n"))]);
    let result = folder.run("train rows.csv --task regress --log-target --json").json();
    assert!(result["validation"]["metrics"]["rmse"].as_f64().is_some_and(|rmse| (1e3..5e3).contains(&rmse)));
    for (row, cells) in folder.run("predict model.safetensors rows.csv").table()[1..].iter().enumerate() {
        assert!((cells[0].parse::<f64>().unwrap() / price(row) - 1.0).abs() < 0.05);
    }
    let factor =
        folder.run("inspect model.safetensors --weights --json").json()[0]["factor"].as_f64().unwrap();
    assert!((factor - 0.5f64.exp()).abs() < 0.01);
    folder.run("train zero.csv --task regress --log-target").refuses(&[
        "\"label\"",
        "value 0",
        "--log-target",
    ]);
    folder.run("train rows.csv --log-target").refuses(&["--log-target", "--task regress"]);
}

#[test]
fn two_classes_get_whole_odds_ratios_under_either_loss() {
    // The odds are 1 to 3 on the basic plan, 1 to 1 on the other, and 3 to 1 on the third.
    let plans = [("basic", 1), ("basic", 1), ("=plus", 2), ("gold", 3)];
    let text = lines("plan,label\n", 160, |row| {
        format!("{},{}", plans[row % 4].0, if row / 4 % 4 < plans[row % 4].1 { "yes" } else { "no" })
    });
    let folder = Folder::with(&[("rows.csv", &text)]);
    for loss in ["softmax", "logistic"] {
        folder
            .run(&format!("train rows.csv --loss {loss} --l2 1e-7 --tol 1e-6 --folds 4 --out model"))
            .text();
        let table = folder.run("inspect model --weights").table();
        assert_eq!(
            table[0],
            ["feature", "output", "weight", "odds_ratio", "factor", "rows", "spread", "note"]
        );
        for (feature, ratio, rows) in [
            ("plan=basic", 1.0, "80"),
            ("plan==plus", 3.0, "40"),
            ("plan=gold", 9.0, "40"),
            ("(bias)", 1.0 / 3.0, "160"),
        ] {
            let line = table.iter().find(|line| line[0] == feature).unwrap();
            assert!((line[3].parse::<f64>().unwrap() / ratio - 1.0).abs() < 0.01, "{line:?}");
            assert_eq!((&*line[1], &*line[5]), ("yes vs no", rows));
            assert_eq!(line[6].parse::<f64>().unwrap() > 0.0, feature != "plan=basic");
        }
    }
    folder.run("train rows.csv --model knn --out knn").text();
    folder.run("inspect knn --weights").refuses(&["knn", "linear model"]);
}

#[test]
fn the_saved_out_of_fold_predictions_give_the_headline() {
    let folder = Folder::with(&[("wine.csv", WINE)]);
    let result = folder.run("train wine.csv --validation-out held.csv --json").json();
    let table = cells(&String::from_utf8(folder.read("held.csv")).unwrap());
    assert_eq!(table[0], ["row", "fold", "actual", "prediction", "0", "1", "2"]);
    let (mut right, mut loss) = (0.0, 0.0);
    for (row, (line, source)) in table[1..].iter().zip(&cells(WINE)[1..]).enumerate() {
        assert_eq!((&line[0], &line[2]), (&row.to_string(), &source[13]));
        right += f64::from(line[2] == line[3]) / 178.0;
        loss -= line[4 + line[2].parse::<usize>().unwrap()].parse::<f64>().unwrap().ln() / 178.0;
    }
    let (validation, evaluated) =
        (&result["validation"], folder.run("eval model.safetensors wine.csv --json").json());
    for (key, value) in [("accuracy", right), ("log_loss", loss)] {
        assert!(
            (validation["metrics"][key].as_f64().unwrap() - value).abs() < 1e-6
                && validation["spread"][key].is_f64()
        );
    }
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert!(
        keys(&validation["metrics"]) == keys(&evaluated) && keys(&validation["baseline"]) == keys(&evaluated)
    );
    assert!(folder.run("train wine.csv").text().contains("constant answer"));
    folder.run("train wine.csv --validation-out wine.csv").refuses(&["wine.csv", "not be replaced"]);
}

#[test]
fn group_and_time_columns_shape_the_folds_and_noise_is_called_noise() {
    let (patients, jitter) = (normals(60, 41, 6), normals(600, 40, 7));
    let header = (0..40).map(|column| format!("x{column},")).collect::<String>() + "patient,day,label\n";
    let text = lines(&header, 600, |row| {
        let own = &patients[row / 10];
        let cells: String =
            (0..40).map(|column| format!("{:.3},", own[column] + 0.05 * jitter[row][column])).collect();
        format!("{cells}p{},2024-{:02}-01,{}", row / 10, 1 + row / 50, own[40] > 0.0)
    });
    let folder = Folder::with(&[("rows.csv", &text)]);
    for (options, split) in
        [("--group patient --ignore day", "groups"), ("--time day --ignore patient", "time")]
    {
        let run = folder
            .run(&format!("train rows.csv --json {options}"))
            .warns(&["does not clearly beat a constant answer"]);
        assert_eq!(run.json()["validation"]["split"], split);
    }
}

#[test]
fn a_stored_threshold_can_be_overridden() {
    let folder = Folder::with(&[("rows.csv", &incomes(1, |_, x| x))]);
    assert_eq!(folder.run("train rows.csv --threshold 0.9 --json --out model").number("threshold"), 0.9);
    for (option, threshold) in [("", 0.9), ("--threshold 0.1", 0.1)] {
        let table = folder.run(&format!("predict model rows.csv --probabilities {option}")).table();
        assert!(
            table[1..]
                .iter()
                .all(|line| (line[0] == "true") == (line[2].parse::<f32>().unwrap() >= threshold))
        );
    }
    let accuracy =
        |option: &str| folder.run(&format!("eval model rows.csv --json {option}")).number("accuracy");
    assert!(accuracy("--threshold 0.5") > accuracy("") + 0.03);
    folder.run("eval model rows.csv --threshold 30").refuses(&["--threshold", "0 to 1"]);
}

#[test]
fn that_a_number_is_missing_is_a_feature() {
    let x = normals(600, 1, 5);
    // The cell is empty for most of one class, and says nothing where it is filled.
    let row = |row: usize| {
        let is_empty = row.is_multiple_of(2) != (row % 20 < 2);
        format!("{},{},{}", if is_empty { String::new() } else { x[row][0].to_string() }, row % 7, row % 2)
    };
    let folder = Folder::with(&[("rows.csv", &lines("mass,other,label\n", 600, row))]);
    let loss = |options: &str| {
        folder.run(&format!("train rows.csv --out model {options}")).text();
        folder.run("eval model rows.csv --json").number("log_loss")
    };
    // Guessing has ln 2, and a mark that is right nine times in ten has 0.325.
    assert!(loss("--l2 1e-3") > 0.68 && loss("--mark-empty=false") > 0.68);
    assert!(loss("--l2 1e-3 --mark-empty") < 0.33 && loss("") < 0.33);
    assert!(folder.run("inspect model --weights").text().contains("mass is empty"));
    assert_eq!(folder.run("inspect model --json").number("format_version"), 3.0);
}

#[test]
fn a_trend_that_is_followed_closely_beats_the_constant() {
    let x = normals(600, 1, 6);
    let level = |row: usize| (row as f64 / 100.0).exp();
    let rows =
        lines("day,open,label\n", 600, |row| format!("{row},{},{}", level(row), level(row) + x[row][0]));
    let run = Folder::with(&[("rows.csv", &rows)]).run("train rows.csv --task regress --time day --json");
    let validation = &run.json()["validation"];
    assert_eq!(validation["beats_baseline"], true);
    assert!(validation["spread"]["r2"].as_f64().unwrap() < 0.01, "{validation}");
}

#[test]
fn a_logged_target_is_judged_in_logarithms_and_a_huge_one_is_named() {
    let x = normals(500, 2, 7);
    let rows =
        lines("x,label\n", 500, |row| format!("{},{}", x[row][0], (2.0 * x[row][0] + 2.0 * x[row][1]).exp()));
    let coded = lines("x,label\n", 500, |row| {
        format!("{},{}", x[row][0], if row == 9 { 99999.0 } else { x[row][1] })
    });
    let folder = Folder::with(&[("rows.csv", &rows), ("coded.csv", &coded)]);
    let validation = &folder.run("train rows.csv --task regress --log-target --json").json()["validation"];
    assert_eq!(validation["beats_baseline"], true);
    for (side, right) in [("metrics", 2.0), ("baseline", 8f64.sqrt())] {
        assert!((validation[side]["log_rmse"].as_f64().unwrap() - right).abs() < 0.2, "{validation}");
    }
    folder.run("train coded.csv --task regress").warns(&["the target \"label\" holds the value 99999"]);
}

#[test]
fn average_precision_is_of_the_rarer_class_whatever_its_name() {
    let x = normals(600, 2, 8);
    let precision = |[rare, common]: [&str; 2]| {
        let row =
            |row: usize| format!("{},{}", x[row][0], if x[row][0] + x[row][1] > 2.0 { rare } else { common });
        let folder = Folder::with(&[("rows.csv", &lines("x,label\n", 600, row))]);
        folder.run("train rows.csv --l2 1e-3 --out model").text();
        folder.run("eval model rows.csv --json").number("average_precision")
    };
    let (first, second) = (precision(["a", "b"]), precision(["b", "a"]));
    assert!(first < 0.7 && (first - second).abs() < 1e-6, "{first} and {second}");
}
