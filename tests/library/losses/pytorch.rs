//! Every loss and option against PyTorch's answers, which `tests/expected/losses.py` wrote.

use candle_core::{DType, Device, Result, Tensor, Var};
use candle_linear::loss::{self, Options, Reduction};
use serde_json::Value;

fn call(name: &str, arguments: &[Tensor], options: &Options) -> Result<Tensor> {
    match (name, arguments) {
        ("cross_entropy", [s, t]) => loss::cross_entropy(s, t, options),
        ("linear_cross_entropy", [h, w, b, t]) => loss::linear_cross_entropy(h, w, Some(b), t, options),
        ("hinge", [s, t]) => loss::hinge(s, t, options),
        ("squared_hinge", [s, t]) => loss::squared_hinge(s, t, options),
        ("max_hinge", [s, t]) => loss::max_hinge(s, t, options),
        ("binary_cross_entropy", [s, t]) => loss::binary_cross_entropy(s, t, options),
        ("logistic", [s, t]) => loss::logistic(s, t, options),
        ("binary_hinge", [s, t]) => loss::binary_hinge(s, t, options),
        ("binary_squared_hinge", [s, t]) => loss::binary_squared_hinge(s, t, options),
        ("squared", [s, t]) => loss::squared(s, t, options),
        ("epsilon_insensitive", [s, t]) => loss::epsilon_insensitive(s, t, 0.3, options),
        ("one_class", [s]) => loss::one_class(s, 0.25, options),
        ("margin_ranking", [a, b, t]) => loss::margin_ranking(a, b, t, options),
        ("triplet", [a, p, n]) => loss::triplet(a, p, n, options),
        ("hardest_triplet", [x, t]) => loss::hardest_triplet(x, t, options),
        ("info_nce", [q, k]) => loss::info_nce(q, k, 0.25, options),
        ("listwise_softmax", [s, t]) => loss::listwise_softmax(s, t, options),
        ("preference", [s, t]) => loss::preference(s, t, options),
        ("group_ranking", [s, r, g]) => loss::group_ranking(s, r, g, options),
        _ => panic!("no loss {name} of {} arguments", arguments.len()),
    }
}

fn list<T>(values: &Value, read: impl Fn(&Value) -> T) -> Vec<T> {
    values.as_array().unwrap().iter().map(read).collect()
}

fn numbers(values: &Value) -> Vec<f64> {
    list(values, |value| value.as_f64().unwrap_or(f64::NAN))
}

fn shape(of: &Value) -> Vec<usize> {
    list(&of["shape"], |length| length.as_u64().unwrap() as usize)
}

/// How the inputs are given.
#[derive(Debug)]
struct Trial<'a> {
    device: &'a Device,
    floats: DType,
    integers: DType,
    /// Whether float targets are variables too, which sends a loss to its formula.
    tracks_targets: bool,
}

impl Trial<'_> {
    fn tensor(&self, stored: &Value) -> Result<Tensor> {
        let dtype = if stored["float"] == true { self.floats } else { self.integers };
        Tensor::from_vec(numbers(&stored["values"]), shape(stored), &Device::Cpu)?
            .to_dtype(dtype)?
            .to_device(self.device)
    }

    fn options(&self, named: &Value, tensors: &Value) -> Result<Options> {
        let tensor = |key: &str| named[key].as_str().map(|name| self.tensor(&tensors[name])).transpose();
        Ok(Options {
            margin: 0.75,
            weights: tensor("weights")?,
            reduction: match named["reduction"].as_str() {
                Some("mean") => Reduction::Mean,
                Some("sum") => Reduction::Sum,
                _ => Reduction::None,
            },
            ignore_index: named["ignore_index"].as_i64().or(Options::default().ignore_index),
            label_smoothing: named["label_smoothing"].as_f64().unwrap_or(0.0),
            class_weights: tensor("class_weights")?,
            positive_weights: tensor("positive_weights")?,
        })
    }

    /// Whether each number is right to a few roundings of the largest.
    fn is_right(&self, found: &Tensor, expected: &Value) -> Result<bool> {
        let tolerance = match self.floats {
            DType::F64 => 1e-10,
            DType::F32 => 2e-6,
            _ => 1.2e-2,
        };
        let (ours, right) = (found.flatten_all()?.to_dtype(DType::F64)?.to_vec1::<f64>()?, numbers(expected));
        let size = right.iter().fold(0f64, |size, value| size.max(value.abs()));
        let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * size || (a.is_nan() && b.is_nan());
        Ok(found.dtype() == self.floats && ours.len() == right.len() && ours.iter().zip(&right).all(is_near))
    }

    fn agrees(&self, case: &Value, tensors: &Value) -> Result<bool> {
        let (name, mut arguments) = (case["loss"].as_str().unwrap(), Vec::new());
        let is_regression = ["squared", "epsilon_insensitive"].contains(&name);
        for stored in list(&case["arguments"], |name| name.as_str().unwrap().to_owned()) {
            let tensor = self.tensor(&tensors[&stored])?;
            let is_target = stored == "soft" || (is_regression && stored == "other");
            let is_tracked = tensor.dtype().is_float() && (self.tracks_targets || !is_target);
            arguments.push(if is_tracked { Var::from_tensor(&tensor)?.into_inner() } else { tensor });
        }
        let result = call(name, &arguments, &self.options(&case["options"], tensors)?)?;
        let upstream = (Tensor::arange(2f32, 2.0 + result.elem_count() as f32, self.device)? / 4.0)?;
        let objective = (result.flatten_all()? * upstream.to_dtype(self.floats)?)?;
        let mut agrees = result.dims() == shape(case) && self.is_right(&result, &case["value"])?;
        // A second backward step must give the same again.
        for gradients in [objective.backward()?, objective.backward()?] {
            let expected = arguments.iter().zip(case["gradients"].as_array().unwrap());
            for (argument, expected) in expected.filter(|(argument, _)| argument.is_variable()) {
                agrees &= self.is_right(gradients.get(argument).unwrap(), expected)?;
            }
        }
        Ok(agrees)
    }
}

pub fn assert_all_agree(device: &Device) {
    let all: Vec<Value> = serde_json::from_str(include_str!("../../expected/losses.json")).unwrap();
    let (tensors, cases) = all.split_first().unwrap();
    let mut failures = Vec::new();
    for (floats, integers) in [(DType::F64, DType::I16), (DType::F32, DType::I64), (DType::BF16, DType::I32)]
    {
        for (case, tracks_targets) in cases.iter().flat_map(|case| [(case, false), (case, true)]) {
            let trial = Trial { device, floats, integers, tracks_targets };
            match trial.agrees(case, tensors) {
                Ok(true) => {}
                found => failures.push(format!(
                    "{} {} {}, {trial:?}: {found:?}",
                    case["loss"], case["arguments"], case["options"]
                )),
            }
        }
    }
    assert!(cases.len() > 100 && failures.is_empty(), "{}", failures.join("\n"));
}
