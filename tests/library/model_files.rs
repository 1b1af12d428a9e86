//! Saving and loading every kind of model.

use candle_core::{DType, Device::Cpu, Module};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::*;

pub fn every_kind() -> Vec<(&'static str, Dataset, TrainOptions)> {
    let data = SOFTMAX.data((60, 4, 2), 1);
    let model = |model| TrainOptions { model, ..Default::default() };
    let far = rows_of(data.features()).concat().iter().map(|value| 1e9 + value).collect();
    let bytes = data.features().to_vec().iter().map(|value| (16.0 * value) as u8).collect();
    let bytes = with_features(&data, Matrix::from_vec(bytes, 4).unwrap().with_unit(1.0 / 16.0));
    let mut kinds = vec![
        ("offset", dataset(far, 4, data.targets().clone()), SOFTMAX.options(0.1)),
        (
            "rbf",
            data.clone(),
            TrainOptions { basis: Some(BasisKind::Rbf), basis_size: Some(9), ..HINGE.automatic() },
        ),
        ("knn", data.clone().with_weights([1.0, 2.0].repeat(30)).unwrap(), model(ModelKind::Knn)),
        ("knn on bytes", bytes, TrainOptions { scale: Some(Scale::None), ..model(ModelKind::Knn) }),
        ("risk score", data, model(ModelKind::RiskScore)),
    ];
    kinds.extend(methods().iter().map(|method| ("linear", method.data((60, 4, 3), 1), method.options(0.1))));
    kinds
}

#[test]
fn every_model_loads_as_it_was_saved_and_trains_to_the_same_bytes() {
    each(every_kind(), |(kind, data, options)| {
        let folder = tempfile::tempdir().unwrap();
        let bytes = |model: &Model| {
            model.save(folder.path().join("model")).unwrap();
            std::fs::read(folder.path().join("model")).unwrap()
        };
        let model = train(data, options).unwrap().0;
        let first = bytes(&model);
        let again = Model::load(folder.path().join("model")).unwrap();
        assert_eq!(again.predict(data.features()).unwrap(), model.predict(data.features()).unwrap());
        assert_eq!(again.to_string(), model.to_string());
        assert_eq!(model.output_names().len(), model.predict(data.features()).unwrap().outputs);
        assert!(bytes(&again) == first && bytes(&train(data, options).unwrap().0) == first);
        assert_eq!(saved(&model).tensors.contains_key("offset"), *kind == "offset");
        assert_eq!(model.layer(&Cpu).is_ok(), *kind == "linear");
    });
}

#[test]
fn sparse_rows_get_the_predictions_of_dense_ones() {
    each(every_kind().into_iter().filter(|kind| kind.0 != "offset"), |(_, data, options)| {
        let model = train(data, options).unwrap().0;
        match model.predict(&sparse(data.features())) {
            Ok(predictions) => {
                assert_close(&predictions.scores, &model.predict(data.features()).unwrap().scores, 1e-5)
            }
            Err(error) => assert!(options.model == ModelKind::Knn && error.to_string().contains("dense")),
        }
    });
}

#[test]
fn a_plain_candle_layer_gives_the_same_scores() {
    each(supervised().flat_map(|method| [(method, true), (method, false)]), |&(method, bias)| {
        let data = method.data((40, 5, 3), 2);
        let (model, folder) =
            (fitted(&data, &TrainOptions { bias, ..method.options(0.1) }).0, tempfile::tempdir().unwrap());
        model.save(folder.path().join("model")).unwrap();
        let (ours, rows) =
            (model.predict(data.features()).unwrap(), data.features().to_tensor(&Cpu).unwrap());
        let bytes = std::fs::read(folder.path().join("model")).unwrap();
        let variables = candle_nn::VarBuilder::from_buffered_safetensors(bytes, DType::F32, &Cpu).unwrap();
        let plain = candle_nn::linear(5, ours.outputs, variables).unwrap();
        for scores in [plain.forward(&rows), model.layer(&Cpu).unwrap().forward(&rows)] {
            assert_close(
                &scores.unwrap().flatten_all().unwrap().to_vec1::<f32>().unwrap(),
                &ours.scores,
                1e-5,
            );
        }
        assert!(bias || saved(&model).get("bias").iter().all(|&bias| bias == 0.0));
    });
}

#[test]
fn a_model_replaces_only_a_model() {
    let (folder, model) =
        (tempfile::tempdir().unwrap(), fitted(&SOFTMAX.data((20, 2, 2), 3), &SOFTMAX.options(0.1)).0);
    let path = |name: &str| folder.path().join(name);
    std::fs::write(path("notes"), "keep me").unwrap();
    candle_core::Tensor::new(&[1f32], &Cpu).unwrap().save_safetensors("weight", path("other")).unwrap();
    for name in ["notes", "other"] {
        let before = std::fs::read(path(name)).unwrap();
        assert_refused(model.save(path(name)), &[name, "will not be replaced"]);
        assert_refused(Model::load(path(name)), &[name]);
        assert_eq!(std::fs::read(path(name)).unwrap(), before);
    }
    assert_refused(model.save(folder.path()), &["will not be replaced"]);
    assert_refused(model.save(path("missing/model")), &["missing", "cannot write"]);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn files_that_disagree_with_themselves_are_refused() {
    let files: Vec<Saved> =
        every_kind().iter().map(|(_, data, options)| saved(&train(data, options).unwrap().0)).collect();
    let edited = |file: usize, change: &dyn Fn(&mut Saved)| {
        let mut file = files[file].clone();
        change(&mut file);
        loaded(&file)
    };
    assert_refused(edited(0, &|file| file.json["format_version"] = json!(99)), &["format 99", "upgrade"]);
    assert_refused(edited(0, &|file| file.set("bias", &[0.0, f32::NAN])), &["`bias`", "NaN"]);
    assert_refused(edited(1, &|file| drop(file.tensors.remove("rbf.gamma"))), &["`rbf.gamma`", "missing"]);
    assert_refused(edited(2, &|file| file.set("row_weights", &[-1.0; 60])), &["damaged"]);
    assert_refused(edited(3, &|file| file.json["unit"] = json!(0)), &["damaged"]);
    assert_refused(edited(5, &|file| file.json["classes"] = json!(["a", "b"])), &["`weight`", "[2, 4]"]);
    for file in [0, 1, 2, 3, 5] {
        assert_refused(edited(file, &|file| file.json["features"] = json!(3_000_000_000u64)), &["damaged"]);
    }
}

fn pointers(value: &Value, path: String, all: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(key, value)| pointers(value, format!("{path}/{key}"), all))
        }
        Value::Array(list) => {
            list.iter().take(2).zip(0..).for_each(|(value, i)| pointers(value, format!("{path}/{i}"), all))
        }
        _ => {}
    }
    all.push(path);
}

/// Whatever loads must also describe itself, predict and evaluate, or refuse to.
fn exercise(model: candle_linear::Result<Model>, data: &Dataset) {
    if let Ok(model) = model {
        assert!(model.to_string().contains("task"));
        let _ = (model.output_names(), model.evaluate(data, &|_| {}));
    }
}

#[test]
fn no_damage_makes_the_loader_panic() {
    let kinds = every_kind();
    let files: Vec<Saved> =
        kinds.iter().map(|(_, data, options)| saved(&train(data, options).unwrap().0)).collect();
    let odd = json!([null, 0, 1, -1, 2, 1e300, -1e-300, u64::MAX, [], [[]], ["a"], ["a", "a", "a"], {}, "", "rbf", "knn",
        "linear", "rank", "outliers", "regress", "prefer", "multilabel", "classify", "ecoc", "all-pairs", "joint",
        "one-vs-all", "softmax", "epsilon-insensitive", {"kind": "sparse", "first_index": 9},
        {"kind": "image", "channels": 4, "height": 1, "width": 1}]);
    let (odd, folder) = (odd.as_array().unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("model");
    let file = prop_oneof![0..5usize, 0..files.len()];
    let edits = prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 1..3);
    proptest!(seeded_cases(4000), |(file in file, edits in edits, byte: u8)| {
        let (mut edited, data) = (files[file].clone(), &kinds[file].1);
        for (place, value) in &edits {
            let mut all = Vec::new();
            pointers(&edited.json, String::new(), &mut all);
            *edited.json.pointer_mut(place.get::<String>(&all)).unwrap() = value.get(odd).clone();
        }
        edited.write(&path);
        exercise(Model::load(&path), data);

        files[file].write(&path);
        let mut bytes = std::fs::read(&path).unwrap();
        let place = edits[0].0.index(bytes.len());
        bytes[place] = byte;
        std::fs::write(&path, &bytes).unwrap();
        exercise(Model::load(&path), data);
        std::fs::write(&path, &bytes[..place]).unwrap();
        prop_assert!(Model::load(&path).is_err());
    });
}
