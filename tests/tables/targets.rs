//! The targets of every task.

use candle_linear::Preference;

use crate::*;

#[test]
fn class_order_does_not_depend_on_the_rows() {
    for [low, high] in [["-1", "+1"], ["0", "1"], ["no", "yes"], ["2", "10"]] {
        let data = csv(&format!("x,label\n1,{high}\n2,{high}\n3,{low}\n")).data();
        assert_eq!(*data.targets(), classes(&[low, high], &[1, 1, 0]));
        let data = train("t.svm", format!("{low} 1:1\n{high} 1:2\n"), &task(Task::Classify)).data();
        assert_eq!(*data.targets(), classes(&[low, high], &[0, 1]));
    }
}

#[test]
fn equal_numbers_are_one_class() {
    let data = csv("x,label\n1,1.0\n2,+1\n3,-1\n").says("\"1.0\"").data();
    assert_eq!(*data.targets(), classes(&["-1", "+1"], &[1, 1, 0]));
    let test = evaluate(&data, "t.csv", "x,label\n1,1\n2,-1.0\n3,7\n").data();
    assert_eq!(*test.targets(), classes(&["-1", "+1", "7"], &[1, 0, 2]));
    assert_eq!(csv("x,label\n1,9007199254740992\n2,9007199254740993\n").data().targets().names().len(), 2);
    csv("x,label\n1,0\n2,NA\n3,1\n").refuses(&["data row 2", "\"NA\""]);
}

#[test]
fn codes_that_are_equal_as_numbers_stay_apart() {
    let expected = classes(&["3.1", "3.10", "0042", "42"], &[2, 3, 0, 1]);
    let text = "x,label\n1,0042\n2,42\n3,3.1\n4,3.10\n";
    let data = csv(text).says("kept apart").data();
    assert_eq!(*data.targets(), expected);
    assert_eq!(*evaluate(&data, "t.csv", text).data().targets(), expected);
    assert_eq!(*csv(&text.replace(',', ";").replace('.', ",")).data().targets(), expected);
    let sparse = train("t.svm", "0042 1:1\n42 1:1\n3.1 1:1\n3.10 1:1\n", &task(Task::Classify));
    assert_eq!(*sparse.data().targets(), expected);
    assert_eq!(csv("x,label\n1,1\n2,1.00\n3,1.000e+00\n4,1E3\n5,1000\n").data().targets().names().len(), 3);

    let options = ReadOptions { categorical: strings(&["x"]), ..Default::default() };
    let data = train("t.csv", "x,label\n3.1,01\n3.10,02\n007,01\n", &options).data();
    // A number that lost or gained zeros still finds the only code with its value.
    let test = evaluate(&data, "t.csv", "x,label\n3.10,1\n7,2\n").data();
    assert_eq!(rows(&test), [[0., 1., 0.], [0., 0., 1.]]);
    assert_eq!(*test.targets(), classes(&["01", "02"], &[0, 1]));
}

#[test]
fn label_sets_come_from_one_column_or_several() {
    let expected =
        Targets::LabelSets { names: strings(&["a", "b"]), sets: vec![vec![0, 1], vec![], vec![0]] };
    for text in [
        "x,label\n1,b;a\n2,\n3,a\n",
        "x,label\n1,b|a\n2,\n3,a\n",
        "x,label\n1,\"['a', 'b']\"\n2,[]\n3,['a']\n",
    ] {
        assert_eq!(*train("t.csv", text, &task(Task::Multilabel)).data().targets(), expected);
    }
    let options = ReadOptions { label: strings(&["a", "b"]), ..task(Task::Multilabel) };
    assert_eq!(*train("t.csv", "b,x,a\n1,1,True\n0,2,0\n0,3,1\n", &options).data().targets(), expected);
    assert_eq!(*train("t.csv", "b,x,a\n1,1,1\n-1,2,-1\n-1,3,1\n", &options).data().targets(), expected);
    train("t.csv", "b,x,a\n1,1,2\n", &options).refuses(&["\"a\"", "0 or 1"]);
}

#[test]
fn commas_between_labels_are_no_decimal_marks() {
    let outcome = train("t.tsv", "x\tlabel\n1.234\t3,7\n2\t1,3\n", &task(Task::Multilabel));
    assert_eq!(outcome.messages, "");
    assert_eq!(rows(&outcome.data()), [[1.234], [2.]]);
}

#[test]
fn regression_keeps_its_outputs_in_order_with_weights() {
    let options =
        ReadOptions { label: strings(&["z", "y"]), weight: Some("w".into()), ..task(Task::Regress) };
    let data = train("t.csv", "y,x,w,z\n0.1,1,3,5\n0.2,2,0,6\n", &options).data();
    assert_eq!(
        *data.targets(),
        Targets::Values { names: strings(&["z", "y"]), values: vec![5., 0.1, 6., 0.2] }
    );
    assert_eq!((rows(&data), data.weights()), (vec![vec![1.], vec![2.]], Some(&[3., 0.][..])));
    assert_eq!(evaluate(&data, "t.csv", "z,y,x\n5,0.1,1\n6,0.2,2\n").data().targets(), data.targets());
    train("t.csv", "y,x,w,z\nhigh,1,3,5\n", &options).refuses(&["line 2", "\"high\""]);
}

#[test]
fn preferences_mix_with_plain_labels() {
    let data = train("t.csv", "x,label\n1,husky>pug; inuit>pug\n2,pug\n", &task(Task::Prefer)).data();
    let rows = vec![Preference::Pairs(vec![(0, 2), (1, 2)]), Preference::Label(2)];
    assert_eq!(*data.targets(), Targets::Preferences { names: strings(&["husky", "inuit", "pug"]), rows });
    train("t.csv", "x,label\n1,a\n2,a>\n", &task(Task::Prefer)).refuses(&["data row 2", "\"a>\""]);
    train("t.csv", "x,label\n1,a>a\n", &task(Task::Prefer)).refuses(&["itself"]);
}

#[test]
fn ranking_takes_groups_or_pairs() {
    let text = "q,x,label\nb,1,2\na,2,0\nb,3,1\n";
    let grouped = train("t.csv", text, &ReadOptions { group: Some("q".into()), ..task(Task::Rank) }).data();
    assert_eq!(*grouped.targets(), Targets::Relevance { relevance: vec![2., 0., 1.], groups: vec![1, 0, 1] });
    assert_eq!(evaluate(&grouped, "t.csv", text).data().targets(), grouped.targets());

    let folder = tempfile::tempdir().unwrap();
    let with_pairs = |pairs: &str, id: Option<&str>| {
        let path = folder.path().join("pairs.csv");
        std::fs::write(&path, pairs).unwrap();
        let options = ReadOptions { pairs: Some(path), id: id.map(str::to_owned), ..task(Task::Rank) };
        train("t.csv", "name,x\nann,1\nbo,2\ncy,3\n", &options)
    };
    let name = Some("name");
    for (pairs, id) in [("loser,winner\n1,0\n1,2\n", None), ("0,1\n2,1\n", None), ("ann,bo\ncy,bo\n", name)] {
        assert_eq!(*with_pairs(pairs, id).data().targets(), Targets::Pairs(vec![(0, 1), (2, 1)]));
    }
    with_pairs("winner,loser\n0,3\n", None).refuses(&["pairs.csv", "pair 1", "0 to 2"]);
    with_pairs("winner,loser\nann,di\n", name).refuses(&["\"di\"", "`id`"]);
}

#[test]
fn groups_and_times_are_no_features_and_are_needed_only_in_training() {
    let text = "who,day,x,label\nb,02.01.1970,1,0\na,13.01.1970,2,1\nb,01.01.1970,3,1\n";
    let options = ReadOptions { group: Some("who".into()), time: Some("Day".into()), ..Default::default() };
    let data = train("t.csv", text, &options).data();
    assert_eq!(rows(&data), [[1.], [2.], [3.]]);
    assert_eq!(
        (data.groups().unwrap(), data.times().unwrap()),
        (&[1, 0, 1][..], &[86400., 1036800., 0.][..])
    );
    let some = data.select(&[2, 1]);
    assert_eq!((some.groups().unwrap(), some.times().unwrap()), (&[1, 0][..], &[0., 1036800.][..]));
    let test =
        read_files(&[("t.csv", b"x,label\n4,1\n")], Purpose::Evaluate(&data.inputs()), &options).data();
    assert_eq!((test.groups(), test.times()), (None, None));

    let also_feature = ReadOptions { numeric: strings(&["day"]), ..options.clone() };
    assert_eq!(rows(&train("t.csv", text, &also_feature).data())[0], [86400., 1.]);
    let numbered = train("t.csv", "who,day,x,label\na,7,1,0\nb,3,2,1\n", &options).data();
    assert_eq!(numbered.times().unwrap(), [7., 3.]);
    train("t.csv", text.replace("13.01.1970", "").replace("02.01", "20.01"), &options)
        .refuses(&["line 3", "\"day\"", "missing"]);
    train("t.csv", "who,day,x,label\na,soon,1,0\n", &options).refuses(&["line 2", "\"soon\"", "date"]);
    train("t.svm", "1 1:1\n", &ReadOptions { group: None, ..options }).refuses(&["`time`", "LIBSVM"]);
    assert!(data.clone().with_groups(vec![0]).is_err() && data.with_times(vec![0., f64::NAN, 1.]).is_err());
}

#[test]
fn outliers_need_no_label_and_never_learn_from_one() {
    let data = train("t.csv", "x,label\n1,0\n2,1\n", &task(Task::Outliers)).says("not a feature").data();
    assert_eq!((rows(&data), data.targets()), (vec![vec![1.], vec![2.]], &Targets::Unlabelled));
}

#[test]
fn classes_with_decimal_commas_are_the_numbers_that_they_spell() {
    let saved = csv("x;label\n0,5;10,5\n1,5;2,0\n2,5;2\n3,5;-0,25\n").data();
    let clean = csv("x,label\n0.5,10.5\n1.5,2.0\n2.5,2\n3.5,-0.25\n").data();
    assert_eq!(saved.targets().names(), ["-0.25", "2", "10.5"]);
    assert_eq!(saved.targets(), clean.targets());
}
