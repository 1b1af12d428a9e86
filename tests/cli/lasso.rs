//! `--l1`, from the options to the model and the report.

use crate::*;

#[test]
fn the_search_is_printed_stored_and_drawn() {
    let folder = Folder::with(&[("wine.csv", WINE)]);
    let run = folder.run("train wine.csv --l1 auto --report page.html --json");
    assert!(run.json()["converged"] == true && run.number("l2") == 0.0 && run.number("nonzero") < 39.0);
    assert_eq!(folder.run("inspect model.safetensors --json").number("l1"), run.number("l1"));
    let page = String::from_utf8(folder.read("page.html")).unwrap();
    assert!(page.split_once("Lasso path").unwrap().1.contains("proline for "));

    let run = folder.run("train wine.csv --l1 10,0.01 --l2 1e-3");
    assert!(run.text().lines().find(|line| line.contains("chosen")).unwrap().contains("1e-2"));
    assert!(run.text().contains("l1 1e-2 and l2 1e-3") && run.text().contains("certified within"));
}

#[test]
fn options_that_do_not_go_with_it_are_named() {
    let folder = Folder::with(&[("wine.csv", WINE)]);
    folder.run("train wine.csv --l1 0.1 --loss hinge").refuses(&["--l1", "--loss squared-hinge"]);
    folder.run("train wine.csv --l1 0.1 --l2 auto").refuses(&["--l1", "--l2 auto"]);
}
