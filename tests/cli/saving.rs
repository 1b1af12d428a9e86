//! Where `train` saves, and what it never overwrites.

use crate::*;

const TRAIN: &str = "train wine.csv --l2 0.1";

#[test]
fn default_names_never_replace_a_file() {
    let folder = Folder::with(&[("wine.csv", WINE), ("model-2.safetensors", "mine")]);
    assert!(folder.run(TRAIN).text().contains("saved model.safetensors"));
    assert_eq!(folder.run(&format!("{TRAIN} --json")).json()["model"], "model-3.safetensors");
    assert_eq!(folder.read("model.safetensors"), folder.read("model-3.safetensors"));
    assert_eq!(folder.read("model-2.safetensors"), b"mine");
}

#[test]
fn out_replaces_a_model_and_nothing_else() {
    let folder = Folder::with(&[("wine.csv", WINE), ("folder/file", "")]);
    safetensors(&folder, "data.safetensors", &[0.0, 1.0], &[0, 1]);
    for name in ["wine.csv", "data.safetensors", "folder"] {
        folder.run(&format!("{TRAIN} --out {name}")).refuses(&[name, "will not be replaced"]);
    }
    assert_eq!(folder.read("wine.csv"), WINE.as_bytes());
    folder.run(&format!("{TRAIN} --out new/")).refuses(&["folder"]);
    for loss in ["softmax", "hinge"] {
        folder.run(&format!("{TRAIN} --out m --loss {loss}")).text();
        assert_eq!(folder.run("inspect m --json").json()["loss"], loss);
    }
    let mut permissions = folder.path("m").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(folder.path("m"), permissions).unwrap();
    folder.run("train absent.csv --out m").refuses(&["read-only"]);
}

#[cfg(unix)]
#[test]
fn a_failed_or_interrupted_save_leaves_the_old_model() {
    let folder = Folder::with(&[("wine.csv", WINE), ("bad.csv", "x,label\n1,a\n")]);
    folder.run(&format!("{TRAIN} --out m")).text();
    let (old, larger) = (folder.read("m"), "train wine.csv --model knn --out m");
    folder.run("train bad.csv --out m").refuses(&["bad.csv"]);
    // Writing past the limit on file size is an error if its signal is ignored, and fatal if not.
    folder.run_limited("ulimit -f 2; trap '' XFSZ", larger).refuses(&["m: "]);
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 3);
    assert_eq!(folder.run_limited("ulimit -f 2", larger).code, None);
    assert_eq!(folder.read("m"), old);
    if cfg!(target_os = "linux") {
        assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 3, "the signal left a file");
    }
}

#[test]
fn runs_at_the_same_time_each_keep_their_model() {
    let folder = Folder::with(&[("wine.csv", WINE)]);
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| folder.run(TRAIN).text().len());
        }
    });
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 13);
    let model = candle_linear::Model::load(folder.path("model-12.safetensors")).unwrap();
    assert!(model.save_new(folder.path("model.safetensors")).is_err());
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_stderr_changes_no_exit_status() {
    let folder = Folder::with(&[("t.csv", "id,x,label\n1,0,a\n2,1,b\n")]);
    for (arguments, code) in [("train t.csv", 0), ("train absent.csv", 1), ("train", 2)] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        assert_eq!(Run::of(folder.command(arguments).stderr(full)).code, Some(code), "{arguments}");
    }
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with(&[("wine.csv", WINE)]);
    folder.run(&format!("{TRAIN} --out m")).text();
    std::fs::set_permissions(folder.path("m"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("m", folder.path("link")).unwrap();
    folder.run(&format!("{TRAIN} --out link --loss hinge")).text();
    assert!(folder.path("link").is_symlink() && folder.run("inspect m --json").json()["loss"] == "hinge");
    assert_eq!(folder.path("m").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
