//! `train`, `eval` and `inspect`, as the README shows them.

use crate::*;

#[test]
fn digits_train_with_no_options_and_eval_agrees() {
    let folder = Folder::with(&[]);
    let run = folder.run("train digits --json");
    assert!(run.json()["converged"] == true && run.number("gap") <= 1e-4 && run.stderr.is_empty(), "{run:?}");
    assert!(["objective", "passes", "l2", "seconds"].iter().all(|key| run.number(key) > 0.0));
    assert!(run.number("train_accuracy") > 0.97 && run.number("test_accuracy") > 0.9);
    assert_eq!(
        folder.run("eval model.safetensors digits --json").number("accuracy"),
        run.number("test_accuracy")
    );
    assert_eq!(folder.run("inspect model.safetensors --json").number("l2"), run.number("l2"));
    assert!(folder.run("inspect model.safetensors").text().contains("candle_nn::linear(64, 10, vb)"));
}

#[test]
fn the_table_that_the_penalty_was_chosen_from_is_printed() {
    let run = Folder::with(&[("wine.csv", WINE)]).run("train wine.csv --l2 10,0.01 --folds 3");
    let chosen = run.text().lines().find(|line| line.contains("chosen")).unwrap();
    assert!(chosen.contains("1e-2") && run.text().contains("3 folds") && run.text().contains("certified"));
}

#[test]
fn a_fit_that_was_not_certified_says_so() {
    let folder = Folder::with(&[("wine.csv", WINE)]);
    assert!(folder.run("train wine.csv --l2 1e-3 --max-passes 2").text().contains("not certified"));
    let run = folder.run("train wine.csv --l2 1e-3 --max-passes 2 --json").warns(&["not certified"]);
    assert_eq!(run.json()["converged"], false);
}

#[test]
fn threads_backends_and_instruction_sets_reach_one_optimum() {
    let folder = Folder::with(&[]);
    for loss in ["cross-entropy", "hinge"] {
        let train = |options: &str, set: &str| {
            let arguments = format!("train digits --json --l2 1e-2 --out m --loss {loss} {options}");
            Run::of(folder.command(&arguments).env("CANDLE_LINEAR_SIMD", set)).number("objective")
        };
        let (right, bytes) = (train("--threads 3", ""), folder.read("m"));
        assert!(train("--threads 3", "") == right && folder.read("m") == bytes);
        for (options, set) in [("--threads 1", "avx2"), ("", "portable"), ("--backend tensor", "")] {
            assert!((train(options, set) / right - 1.0).abs() <= 1e-4, "{loss} {options} {set}");
        }
    }
}

#[test]
fn senseless_options_are_refused_before_any_data_is_read() {
    let folder = Folder::with(&[]);
    for (options, words) in [
        ("--loss svm", &["softmax", "hinge-max"][..]),
        ("--task regress --loss hinge", &["squared, epsilon-insensitive"]),
        ("--multiclass all-pairs --loss softmax", &["logistic, hinge, squared-hinge, squared"]),
        ("--model knn --l2 1", &["--l2", "--model linear"]),
        ("--l2 much", &["auto", "1e-3"]),
        ("--l2 -1", &["--l2", "from 0"]),
        ("--device tpu", &["cpu, cuda or cuda:N"]),
        ("--out missing/model", &["missing/model", "cannot write"]),
    ] {
        folder.run(&format!("train absent.csv {options}")).refuses(words);
    }
    folder.run("train absent.csv").refuses(&["absent.csv"]);
    #[cfg(not(feature = "cuda"))]
    folder.run("train digits --device cuda").refuses(&["--features cuda"]);
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_is_linear_in_the_rows() {
    let (folder, rows) = (Folder::with(&[]), 200_000);
    let features: Vec<f32> =
        (0..10 * rows).map(|place: u64| (place * place % 1009) as f32 / 1009.0).collect();
    let level = |row: &[f32]| (2.0 * (row[0] + row[1])) as i64;
    safetensors(&folder, "tall.safetensors", &features, &features.chunks(10).map(level).collect::<Vec<_>>());
    for options in ["--task rank", "--basis rbf --basis-size 32"] {
        let run = folder
            .run_limited("ulimit -d 400000", &format!("train tall.safetensors --json --l2 0.1 {options}"));
        assert_eq!(run.json()["converged"], true);
    }
    let run = folder.run_limited("ulimit -d 400000", "train tall.safetensors --task rank --loss hinge");
    run.refuses(&["limit", "--loss squared-hinge"]);
}

#[test]
fn columns_are_summed_up_before_the_warnings() {
    let text = lines("n,city,kind,x,label\n", 40, |row| {
        format!("{row},c{},k{},{},{}", row % 3, row % 2, row % 7, row / 20)
    });
    let folder = Folder::with(&[("t.csv", &text)]);
    let said = folder.run("train t.csv --l2 0.1").stderr;
    let [note, warning] = said.lines().collect::<Vec<_>>()[..] else { panic!("{said}") };
    assert_eq!(note, "note: the columns give 6 feature(s): 1 of numbers, 2 of text");
    assert!(warning.starts_with("warning: column \"n\" is left out") && warning.contains("--numeric"));
    folder.run("train t.csv --l2 0.1 --verbose").warns(&["\"c0\", \"c1\", \"c2\""]);
}

#[test]
fn a_slurm_launch_is_several_processes() {
    let folder = Folder::with(&[]);
    let slurm = [("PMIX_RANK", "0"), ("SLURM_STEP_NUM_TASKS", "4")];
    if !cfg!(feature = "mpi") {
        Run::of(folder.command("train digits").envs(slurm)).refuses(&["--features mpi"]);
    }
}

#[test]
fn a_fit_far_from_certified_fails_and_leaves_the_old_model() {
    let table = lines("small,huge,label\n", 60, |row| {
        format!("{},{}e25,{}", row % 7, row * 5 % 11, row * row % 13 % 2)
    });
    let folder = Folder::with(&[("rows.csv", &table)]);
    assert!(folder.run("train rows.csv --l2 1e-2 --out m").text().contains("certified within"));
    let old = folder.read("m");
    let unscaled = "train rows.csv --l2 1e-2 --out m --scale none";
    folder.run(unscaled).refuses(&["far from a certified optimum", "--scale standard", "--max-passes"]);
    assert_eq!(folder.read("m"), old);
    assert!(folder.run(&format!("{unscaled} --max-passes 100")).text().contains("not certified"));
    assert_ne!(folder.read("m"), old);
}

#[test]
fn a_start_is_matched_to_new_columns_and_classes_by_name() {
    let city = |row: usize, count: usize| ["Oslo", "Rome", "Bern"][row % count];
    let before =
        lines("city,size,label\n", 90, |row| format!("{},{},{}", city(row, 2), row % 7, ["b", "c"][row % 2]));
    let after = lines("size,city,label\n", 90, |row| {
        format!("{},{},{}", row % 7, city(row, 3), ["b", "c", "a"][row % 3])
    });
    let folder = Folder::with(&[("before.csv", &before), ("after.csv", &after)]);
    folder.run("train before.csv --l2 1e-2 --out m").text();
    // One pass only evaluates the start, which knows two of the three classes.
    let start = folder.run("train after.csv --l2 1e-2 --init m --out start --max-passes 1 --json");
    assert!(start.number("objective") < 0.8 * 3f64.ln() && start.number("train_accuracy") > 0.66);
    let [warm, cold] =
        ["--init m", ""].map(|init| folder.run(&format!("train after.csv --l2 1e-2 --out m --json {init}")));
    assert!((warm.number("objective") / cold.number("objective") - 1.0).abs() < 1e-4);
    folder.run("train after.csv --init missing").refuses(&["missing"]);
}
