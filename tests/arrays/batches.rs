//! The built-in digits and CIFAR-10's binary batches.

use candle_linear::io::Purpose;
use candle_linear::{ImageShape, Schema};

use super::hub_layout::planes;
use super::*;

pub fn batch(labels: &[u8]) -> Vec<u8> {
    labels.iter().enumerate().flat_map(|(row, &label)| [vec![label], planes(row, 32)].concat()).collect()
}

fn batches() -> Folder {
    let folder = Folder::new();
    folder.write("data_batch_1.bin", batch(&[0, 1, 1]));
    folder.write("data_batch_2.bin", batch(&[2, 0]));
    folder.write("test_batch.bin", batch(&[1, 3]));
    folder.write("batches.meta.txt", "\u{feff}ship\r\n cat \r\nsea bird\r\nfrog\r\n\r\n");
    folder.write("readme.html", "");
    folder
}

#[test]
fn digits_are_scikit_learns_with_a_fifth_of_each_held_out() {
    let Splits { train, test } = io::digits();
    let test = test.unwrap();
    assert_eq!(train.schema(), &Schema::Image(ImageShape { channels: 1, height: 8, width: 8 }));
    for (digit, count) in [178, 182, 177, 183, 181, 182, 181, 179, 174, 180].into_iter().enumerate() {
        let rows = |data| classes(data).iter().filter(|class| **class == digit.to_string()).count();
        assert_eq!((rows(&train) + rows(&test), rows(&test)), (count, count / 5));
    }
    let counts =
        |data: &Dataset| data.features().to_vec().iter().map(|x| (x * 16.0).round()).collect::<Vec<_>>();
    assert_eq!(counts(&train)[..8], [0., 0., 5., 13., 9., 1., 0., 0.]);
    assert_eq!(counts(&train).iter().chain(&counts(&test)).sum::<f32>(), 561_718.0);
    assert_shares_make_the_whole("digits");
}

#[test]
fn batches_give_their_pixels_names_and_splits() {
    let folder = batches();
    let (splits, said) = attempt(&[folder.path()], &plain());
    let Splits { train, test } = splits.unwrap();
    assert_eq!(said, "");
    assert_eq!(train.targets().names(), ["cat", "sea bird", "ship"]);
    assert_eq!(classes(&train), ["ship", "cat", "cat", "sea bird", "ship"]);
    assert!(pixels(&train) == [0, 1, 2, 0, 1].map(|row| planes(row, 32)).concat());
    assert_eq!(classes(&test.unwrap()), ["cat", "frog"], "a class unseen in training keeps its name");
    let rows = io::read(&[folder.path()], Purpose::Predict(&train.inputs()), &plain(), &|_| {}).unwrap();
    assert_eq!((rows.rows(), rows.targets()), (2, &Targets::Unlabelled));
    assert_shares_make_the_whole(folder.path());
}

#[test]
fn damaged_batches_are_refused_with_the_place() {
    let folder = batches();
    folder.write("data_batch_2.bin", &batch(&[2, 0])[..5000]);
    assert_refused(folder.path(), &plain(), &["data_batch_2.bin", "cut off"]);
    folder.write("data_batch_2.bin", batch(&[2, 4]));
    assert_refused(folder.path(), &plain(), &["data_batch_2.bin", "record 1", "label 4"]);
    folder.write("batches.meta.txt", "a\nb\na\n");
    assert_refused(folder.path(), &plain(), &["batches.meta.txt", "twice"]);
    folder.write("batches.meta.txt", "Classes\n0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    assert_refused(folder.path(), &plain(), &["batches.meta.txt", "11 names"]);
}

#[test]
fn a_missing_batch_is_reported() {
    let folder = batches();
    folder.write("data_batch_4.bin", batch(&[0]));
    assert_says(&attempt(&[folder.path()], &plain()).1, &["data_batch_3.bin", "missing"]);
}

#[test]
fn classes_serve_every_task_that_they_can() {
    let folder = batches();
    for kind in [Task::Multilabel, Task::Prefer, Task::Outliers] {
        assert_eq!(train(folder.path(), &task(kind)).targets().task(), kind);
    }
    assert_refused(folder.path(), &task(Task::Regress), &["\"ship\"", "not a number"]);
    let values = train("digits", &task(Task::Regress)).select(&[0, 1, 2]).targets().clone();
    assert_eq!(values, Targets::values([0, 1, 2]));
}

#[test]
fn options_without_effect_are_refused_by_name() {
    let name = || Some("x".to_owned());
    for (option, options) in [
        ("`label`", ReadOptions { label: vec!["x".into()], ..plain() }),
        ("`weight`", ReadOptions { weight: name(), ..plain() }),
        ("`group`", ReadOptions { group: name(), ..plain() }),
        ("`id`", ReadOptions { id: name(), ..plain() }),
        ("`ignore`", ReadOptions { ignore: vec!["x".into()], ..plain() }),
        ("`labels`", ReadOptions { labels: Some("x".into()), ..plain() }),
        ("`task: Rank`", ReadOptions { pairs: Some("x".into()), ..plain() }),
        ("`pairs`", ReadOptions { pairs: Some("x".into()), task: Task::Rank, ..share(0, 2) }),
        ("rank 2", share(2, 2)),
    ] {
        assert_refused("digits", &options, &[option]);
    }
}

#[test]
fn rows_of_another_width_are_refused() {
    let inputs = io::digits().train.inputs();
    let error = io::read(&[batches().path()], Purpose::Evaluate(&inputs), &plain(), &|_| {}).unwrap_err();
    assert_says(&error.to_string(), &["test_batch.bin", "3072 features", "64 features (8×8 grey"]);
}
