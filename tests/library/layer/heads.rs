//! Trained models as parts of a network.

use candle_core::{DType, Device::Cpu, Module, Var};
use candle_linear::Result;
use serde_json::json;

use super::answers::assert_module_answers;
use crate::losses::{differences, flat, noise};
use crate::model_files::every_kind;
use crate::*;

#[test]
fn every_linear_model_is_a_module_with_the_answers_of_predict() {
    let others = methods().into_iter().flat_map(|method| {
        [2, 5].map(|classes| ("linear", method.data((60, 4, classes), 2), method.options(0.1)))
    });
    each(every_kind().into_iter().chain(others), |(_, data, options)| {
        let model = train(data, options).unwrap().0;
        if options.model != ModelKind::Linear {
            return assert_refused(model.module(&Cpu), &["linear model", "predict"]);
        }
        assert_module_answers(&model, data.features(), &Cpu).unwrap();
        if let Ok(wary) = model.with_threshold(0.8) {
            assert_module_answers(&wary, data.features(), &Cpu).unwrap();
        }
    });
}

/// A regression with every step, and its rows.
fn regression_with_every_step() -> Result<(Model, Dataset)> {
    let cells = flat(&noise(&[60, 4], 1));
    let values = cells.chunks(4).flat_map(|row| [row[0] + row[1] - row[3], row[2].sin()]).collect();
    let data = dataset(cells, 4, Targets::Values { names: names(2), values });
    let options = TrainOptions { basis: Some(BasisKind::Rbf), basis_size: Some(9), ..RIDGE.options(0.1) };
    let mut file = saved(&train(&data, &options)?.0);
    let cells = |column: usize| {
        let mut cells: Vec<f64> = rows_of(data.features()).iter().map(|row| row[column]).collect();
        cells.sort_by(f64::total_cmp);
        [10, 30, 50].map(|place| cells[place].midpoint(cells[place + 1]))
    };
    let [a, b, c] = [0, 1, 3].map(cells);
    file.json["log_target"] = json!(true);
    file.json["tails"] = json!([
        {"feature": 0, "median": a[1], "valid": [a[0], a[2]]},
        {"feature": 1, "median": b[1], "clip": [b[0], b[2]]},
        {"feature": 3, "median": c[1], "clip": [c[0], c[2]], "unit": 0.2},
    ]);
    let offset = bytemuck::cast_slice(&[1.5f64, -2.0]).to_vec();
    file.tensors.insert("target_offset".into(), (safetensors::Dtype::F64, vec![2], offset));
    Ok((loaded(&file)?, data))
}

#[test]
fn a_module_has_every_step_and_passes_gradients_through_them() -> Result<()> {
    let (model, data) = regression_with_every_step()?;
    assert_module_answers(&model, data.features(), &Cpu)?;
    let (module, rows) = (model.module(&Cpu)?, rows_of(data.features()));
    for row in &rows[..10] {
        let features = Var::new(&row[..], &Cpu)?;
        let gradient = flat(module.forward(&features)?.backward()?.get(&features).unwrap());
        let total = |row: &[f64]| match model.predict(&Matrix::from_slice(row, 4).unwrap()).unwrap().decisions
        {
            Decisions::Values(values) => values.iter().sum(),
            other => panic!("{other:?}"),
        };
        assert_close(&gradient, &differences(row, 1e-3, total), 1e-2);
    }
    assert_refused(module.forward(&candle_core::Tensor::zeros(5, DType::F32, &Cpu)?), &["[..., 4]"]);
    Ok(())
}

#[test]
fn a_module_has_each_labels_own_threshold() -> Result<()> {
    let (_, data, options) =
        every_kind().into_iter().find(|kind| kind.1.targets().task() == Task::Multilabel).unwrap();
    let mut file = saved(&train(&data, &options)?.0);
    file.json["thresholds"] = json!([0.1, 0.9, 0.4]);
    assert_module_answers(&loaded(&file)?, data.features(), &Cpu)
}

#[test]
fn a_layer_gives_the_models_classes_under_every_coding() {
    each(classifiers().flat_map(|method| [(method, 2), (method, 3), (method, 5)]), |&(method, classes)| {
        let data = method.data((80, 4, classes), 3);
        let model = fitted(&data, &method.options(0.1)).0;
        let model = model.clone().with_threshold(0.8).unwrap_or(model);
        let (layer, rows) = (model.layer(&Cpu).unwrap(), data.features().to_tensor(&Cpu).unwrap());
        let right = model.predict(data.features()).unwrap();
        assert_eq!(Decisions::Classes(layer.predictions(&rows).unwrap().to_vec1().unwrap()), right.decisions);
        assert_close(&flat(&layer.probabilities(&rows).unwrap()), &right.probabilities.unwrap(), 1e-5);
    });
}

#[test]
fn a_head_saved_under_a_prefix_loads_into_a_network_and_back() {
    each(every_kind(), |(kind, data, options)| {
        let folder = tempfile::tempdir().unwrap();
        let (path, model) = (folder.path().join("head"), train(data, options).unwrap().0);
        model.clone().with_prefix("model.classifier").save(&path).unwrap();
        let (again, right) = (Model::load(&path).unwrap(), model.predict(data.features()).unwrap());
        assert_eq!(again.predict(data.features()).unwrap(), right);
        let names = |model: &Model| saved(model).tensors.into_keys();
        assert!(names(&again).eq(names(&model).map(|name| format!("model.classifier.{name}"))));
        assert_eq!(saved(&again.with_prefix("")), saved(&model));
        if *kind == "linear" {
            let variables = candle_nn::VarBuilder::from_buffered_safetensors(
                std::fs::read(&path).unwrap(),
                DType::F32,
                &Cpu,
            );
            let head =
                candle_nn::linear(4, right.outputs, variables.unwrap().pp("model").pp("classifier")).unwrap();
            assert_close(
                &flat(&head.forward(&data.features().to_tensor(&Cpu).unwrap()).unwrap()),
                &right.scores,
                1e-5,
            );
        }
    });
}

#[test]
fn a_loaded_model_outlives_changes_to_its_file() {
    each(every_kind(), |(_, data, options)| {
        let folder = tempfile::tempdir().unwrap();
        let (path, model) = (folder.path().join("model"), train(data, options).unwrap().0);
        model.save(&path).unwrap();
        let again = Model::load(&path).unwrap();
        for length in [path.metadata().unwrap().len() as usize, 0] {
            std::fs::write(&path, vec![0x42; length]).unwrap();
            assert_eq!(again.predict(data.features()).unwrap(), model.predict(data.features()).unwrap());
        }
    });
}

#[test]
fn many_outputs_get_the_scores_of_a_plain_layer_from_rows_of_any_type() -> Result<()> {
    let data = SOFTMAX.data((300, 9, 40), 4);
    let model = fitted(&data, &SOFTMAX.options(0.1)).0;
    assert!(model.output_names().len() >= 24);
    for dtype in [DType::U8, DType::F16, DType::BF16, DType::F32, DType::F64] {
        let stored = (data.features().to_tensor(&Cpu)?.abs()? * 16.0)?.to_dtype(dtype)?;
        let rows = Matrix::from_tensor(&stored)?.with_unit(0.25).select(&(0..300).rev().collect::<Vec<_>>());
        assert_close(
            &model.predict(&rows)?.scores,
            &flat(&model.layer(&Cpu)?.forward(&rows.to_tensor(&Cpu)?)?),
            1e-4,
        );
    }
    Ok(())
}
