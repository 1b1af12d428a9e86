//! A model file as any safetensors reader sees it, open to editing.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    pub json: serde_json::Value,
    pub tensors: BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>,
}

impl Saved {
    pub fn open(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let metadata = SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap();
        assert_eq!(metadata.len(), 1);
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
        Self {
            json: serde_json::from_str(&metadata["candle_linear"]).unwrap(),
            tensors: tensors
                .map(|(name, t)| (name, (t.dtype(), t.shape().into(), t.data().into())))
                .collect(),
        }
    }

    pub fn write(&self, path: &Path) {
        let views = (self.tensors.iter()).map(|(name, (dtype, shape, bytes))| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        let metadata = HashMap::from([("candle_linear".to_owned(), self.json.to_string())]);
        std::fs::write(path, safetensors::serialize(views, Some(metadata)).unwrap()).unwrap();
    }

    pub fn get(&self, name: &str) -> Vec<f64> {
        match &self.tensors[name] {
            (Dtype::F64, _, bytes) => bytemuck::pod_collect_to_vec(bytes),
            (_, _, bytes) => {
                bytemuck::pod_collect_to_vec::<_, f32>(bytes).into_iter().map(f64::from).collect()
            }
        }
    }

    /// Replaces the numbers of an `f32` tensor.
    pub fn set(&mut self, name: &str, values: &[f32]) {
        self.tensors.get_mut(name).unwrap().2 = bytemuck::cast_slice(values).to_vec();
    }
}
