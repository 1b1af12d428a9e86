//! Sparse LIBSVM files.

use proptest::prelude::*;

use crate::*;

fn svm(text: &str) -> Outcome {
    train("t.libsvm", text, &ReadOptions::default())
}

#[test]
fn comments_spaces_and_unsorted_indices_give_the_clean_result() {
    for text in ["1 1:0.5 3:2\n-1\n", "\u{feff}# made by hand\r\n1\t3:2e0  1:.5 # first\r\n \r\n-1 "] {
        let data = svm(text).data();
        assert!(data.features().is_sparse());
        assert_eq!(rows(&data), [[0.5, 0., 2.], [0.; 3]]);
        assert_eq!(*data.targets(), classes(&["-1", "1"], &[1, 0]));
    }
}

#[test]
fn columns_never_shift_between_files() {
    let from_zero = svm("1 0:1 2:3\n").data();
    assert_eq!(rows(&evaluate(&from_zero, "t.svm", "1 1:5\n").data()), [[0., 5., 0.]]);
    let from_one = svm("1 1:1 2:3\n").data();
    let wider = predict(&from_one, "t.svm", "0:9 2:5 7:9\n1 1:4\n").says("ignored 2 values").data();
    assert_eq!(rows(&wider), [[0., 5.], [4., 0.]]);
    let shards = [("a.svm", &b"1 1:1\n"[..]), ("b.svm", b"2 0:2\n")];
    assert_eq!(
        rows(&read_files(&shards, Purpose::Train, &task(Task::Classify)).data()),
        [[0., 1.], [2., 0.]]
    );
}

#[test]
fn faults_are_refused_with_their_line() {
    svm("1 1:1\n1 3000000000:1\n").refuses(&["t.libsvm: line 2", "3000000000", "limit"]);
    svm("1 99999999999999999999999:1\n").refuses(&["line 1", "limit"]);
    svm("1 1:nan\n").refuses(&["line 1", "finite"]);
    svm("1 1:1 2:").refuses(&["line 1", "\"2:\""]);
    svm("1 1:1,5\n").refuses(&["\"1:1,5\""]);
    svm("1 2:1 2:3\n").refuses(&["twice"]);
    svm("1:1\n").refuses(&["no label"]);
    svm("1,2 1:1\n").refuses(&["`task: Multilabel`"]);
    svm("\n").refuses(&["no rows"]);
}

#[test]
fn every_task_has_its_targets() {
    let targets = |text: &str, kind| train("t.svm", text, &task(kind)).data().targets().clone();
    let sets = Targets::LabelSets { names: strings(&["2", "10"]), sets: vec![vec![0, 1], vec![]] };
    assert_eq!(targets("10,2 1:1\n 1:2\n", Task::Multilabel), sets);
    assert_eq!(targets("0.1 1:1\n-3 1:2\n", Task::Regress), Targets::values([0.1, -3.]));
    let ranked = Targets::Relevance { relevance: vec![2., 0., 1.], groups: vec![1, 0, 1] };
    assert_eq!(targets("2 qid:9 1:1\n0 qid:3 1:2\n1 qid:9 1:3\n", Task::Rank), ranked);
    train("t.svm", "2 qid:9 1:1\n0 1:2\n", &task(Task::Rank)).refuses(&["data row 2", "qid"]);
}

#[test]
fn a_file_of_many_pieces_keeps_its_order() {
    let text: String = (0..100_000).map(|row| format!("{} {}:{row}\r\n", row % 3, row % 4 + 1)).collect();
    let data = svm(&text).data();
    assert_eq!(*data.targets(), Targets::classes((0..100_000).map(|row| row % 3)));
    assert!(rows(&data).iter().enumerate().all(|(row, values)| values[row % 4] == row as f64));
    svm(&(text + "1 x\r\n")).refuses(&["line 100001"]);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_text_is_read_or_refused(
        text in r"((1|-1|a>b|1,2|é|)( qid:1)?( [0-9]{1,2}:(1|-2.5|1e40|))*( |:|#|\x00|)(\n|\r|)){0,4}",
        task in prop::sample::select(&TASKS[..]),
    ) {
        match train("t.svm", &text, &crate::task(task)).result {
            Ok(data) => prop_assert_eq!(rows(&evaluate(&data, "t.svm", &text).data()), rows(&data)),
            Err(error) => prop_assert!(error.to_string().contains("t.svm"), "{error}"),
        }
    }
}
