//! Lists and folders of shards, and the share that each process keeps.

use super::*;

/// One feature for each row, whose class is its parity.
fn shard(features: &[f32]) -> Vec<u8> {
    let labels: Vec<f32> = features.iter().map(|&feature| (feature as u32 % 2) as f32).collect();
    tensors(&[("features", &[features.len()], features), ("labels", &[labels.len()], &labels)])
}

#[test]
fn a_folder_is_read_in_numeric_order_and_split_by_name() {
    let folder = Folder::new();
    folder.write("train-10.safetensors", shard(&[4., 5.]));
    let first = folder.write("train-2.safetensors", shard(&[1., 2., 3.]));
    let held_out = folder.write("test-0.safetensors", shard(&[6.]));
    folder.write("validation.safetensors", shard(&[7.]));
    folder.write("notes.txt", "");
    let (splits, said) = attempt(&[folder.path()], &plain());
    let Splits { train, test } = splits.unwrap();
    assert_eq!(train.features().to_vec(), [1., 2., 3., 4., 5.]);
    assert_eq!(test.unwrap().features().to_vec(), [6.]);
    assert_says(&said, &["notes.txt", "validation.safetensors"]);
    assert_shares_make_the_whole(folder.path());

    let (splits, said) = attempt(&[first, held_out], &plain());
    assert_eq!(splits.unwrap().train.rows(), 4);
    assert_says(&said, &["training on", "test-0.safetensors"]);
}

#[test]
fn a_process_never_looks_at_the_rows_of_another() {
    let folder = Folder::new();
    let file = folder.write("a.safetensors", shard(&[1., 2., 3., f32::NAN]));
    assert_eq!(train(&file, &share(0, 2)).features().to_vec(), [1., 2.]);
    assert_refused(&file, &share(1, 2), &["a.safetensors", "row 3"]);
    assert_refused(&file, &share(0, 5), &["4 rows", "5 processes"]);
    folder.write("b.safetensors", shard(&[5.]));
    folder.write("a.safetensors", "not even a header");
    assert_eq!(train(folder.path(), &share(1, 2)).features().to_vec(), [5.]);
}

#[test]
fn groups_run_across_shards_and_stay_whole() {
    let folder = Folder::new();
    for (name, groups) in [("a.safetensors", [7., 8., 7.]), ("b.safetensors", [9., 7., 8.])] {
        let arrays = [
            ("features", &[3][..], &groups[..]),
            ("labels", &[3], &[0., 1., 2.]),
            ("groups", &[3], &groups),
            ("times", &[3], &groups),
        ];
        folder.write(name, tensors(&arrays));
    }
    let all = Targets::Relevance { relevance: [0., 1., 2.].repeat(2), groups: vec![0, 1, 0, 2, 0, 1] };
    assert_eq!(train(folder.path(), &task(Task::Rank)).targets(), &all);
    let ranking = |rank, size| ReadOptions { task: Task::Rank, ..share(rank, size) };
    assert_eq!(train(folder.path(), &ranking(0, 2)).features().to_vec(), [7., 7., 7.]);
    assert_eq!(train(folder.path(), &ranking(1, 2)).features().to_vec(), [8., 9., 8.]);
    assert_refused(folder.path(), &ranking(0, 4), &["3 ranking group"]);
    let own = train(folder.path(), &share(1, 2));
    assert_eq!((own.groups().unwrap(), own.times().unwrap()), (&[1, 2, 1][..], &[8., 9., 8.][..]));
}

#[test]
fn one_file_of_labels_covers_a_folder_of_npy_shards() {
    let folder = Folder::new();
    folder.write("0.npy", npy("|u1", false, "(2, 1)", &[1, 2]));
    folder.write("1.npy", npy("|u1", false, "(1, 1)", &[3]));
    let labels = Some(folder.write("labels.npy", npy("|S1", false, "(3,)", b"bab")));
    assert_eq!(
        classes(&train(folder.path(), &ReadOptions { labels: labels.clone(), ..plain() })),
        ["b", "a", "b"]
    );
    assert_eq!(classes(&train(folder.path(), &ReadOptions { labels, ..share(1, 2) })), ["a", "b"]);
}

#[test]
fn sources_that_do_not_belong_together_are_refused() {
    let folder = Folder::new();
    assert_refused(folder.path(), &plain(), &["holds no data"]);
    assert_refused(folder.path().join("absent"), &plain(), &["absent", "no such file", "`digits`"]);
    folder.write("test.safetensors", shard(&[1.]));
    assert_refused(folder.path(), &plain(), &["no training split"]);
    let narrow = folder.write("a.safetensors", shard(&[1.]));
    folder.write("b.safetensors", tensors(&[("features", &[1, 2], &[1., 2.]), ("labels", &[1], &[0.])]));
    assert_refused(folder.path(), &plain(), &["b.safetensors", "2 features", "a.safetensors"]);
    let table = folder.write("c.csv", "x,label\n1,a\n");
    assert_refused(folder.path(), &plain(), &["both arrays and text tables"]);
    assert_says(&attempt(&[narrow, table], &plain()).0.unwrap_err().to_string(), &["c.csv", "one form"]);
    assert_refused(folder.write("d.xlsx", ""), &plain(), &["d.xlsx", ".csv"]);
}

#[test]
fn tables_and_libsvm_files_are_shared_like_arrays() {
    let folder = Folder::new();
    let array = train(folder.write("x.safetensors", shard(&[1., 2., 3., 4.])), &plain());
    folder.write("csv/train-0.csv", "x,label\n1,1\n");
    folder.write("csv/train-1.CSV", "x,label\n2,0\n3,1\n4,0\n");
    folder.write("csv/test.csv", "label,x\n1,5\n");
    for source in [folder.path().join("csv"), folder.write("x.svm", "1 1:1\n0 1:2\n1 1:3\n0 1:4\n")] {
        let data = train(&source, &plain());
        assert_eq!((data.features().to_vec(), data.targets()), (array.features().to_vec(), array.targets()));
        assert_shares_make_the_whole(source);
    }
}

#[test]
fn listed_pairs_number_the_rows_of_any_form() {
    let folder = Folder::new();
    let options =
        ReadOptions { pairs: Some(folder.write("pairs.csv", "winner,loser\n1,0\n")), ..task(Task::Rank) };
    let array = folder.write("x.npy", npy("|u1", false, "(2, 1)", &[1, 2]));
    let pictures = folder.write("x.parquet", hub_layout::parquet(&[0, 0], 2, None));
    for source in [array, pictures, "digits".into()] {
        assert_eq!(train(source, &options).targets(), &Targets::Pairs(vec![(1, 0)]));
    }
}
