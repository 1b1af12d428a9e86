//! A saved model of each kind, which every later version must open.

use crate::*;

const WITH_CLASSES: [&str; 12] = [
    "linear",
    "coded",
    "offset",
    "rbf",
    "knn",
    "risk-score",
    "patches",
    "multilabel",
    "threshold",
    "text",
    "marked",
    "views",
];
const WITHOUT: [&str; 7] =
    ["regression", "target-offset", "ranking", "outliers", "log-target", "clipped", "compressed"];

#[test]
fn saved_models_give_their_recorded_predictions() {
    let (folder, fixtures) =
        (Folder::with(&[]), PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    let kinds = [("--probabilities", &WITH_CLASSES[..]), ("--scores", &WITHOUT[..])];
    for (extra, name) in
        kinds.into_iter().flat_map(|(extra, names)| names.iter().map(move |&name| (extra, name)))
    {
        let model = fixtures.join(format!("models/{name}.safetensors"));
        let rows = match name {
            "patches" | "views" => "picture.png",
            "clipped" | "compressed" => "skewed.csv",
            "text" => "reviews.csv",
            "marked" => "gaps.csv",
            _ => "rows.csv",
        };
        let ours = Run::of(folder.command("predict").arg(extra).current_dir(&fixtures).arg(&model).arg(rows));
        let recorded = std::fs::read_to_string(model.with_extension("csv")).unwrap();
        assert_same_cells(&ours.table().concat(), &cells(&recorded).concat(), 1e-3);
        assert!(Run::of(folder.command("inspect").arg(&model)).text().contains("features"));
    }
}
