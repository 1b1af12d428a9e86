//! HTML reports and template pictures, through the real program.

use std::fmt::Write;
use std::process::Command;

use base64::Engine;
use candle_linear::report::{Report, templates_png};
use candle_linear::{Dataset, ImageShape, Matrix, Schema, Targets, TrainOptions, metrics, train};
use image::RgbImage;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    /// Runs the program, checks whether it succeeded, and returns its stderr.
    fn run(&self, line: &str, succeeds: bool) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_candle-linear"));
        let output = command.args(line.split_whitespace()).current_dir(self.0.path()).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(i32::from(!succeeds)), "{line}: {errors}");
        errors
    }

    fn page(&self, line: &str) -> String {
        self.run(&format!("{line} --report page.html"), true);
        let page = String::from_utf8(self.read("page.html")).unwrap();
        for fetching in ["<script", "<link", "url(", "://"] {
            assert!(!page.contains(fetching), "{line}: {fetching}");
        }
        let without_pictures = page.split('"').filter(|part| !part.starts_with("data:"));
        assert!(without_pictures.into_iter().all(|part| !part.contains("NaN")), "{line}");
        page
    }

    /// Two features on a 12 × 12 grid, and a label made from them.
    fn plane(&self, name: &str, label: impl Fn(i32, i32) -> String) {
        let mut text = "a,b,label\n".to_owned();
        for (a, b) in (0..144).map(|at| (at % 12, at / 12)) {
            writeln!(text, "{a},{b},{}", label(a, b)).unwrap();
        }
        self.write(name, text);
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap()).collect()
}

fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    between(page, &format!("<h2>{heading}</h2>"), "</section>")[0]
}

fn decode(png: &[u8]) -> RgbImage {
    image::load_from_memory(png).unwrap().into_rgb8()
}

#[test]
fn every_task_and_model_gets_its_sections() {
    let folder = Folder::new();
    let noisy = |a: i32, b: i32| (a + b > 11) != (a * b % 11 == 3);
    folder.plane("classes.csv", |a, b| if noisy(a, b) { "high" } else { "low" }.to_owned());
    folder.plane("numbers.csv", |a, b| (a * a / 9 - b).to_string());
    folder.plane("sets.csv", |a, b| ["x", "y", "x;y"][(a / 6 + b / 6) as usize].to_owned());
    folder.plane("choices.csv", |a, b| ["x>y;x>z", "y", "z>x"][(a / 6 + b / 6) as usize].to_owned());
    folder.write("items.csv", "a,b\n1,5\n2,3\n3,4\n4,0\n");
    folder.write("pairs.csv", "winner,loser\n3,0\n2,1\n1,0\n");
    folder.write("sparse.svm", "1 1:1\n1 1:2 2:0.5\n-1 2:1\n-1 1:0.1 2:3\n");
    let cases = [
        (
            "classes.csv",
            "Decision regions,Confusion matrix,Worst mistakes,Strongest features,Validation,Convergence",
        ),
        ("classes.csv --basis rbf --gamma 0.1,1 --l2 1e-2", "Decision regions,Validation"),
        ("classes.csv --l2 0,1e-2 --loss logistic", "Validation,Strongest features"),
        ("classes.csv --model knn --metric l1,l2", "Decision regions,Validation"),
        ("classes.csv --model risk-score", "Score card,Decision regions,Confusion matrix"),
        ("numbers.csv --task regress --l2 0", "Decision regions,Predicted against true,Worst mistakes"),
        ("numbers.csv --task regress --label a,label", "Outputs,Predicted against true"),
        ("numbers.csv --task rank", "Decision regions,Score against relevance,Strongest features"),
        ("items.csv --task rank --pairs pairs.csv --l2 1e-2", "Winners' leads"),
        ("numbers.csv --task outliers --ignore label", "Decision regions,Scores,Most unusual rows"),
        ("sets.csv --task multilabel", "Decision regions,Labels,Strongest features"),
        ("choices.csv --task prefer", "Decision regions,Strongest features"),
        ("sparse.svm --l2 1e-2", "Decision regions,Strongest features"),
        ("digits --l2 1e-2 --loss hinge --multiclass all-pairs", "Class templates,Worst mistakes,Classes"),
        ("digits --model knn --neighbors 3", "Class templates,Worst mistakes"),
    ];
    for (arguments, expected) in cases {
        let page = folder.page(&format!("train {arguments} --out model.safetensors"));
        let headings = between(&page, "<h2>", "</h2>");
        assert!(expected.split(',').all(|heading| headings.contains(&heading)), "{arguments}: {headings:?}");
        let rows = match () {
            () if arguments.starts_with("digits") => "Measured on the test rows",
            () if arguments.contains("outliers") => "Measured on the training rows",
            () => "held out in validation",
        };
        assert!(page.contains(rows), "{arguments}");
    }
}

#[test]
fn held_out_rows_rank_whole_columns_and_mistakes_go_by_their_identifiers() {
    let (folder, mut text) = (Folder::new(), "CustomerID,noise,plan,label\n".to_owned());
    for row in 0..300 {
        let (plan, has_left) = (row % 3, (row % 3 == 0) != [30, 31].contains(&row));
        writeln!(text, "C-{row},{},{},{has_left}", row * 37 % 101, ["a", "b", "c"][plan]).unwrap();
    }
    folder.write("data.csv", text);
    let page = folder.page("train data.csv --l2 1e-3");
    assert_eq!(between(section(&page, "Columns that matter"), "title=\"", "\""), ["plan", "noise"]);
    let mut mistakes = between(section(&page, "Worst mistakes"), "<tr><td>", "</td>");
    mistakes.sort_unstable();
    assert_eq!(mistakes, ["C-30", "C-31"]);
    assert!(section(&page, "Against a constant answer").contains("<td>accuracy</td><td>0.9933</td>"));
    assert_eq!(section(&page, "ROC, precision-recall and calibration").matches("<svg").count(), 3);
    assert_eq!(between(&page, "<h2>", "</h2>").last(), Some(&"Convergence"));
    assert!(!folder.page("train data.csv --l2 1e-3 --ignore CustomerID").contains("C-30"));
}

#[test]
fn eval_shows_the_true_counts_and_the_worst_row_first() {
    let folder = Folder::new();
    folder.write("train.csv", "x,label\n-2,no\n-1,no\n1,yes\n2,yes\n");
    folder.write("test.csv", "x,label\n-3,no\n1,no\n5,no\n2,yes\n3,yes\n4,yes\n");
    folder.run("train train.csv --l2 0.1", true);
    let page = folder.page("eval model.safetensors test.csv");
    assert!(page.contains("<dt>accuracy</dt><dd>66.67%</dd>") && !page.contains("Convergence"));
    let cells = between(section(&page, "Confusion matrix"), "<td", "</td>");
    let counts: Vec<_> = cells.iter().map(|cell| cell.rsplit('>').next().unwrap()).collect();
    assert_eq!(counts, ["1", "2", "0", "3"]);
    assert_eq!(between(section(&page, "Worst mistakes"), "<tr><td>", "</td>"), ["row 2", "row 1"]);
}

#[test]
fn a_features_strength_is_its_weight_times_its_spread() {
    let folder = Folder::new();
    // The label is 0.01 wide − 3 narrow, and the columns' deviations are 1000 and 1.
    folder.write("data.csv", "narrow,wide,label\n1,1000,7\n1,-1000,-13\n-1,1000,13\n-1,-1000,-7\n");
    let page = folder.page("train data.csv --task regress --l2 0");
    let features = section(&page, "Strongest features");
    assert_eq!(between(features, "title=\"", "\""), ["wide", "narrow"]);
    assert_eq!(between(features, "</i></td><td>", "<"), ["10", "-3"]);
}

#[test]
fn regions_are_drawn_the_right_way_up() {
    let folder = Folder::new();
    folder.plane("data.csv", |a, b| if b - a > 3 { "corner" } else { "rest" }.to_owned());
    let page = folder.page("train data.csv --l2 1e-3");
    let encoded = between(section(&page, "Decision regions"), "base64,", "\"")[0];
    let ground = decode(&base64::engine::general_purpose::STANDARD.decode(encoded).unwrap());
    let (right, bottom) = (ground.width() - 1, ground.height() - 1);
    let others = [(right, 0), (0, bottom), (right, bottom)].map(|corner| ground[corner]);
    assert!(others.iter().all(|&colour| colour == others[0] && colour != ground[(0, 0)]));
}

#[test]
fn names_stay_text() {
    let folder = Folder::new();
    let rows: String = (0..40)
        .map(|at| format!("{at},{},{}\n", at % 7, ["<u>low", "R&D 'high'"][usize::from(at > 20 || at == 3)]))
        .collect();
    folder.write("data.csv", format!("<u>size,\"</svg><u \"\"b\"\">\",label\n{rows}"));
    for model in ["linear", "risk-score"] {
        let page = folder.page(&format!("train data.csv --numeric <u>size --model {model}"));
        assert!(!page.contains("<u") && !page.contains("R&D") && !page.contains("\"b\""));
        assert!(page.contains("&lt;u&gt;size") && page.contains("R&amp;D &#39;high&#39;"));
    }
}

#[test]
fn only_an_earlier_report_is_replaced_and_refusals_come_before_training() {
    let folder = Folder::new();
    folder.plane("data.csv", |a, _| (a / 6).to_string());
    folder.write("notes.html", "<!doctype html><p>Mine");
    let data = folder.read("data.csv");
    for (arguments, cause) in [
        ("--report data.csv", "will not be replaced"),
        ("--report notes.html", "will not be replaced"),
        ("--report .", "will not be replaced"),
        ("--report model.safetensors", "must end in .html"),
        ("--report missing/page.html", "cannot write there"),
        ("--report same.html --out ./same.html", "different names"),
    ] {
        assert!(folder.run(&format!("train data.csv {arguments}"), false).contains(cause), "{arguments}");
    }
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 2);
    assert_eq!(
        (folder.read("data.csv"), folder.read("notes.html")),
        (data, b"<!doctype html><p>Mine".to_vec())
    );

    let first = folder.page("train data.csv --out model.safetensors");
    assert_eq!(first, folder.page("train data.csv --out model.safetensors"));
    assert_ne!(first, folder.page("eval model.safetensors data.csv"));
}

#[test]
fn templates_need_pixels_and_never_replace_a_photo() {
    let folder = Folder::new();
    folder.plane("data.csv", |a, _| (a / 6).to_string());
    folder.run("train data.csv --l2 1 --out table", true);
    folder.run("train digits --l2 1 --basis rbf --basis-size 20 --out basis", true);
    folder.run("train digits --l2 1 --out pixels", true);
    assert!(
        folder
            .run("inspect table --templates t.png", false)
            .contains("table: only a model trained on pictures")
    );
    assert!(folder.run("inspect basis --templates t.png", false).contains("--basis none"));

    RgbImage::new(4, 4).save(folder.0.path().join("photo.png")).unwrap();
    for kept in ["photo.png", "pixels"] {
        let before = folder.read(kept);
        assert!(
            folder.run(&format!("inspect pixels --templates {kept}"), false).contains("will not be replaced")
        );
        assert_eq!(folder.read(kept), before);
    }
    folder.run("inspect pixels --templates t.png", true);
    folder.run("inspect pixels --templates t.png", true);
    assert_eq!(decode(&folder.read("t.png")).dimensions(), (872, 412));
}

#[test]
fn a_template_is_bright_where_its_class_is() {
    use candle_linear::{Loss, ModelKind, Multiclass};
    // Class c lights channel c of the top right pixel in a picture 2 high and 4 wide.
    let shape = ImageShape { channels: 3, height: 2, width: 4 };
    let pixels: Vec<f32> = (0..6 * 24).map(|at| f32::from(at % 24 == at / 24 % 3 * 8 + 3)).collect();
    let targets = Targets::classes(
        ["red", "绿", &"very ".repeat(50)]
            .repeat(2)
            .iter()
            .zip([0, 1, 2].repeat(2))
            .map(|(name, c)| format!("{c}{name}")),
    );
    let data = Dataset::new(Matrix::from_vec(pixels, 24).unwrap(), targets)
        .unwrap()
        .with_schema(Schema::Image(shape))
        .unwrap();
    let coded = |multiclass| TrainOptions {
        l2: vec![0.1],
        loss: Some(Loss::SquaredHinge),
        multiclass: Some(multiclass),
        ..Default::default()
    };
    let knn = TrainOptions { model: ModelKind::Knn, neighbors: vec![1], ..Default::default() };
    for options in [coded(Multiclass::Joint), coded(Multiclass::AllPairs), coded(Multiclass::Ecoc), knn] {
        let sheet = decode(&templates_png(&train(&data, &options).unwrap().0).unwrap());
        for class in 0..3 {
            let colour = sheet[(172 * class as u32 + 150, 30)].0;
            assert!(
                (0..3).all(|channel| (colour[channel] > 200) == (channel == class)),
                "{options:?}: {colour:?}"
            );
        }
    }
}

#[test]
fn many_classes_and_rows_make_a_small_page() {
    let shape = ImageShape { channels: 1, height: 2, width: 2 };
    let pictures = Matrix::from_vec((0..4 * 3300).map(|at| (at * at % 251) as u8).collect(), 4).unwrap();
    let classes =
        Dataset::new(pictures, Targets::classes((0..3300).map(|row| format!("c{}", row / 3)))).unwrap();
    let plane = Matrix::from_vec((0..400_000).map(|at| (at * 37 % 1009) as f32).collect(), 2).unwrap();
    let rows = Dataset::new(plane, Targets::values((0..200_000).map(|row| row % 13))).unwrap();
    for (data, note) in [
        (classes.with_schema(Schema::Image(shape)).unwrap(), "The worst 30 of 1100"),
        (rows, "of the 200000 rows"),
    ] {
        let (model, _) =
            &train(&data, &TrainOptions { l2: vec![1e3], max_passes: 5, ..Default::default() }).unwrap();
        let predictions = &model.predict(data.features()).unwrap();
        let metrics = &metrics::evaluate(predictions, model.inputs(), &data, &|_| {}).unwrap();
        let report = Report { title: "", rows: "", model, data: &data, predictions, metrics, training: None };
        let page = report.html().unwrap();
        assert!(page.len() < 300_000 && page.contains(note), "{} bytes", page.len());
        assert!(Report { data: &data.select(&[0]), ..report }.html().is_err());
        assert_eq!(templates_png(model).is_ok(), data.schema() != &Schema::Array);
    }
}

#[test]
fn a_template_shows_a_shape_through_stronger_noise() {
    // One class is bright on the left and the other on the right, under a checkerboard four times as strong.
    let shape = ImageShape { channels: 3, height: 32, width: 32 };
    let sign = |is_positive: bool| if is_positive { 1f32 } else { -1.0 };
    let pixel =
        |at: usize| sign(at < 3072) * (sign(at % 32 < 16) + 4.0 * sign((at + at / 32).is_multiple_of(2)));
    let pictures = Matrix::from_vec((0..2 * 3072).map(pixel).collect(), 3072).unwrap();
    let data = Dataset::new(pictures, Targets::classes(["left", "right"])).unwrap();
    let data = data.with_schema(Schema::Image(shape)).unwrap();
    let model = train(&data, &TrainOptions { l2: vec![1.0], ..Default::default() }).unwrap().0;
    let sheet = decode(&templates_png(&model).unwrap());
    assert!((40..70).all(|x| sheet[(x, 90)].0[0] > 200 && sheet[(x + 70, 90)].0[0] < 55));
}
