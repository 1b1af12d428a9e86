//! Messages name options by their flags.

use crate::*;

#[test]
fn errors_spell_options_as_flags() {
    let folder = Folder::with(&[("wine.csv", WINE)]);
    for (options, message) in [
        ("--tol 0", "--tol must be above 0 and below 1"),
        ("--max-passes 0", "--max-passes must be 1 or more"),
        ("--model knn --no-bias", "--no-bias applies only to --model linear, and not to --task outliers"),
        ("--task rank --class-weight balanced", "--class-weight applies only to --task classify;"),
        ("--max-terms 3", "--max-terms applies only to --model risk-score"),
        ("--model knn --neighbors 999", "--neighbors 999 is more than the 178 training rows"),
        (
            "--task regress --loss hinge-max",
            "--loss hinge-max does not go with --task regress; choose from squared, epsilon-insensitive",
        ),
    ] {
        folder.run(&format!("train wine.csv {options}")).refuses(&[message]);
    }
}

#[test]
fn warnings_and_results_spell_options_as_flags() {
    let folder = Folder::with(&[("train.csv", WINE), ("test.csv", WINE)]);
    let train = "train train.csv test.csv --l2 1e-6 --max-passes 1";
    assert!(folder.run(train).warns(&["or use --test, to hold"]).text().contains("--max-passes or --l2"));
    folder.run(&format!("{train} --json")).warns(&["--max-passes or --l2"]);
}

#[test]
fn a_users_text_is_never_taken_for_an_option() {
    let folder = Folder::with(&[("`l2`.csv", "`ignore`,label\n1,a\n2,b\n`tolerance`,a\n")]);
    let place = "`l2`.csv: line 4: column \"`ignore`\": \"`tolerance`\" is not";
    folder.run("train `l2`.csv").refuses(&[place, "under --ignore or --categorical"]);
}
