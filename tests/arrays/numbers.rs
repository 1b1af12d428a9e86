//! Safetensors, npz and npy files. `fixtures/make.py` wrote the fixtures with NumPy, pandas and PyTorch.

use candle_linear::Storage;
use candle_linear::io::Purpose;

use super::*;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/arrays/fixtures").join(name)
}

#[test]
fn every_type_and_order_gives_the_same_rows() {
    let features = [0u8, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 96].map(f32::from);
    let files: Vec<_> = fixture("same").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 20);
    for file in &files {
        let data = train(file, &plain());
        assert_eq!(data.features().to_vec(), features, "{file:?}");
        assert_eq!(data.targets(), &Targets::classes([10, 2, 10]), "{file:?}");
        assert_shares_make_the_whole(file);
    }
    assert_eq!(train(fixture("same"), &plain()).features().to_vec(), features.repeat(20));
}

#[test]
fn narrow_types_stay_narrow() {
    for (file, storage) in [
        ("f2.npz", Storage::F16),
        ("bf16.safetensors", Storage::Bf16),
        ("pictures.safetensors", Storage::U8),
        ("i8.npz", Storage::U8),
        ("big-f8.npz", Storage::F64),
    ] {
        assert_eq!(train(fixture("same").join(file), &plain()).features().storage(), Some(storage), "{file}");
    }
}

#[test]
fn integers_keep_their_sign_and_size() {
    let folder = Folder::new();
    for values in [[-3i64, 200], [1_700_000_001, -1]] {
        let file = folder.write("x.NPY", npy(">i8", false, "(2,)", &values.map(i64::to_be_bytes).concat()));
        let (data, mut value) = (train(file, &task(Task::Outliers)), [0.0]);
        for (row, expected) in values.into_iter().enumerate() {
            data.features().read_row(row, &mut value);
            assert_eq!(value[0], expected as f64);
        }
    }
}

#[test]
fn a_large_fortran_array_is_transposed() {
    let (rows, columns) = (300, 37);
    let items: Vec<f32> = (0..rows * columns).map(|at| (at % rows * columns + at / rows) as f32).collect();
    let folder = Folder::new();
    let file = folder.write("x.npy", npy("<f4", true, "(300, 37)", bytemuck::cast_slice(&items)));
    let expected: Vec<f32> = (0..rows * columns).map(|at| at as f32).collect();
    assert!(train(file, &task(Task::Outliers)).features().to_vec() == expected);
}

#[test]
fn unreadable_types_are_refused_with_a_way_out() {
    for (file, words) in [
        ("complex.npz", ["`features`", "astype"]),
        ("objects.npz", ["`labels`", "astype"]),
        ("records.npz", ["named fields", "to_numpy"]),
        ("unnamed.npz", ["arr_1", "`features`"]),
    ] {
        assert_refused(fixture("refused").join(file), &plain(), &[&[file], &words[..]].concat());
    }
}

#[test]
fn class_order_ignores_row_order_and_the_users_labels_come_back() {
    let folder = Folder::new();
    let features = folder.write("x.npy", npy("|u1", false, "(3, 1)", &[1, 2, 3]));
    assert_refused(&features, &plain(), &["x.npy", "`ReadOptions::labels`"]);
    let cases: [(_, &[u8], &[u8], _); 5] = [
        ("|i1", &[255], &[1], ["-1", "1"]),
        ("|b1", &[0], &[1], ["false", "true"]),
        ("|S3", b"no\0", b"yes", ["no", "yes"]),
        ("<f4", &2f32.to_le_bytes(), &10f32.to_le_bytes(), ["2", "10"]),
        ("<f4", &(-0f32).to_le_bytes(), &0.1f32.to_le_bytes(), ["0", "0.1"]),
    ];
    for (kind, low, high, names) in cases {
        for order in [[0, 1, 1], [1, 1, 0], [1, 0, 0]] {
            let labels =
                folder.write("y.npy", npy(kind, false, "(3,)", &order.map(|at| [low, high][at]).concat()));
            let data = train(&features, &ReadOptions { labels: Some(labels), ..plain() });
            assert_eq!(data.targets().names(), names);
            assert_eq!(classes(&data), order.map(|at| names[at]));
        }
    }
}

#[test]
fn text_labels_are_read_like_the_cells_of_a_table() {
    let folder = Folder::new();
    let features = folder.write("x.npy", npy("|u1", false, "(2, 1)", &[1, 2]));
    for (kind, cell) in [(Task::Multilabel, "b;a"), (Task::Prefer, "b>a")] {
        let labels =
            Some(folder.write("y.npy", npy("|S3", false, "(2,)", format!("{cell}c\0\0").as_bytes())));
        let (data, table) =
            (train(&features, &ReadOptions { labels, ..task(kind) }), format!("x,label\n1,{cell}\n2,c\n"));
        assert_eq!(data.targets().names(), ["a", "b", "c"]);
        assert_eq!(data.targets(), train(folder.write("x.csv", table), &task(kind)).targets());
    }
}

#[test]
fn a_label_matrix_is_read_as_the_task_asks() {
    let folder = Folder::new();
    let save = |labels: &[f32]| {
        folder.write("x.safetensors", tensors(&[("features", &[2], &[1., 2.]), ("labels", &[2, 3], labels)]))
    };
    assert_eq!(classes(&train(save(&[0., 0., 1., 1., 0., 0.]), &plain())), ["2", "0"]);
    let (file, names) = (save(&[0., 0., 0., 1., 0., 1.]), vec!["0".to_owned(), "1".into(), "2".into()]);
    assert_refused(&file, &plain(), &["row 0", "`task: Multilabel`"]);
    let sets = Targets::LabelSets { names: names.clone(), sets: vec![vec![], vec![0, 2]] };
    assert_eq!(train(&file, &task(Task::Multilabel)).targets(), &sets);
    let file = save(&[0., 0., 0., 1., 0.5, 1.]);
    assert_refused(&file, &task(Task::Multilabel), &["row 1, column 1", "`task: Regress`"]);
    let values = Targets::Values { names, values: vec![0., 0., 0., 1., 0.5, 1.] };
    assert_eq!(train(&file, &task(Task::Regress)).targets(), &values);
}

#[test]
fn weights_are_read_and_other_arrays_reported() {
    let folder = Folder::new();
    let two = |name, values| (name, &[2][..], values);
    let arrays = [
        two("features", &[1., 2.][..]),
        two("labels", &[0., 1.]),
        two("weights", &[3., 0.]),
        two("ids", &[7., 8.]),
    ];
    let (splits, said) = attempt(&[folder.write("x.safetensors", tensors(&arrays))], &plain());
    assert_eq!(splits.unwrap().train.weights(), Some(&[3., 0.][..]));
    assert_says(&said, &["not used", "ids"]);
}

#[test]
fn faulty_values_are_refused_with_their_place() {
    let folder = Folder::new();
    let save = |features: &[f32], labels: &[f32], weights: &[f32]| {
        let (rows, count) = ([features.len() / 2, 2], [labels.len()]);
        let arrays =
            [("features", &rows[..], features), ("labels", &count, labels), ("weights", &[2], weights)];
        folder.write("x.safetensors", tensors(&arrays))
    };
    let (good, nan) = ([1., 2., 3., 4.], f32::NAN);
    assert_refused(
        save(&[1., 2., nan, 4.], &[0., 1.], &[1., 1.]),
        &plain(),
        &["x.safetensors", "row 1, column 0"],
    );
    assert_refused(save(&[1., f32::INFINITY, 3., 4.], &[0., 1.], &[1., 1.]), &plain(), &["row 0, column 1"]);
    assert_refused(save(&good, &[0., nan], &[1., 1.]), &plain(), &["`labels`", "row 1"]);
    assert_refused(save(&good, &[0., nan], &[1., 1.]), &task(Task::Regress), &["`labels`", "row 1"]);
    assert_refused(save(&good, &[0., 1.], &[1., -1.]), &plain(), &["weight of row 1"]);
    assert_refused(save(&good, &[0., 1., 1.], &[1., 1.]), &plain(), &["2 rows", "3 labels"]);
    assert_refused(save(&[], &[], &[1., 1.]), &plain(), &["no rows"]);
}

#[test]
fn prediction_needs_no_labels_but_the_same_width() {
    let folder = Folder::new();
    let inputs = train(fixture("same/f4.npz"), &plain()).inputs();
    let predict = |shape| {
        let file = folder.write("x.npy", npy("|u1", false, shape, &[0; 6]));
        io::read(&[file], Purpose::Predict(&inputs), &plain(), &|_| {})
    };
    assert_eq!(predict("(1, 6)").unwrap().rows(), 1);
    assert_says(&predict("(2, 3)").unwrap_err().to_string(), &["x.npy", "have 3 features", "takes 6"]);
}
