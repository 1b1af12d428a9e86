//! Models saved by the first release, which every later version must open.

use crate::*;

#[test]
fn saved_models_give_their_recorded_predictions() {
    let (folder, fixtures) =
        (Folder::with(&[]), PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    let models = std::fs::read_dir(fixtures.join("models")).unwrap().map(|entry| entry.unwrap().path());
    let models: Vec<_> = models.filter(|path| path.extension().unwrap() == "safetensors").collect();
    assert!(models.len() >= 6);
    for model in models {
        let rows =
            fixtures.join(if model.ends_with("patches.safetensors") { "picture.png" } else { "rows.csv" });
        let ours = Run::of(
            folder
                .command("predict --probabilities")
                .current_dir(&fixtures)
                .arg(&model)
                .arg(rows.file_name().unwrap()),
        );
        let recorded = std::fs::read_to_string(model.with_extension("csv")).unwrap();
        assert_same_cells(&ours.table().concat(), &cells(&recorded).concat(), 1e-3);
        assert!(Run::of(folder.command("inspect").arg(&model)).text().contains("classes"));
    }
}
