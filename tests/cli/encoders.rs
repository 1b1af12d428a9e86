//! `--encoder` and `embed`, on the tiny encoders with random weights.

use std::path::Path;

use candle_core::{Device::Cpu, Tensor};

use crate::*;

const COMMIT: &str = "0123456789012345678901234567890123456789";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

impl Folder {
    /// With a tiny encoder in the folder of its family's name, and as `tiny/FAMILY` in the Hub's cache.
    fn with_encoder(self, family: &str) -> Self {
        let (source, repository) =
            (fixture("encoders").join(family), format!("hf/hub/models--tiny--{family}"));
        self.write(&format!("{repository}/refs/main"), COMMIT);
        for entry in walkdir::WalkDir::new(&source).into_iter().map(Result::unwrap) {
            let name = entry.path().strip_prefix(&source).unwrap().display();
            if let Ok(bytes) = std::fs::read(entry.path()) {
                self.write(&format!("{family}/{name}"), &bytes);
                self.write(&format!("{repository}/snapshots/{COMMIT}/{name}"), &bytes);
            }
        }
        self
    }

    /// With 12 training and 4 test pictures of each of two colours, in many shapes.
    fn with_photos(self) -> Self {
        for number in 0..32u8 {
            let (class, split) =
                (["blue", "red"][usize::from(number % 2)], if number < 24 { "train" } else { "test" });
            let colour = [200 * (number % 2), 3 * number, 200 * (1 - number % 2)];
            let picture = image::RgbImage::from_pixel(5 + 9 * u32::from(number), 90, colour.into());
            let name = format!("photos/{split}/{class}/{number}.png");
            self.write(&name, "");
            picture.save(self.path(&name)).unwrap();
        }
        self
    }

    fn tensor(&self, file: &str, name: &str) -> Option<Tensor> {
        candle_core::safetensors::load(self.path(file), &Cpu).unwrap().remove(name)
    }

    fn features(&self, file: &str) -> Vec<Vec<f32>> {
        self.tensor(file, "features").unwrap().to_vec2().unwrap()
    }

    fn cache(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path("hf/assets/candle-linear/embeddings"));
        entries.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }
}

fn photos() -> Folder {
    Folder::with(&[]).with_encoder("dinov2").with_photos()
}

/// The team follows the text, and the hours follow both the text and the priority.
fn tickets() -> Folder {
    let rows = lines("text,priority,team,hours\n", 60, |row| {
        let (topic, team) = [("my card is lost", "cards"), ("why was the fee charged", "fees")][row % 2];
        let filler: String =
            [row % 26, row / 26].map(|letter| char::from(b'a' + letter as u8)).iter().collect();
        format!("{topic} {filler},{},{team},{}", row % 5, 10 * (row % 2) + 3 * (row % 5))
    });
    Folder::with(&[("tickets.csv", &rows)]).with_encoder("bert")
}

#[test]
fn pictures_go_from_a_folder_to_a_model_that_reads_pictures() {
    let folder = photos();
    let run =
        folder.run("train photos --encoder tiny/dinov2 --encoder-side 16 --out m --report r.html --json");
    assert_eq!(run.number("test_accuracy"), 1.0);
    let encoder = &folder.run("inspect m --json").json()["schema"];
    assert_eq!((&encoder["revision"], &encoder["side"]), (&COMMIT.into(), &16.into()));
    assert!(folder.run("inspect m").text().contains("tiny/dinov2 at 16 pixels"));
    assert_eq!(folder.run("eval m photos --json").warns(&["found 8 of 8"]).number("accuracy"), 1.0);
    let answers = folder.run("predict m photos/test/red/25.png").table();
    assert_eq!(answers, [["prediction", "file"], ["red", "photos/test/red/25.png"]]);
}

#[test]
fn a_model_refuses_other_weights_and_finds_its_own_elsewhere() {
    let folder = photos().with_encoder("vit");
    folder.run("train photos --encoder dinov2 --out m").text();
    folder.run("predict m photos --encoder vit").refuses(&["other weights", "checksum"]);
    let mut weights = folder.read("dinov2/model.safetensors");
    *weights.last_mut().unwrap() ^= 1;
    folder.write("dinov2/model.safetensors", weights);
    folder.run("eval m photos").refuses(&["other weights", "--encoder"]);
    std::fs::remove_dir_all(folder.path("dinov2")).unwrap();
    folder.run("eval m photos").refuses(&["no longer in", "--encoder"]);
    assert_eq!(folder.run("eval m photos --encoder tiny/dinov2 --json").number("accuracy"), 1.0);
}

#[test]
fn the_cache_is_keyed_by_content_and_survives_damage() {
    let folder = photos();
    folder.run("embed dinov2 photos --out plain.safetensors --no-cache").text();
    assert!(folder.cache().is_empty());
    assert!(!folder.run("embed dinov2 photos --out e.safetensors").stderr.contains("found"));
    std::fs::rename(folder.path("photos"), folder.path("moved")).unwrap();
    let again = |words: &str| {
        folder.run("embed tiny/dinov2 moved --out e.safetensors").warns(&[words]).text();
        assert_eq!(folder.features("e.safetensors"), folder.features("plain.safetensors"));
    };
    again("found 24 of 24");

    // A run that was killed within its eleventh record, and a flipped bit in the first.
    let file = &folder.cache()[0];
    let mut bytes = std::fs::read(file).unwrap();
    bytes.truncate(bytes.len() / 24 * 10 + 7);
    bytes[50] ^= 1;
    std::fs::write(file, bytes).unwrap();
    again("found 9 of 24");
    again("found 24 of 24");
    assert!(!folder.run("embed dinov2 moved --out e.safetensors --encoder-side 8").stderr.contains("found"));
}

#[test]
fn work_goes_on_without_a_cache_that_cannot_be_written() {
    let folder = photos();
    folder.write("hf/assets", "a file");
    folder.run("train photos --encoder dinov2").warns(&["not cached", "--no-cache"]).text();
}

#[test]
fn embed_writes_arrays_that_train_as_the_pictures_do() {
    let folder = photos();
    let written = folder.run("embed dinov2 photos --out a.safetensors --test-out b.safetensors --json");
    assert_eq!((written.number("rows"), written.number("test_rows")), (24.0, 8.0));
    let direct = folder.run("train photos --encoder dinov2 --l2 0.1 --out m --json");
    let staged = folder.run("train a.safetensors --l2 0.1 --out n --json");
    assert_eq!(direct.number("objective"), staged.number("objective"));
    for model in ["m", "n"] {
        assert_eq!(folder.run(&format!("predict {model} b.safetensors")).table()[8], ["red"]);
    }
    folder.run("embed dinov2 photos/test/red --out c.safetensors").text();
    assert!(folder.tensor("c.safetensors", "labels").is_none());
    assert_eq!(folder.features("c.safetensors"), folder.features("b.safetensors")[4..]);
}

#[test]
fn text_is_embedded_for_every_kind_of_model() {
    let folder = tickets();
    folder.write("new.csv", "text\nmy card is lost\nwhy was the fee charged\n");
    for method in ["", "--loss hinge", "--model knn", "--basis rbf", "--task multilabel"] {
        let columns = "--label team --ignore hours,priority";
        folder.run(&format!("train tickets.csv {columns} --encoder tiny/bert --out m {method}")).text();
        assert_eq!(
            folder.run("predict m new.csv").table(),
            [["prediction"], ["cards"], ["fees"]],
            "{method}"
        );
    }
}

#[test]
fn a_texts_embedding_sits_beside_other_columns() {
    let folder = tickets();
    let columns = "--task regress --label hours --ignore team";
    folder.run(&format!("train tickets.csv {columns} --encoder bert --out m --report r.html")).text();
    assert_eq!(folder.run("inspect m --json").number("features"), 33.0);
    assert!(folder.run("eval m tickets.csv --json").number("rmse") < 0.5);

    let (model, cached) = (
        candle_linear::Model::load(folder.path("m")).unwrap(),
        folder.read(&folder.cache()[0].to_string_lossy()),
    );
    let answer = model.predict_row(&[("priority", "2"), ("text", "my card is lost")], &|_| {}).unwrap();
    folder.write("new.csv", "priority,text\n2,my card is lost\n2,\n");
    let table = folder.run("predict m new.csv").table();
    assert_same_cells(&table[1], &[answer.scores[0].to_string()], 1e-3);
    assert_eq!(std::fs::read(&folder.cache()[0]).unwrap(), cached, "predict caches nothing");
}

#[test]
fn embed_writes_a_tables_text_with_any_labels() {
    let folder = tickets();
    folder.run("embed bert tickets.csv --out plain.safetensors").text();
    assert!(folder.tensor("plain.safetensors", "labels").is_none());
    folder.run("embed bert tickets.csv --label hours --task regress --out e.safetensors").text();
    assert_eq!(
        folder.tensor("e.safetensors", "labels").unwrap().to_vec1::<f64>().unwrap()[..3],
        [0.0, 13.0, 6.0]
    );
    assert_eq!(folder.features("e.safetensors")[0].len(), 32);
    assert_eq!(folder.features("e.safetensors"), folder.features("plain.safetensors"));
}

#[test]
fn rejects_an_encoder_that_does_not_suit_the_data() {
    let folder = tickets().with_encoder("dinov2");
    folder.write("wine.csv", WINE);
    folder.write("rows.svm", "1 1:1\n2 2:1\n");
    for (arguments, words) in [
        ("digits --encoder bert", "takes text, but the rows are pictures"),
        ("tickets.csv --label team --encoder dinov2", "takes pictures, but the rows are a table"),
        ("wine.csv --encoder bert", "--text"),
        ("rows.svm --encoder bert", "--encoder is for pictures and text"),
        ("digits --encoder dinov2 --encoder-side 10", "--encoder-side must be a multiple of 4"),
        ("digits --encoder bert --encoder-side 16", "--encoder-side is for pictures"),
        ("digits --encoder ./missing", "no such folder"),
        ("digits --encoder tiny/missing", "HF_HUB_OFFLINE"),
        ("digits --encoder-precision f32", "needs --encoder"),
    ] {
        folder.run(&format!("train {arguments}")).refuses(&[words]);
    }
    std::fs::rename(folder.path("bert/model.safetensors"), folder.path("bert/pytorch_model.bin")).unwrap();
    folder.run("embed bert tickets.csv --out e.safetensors").refuses(&["no model.safetensors"]);
}

/// They were recorded in `f32`, which every machine has.
#[test]
fn saved_models_give_their_recorded_predictions() {
    for (name, family, rows) in
        [("picture-encoder", "dinov2", "picture.png"), ("text-encoder", "bert", "tickets.csv")]
    {
        let (folder, model) =
            (Folder::with(&[]).with_encoder(family), fixture(&format!("models/{name}.safetensors")));
        let mut command = folder.command("predict --probabilities --encoder-precision f32");
        let ours = Run::of(command.current_dir(fixture("")).arg(&model).arg(rows));
        let recorded = std::fs::read_to_string(model.with_extension("csv")).unwrap();
        assert_same_cells(&ours.table().concat(), &cells(&recorded).concat(), 1e-3);
    }
}

#[test]
fn embed_gives_each_bare_line_a_row_and_warns_of_a_foreign_language() {
    let folder = tickets();
    folder.write("bare.txt", "my card is lost\n\"why, was the fee\n\nthe fee\" was charged\n");
    folder.write("table.csv", "text\nmy card is lost\n");
    assert_eq!(folder.run("embed bert bare.txt --out bare.safetensors --json").number("rows"), 4.0);
    folder.run("embed bert table.csv --text text --out table.safetensors").text();
    assert_eq!(folder.features("bare.safetensors")[0], folder.features("table.safetensors")[0]);
    folder.write("greek.txt", lines("", 50, |row| format!("πού είναι η κάρτα μου {row}")));
    folder.run("embed bert greek.txt --out greek.safetensors").warns(&["does not know"]).text();
}

#[test]
fn rejects_embeddings_that_were_made_otherwise_than_in_training() {
    let folder = photos();
    folder.run("train photos --encoder dinov2 --encoder-side 16 --out m").text();
    folder.run("embed dinov2 photos --encoder-side 16 --out same.safetensors").text();
    folder.run("embed dinov2 photos --encoder-side 8 --out other.safetensors").text();
    assert_eq!(folder.run("eval m same.safetensors --json").number("accuracy"), 1.0);
    folder.run("eval m other.safetensors").refuses(&["at 8 pixels", "at 16 pixels"]);
}
