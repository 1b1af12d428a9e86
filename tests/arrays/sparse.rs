//! SciPy's sparse matrices. `fixtures/make.py` writes the files.

use candle_linear::io::Purpose;

use super::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/arrays/fixtures/sparse").join(name)
}

#[test]
fn every_format_gives_the_same_sparse_rows() {
    let folder = Folder::new();
    let labels = Some(folder.write("labels.npy", npy("|S1", false, "(4,)", b"abab")));
    for name in ["csr.npz", "csc.npz", "coo.npz", "unsorted.npz"] {
        let data = train(fixture(name), &ReadOptions { labels: labels.clone(), ..plain() });
        assert!(data.features().is_sparse());
        assert_eq!(data.features().to_vec(), [0., 2., 1., 0., 0., 0., -3., 0., 5., 0., 0., 0.], "{name}");
        assert_eq!(classes(&data), ["a", "b", "a", "b"]);
        let shards = [fixture(name), fixture("csr.npz")];
        assert_eq!(io::read(&shards, Purpose::Predict(&data.inputs()), &plain(), &|_| {}).unwrap().rows(), 8);
    }
}

#[test]
fn other_formats_and_contradictions_are_refused() {
    assert_refused(fixture("csr.npz"), &plain(), &["csr.npz", "no labels"]);
    for (name, cause) in [("dia.npz", ".tocsr()"), ("outside.npz", "contradict"), ("nan.npz", "row 2")] {
        assert_refused(fixture(name), &task(Task::Outliers), &[name, cause]);
    }
}
