//! Named arrays in a safetensors file, with one JSON description.

use std::collections::HashMap;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo, TensorView};
use safetensors::{Dtype, SafeTensors};

use crate::error::refuse;
use crate::matrix::Buffer;
use crate::{Error, Matrix, Result, Storage};

/// The metadata key that holds the description.
const KEY: &str = "candle_linear";

const STORAGES: [(Storage, Dtype); 5] = [
    (Storage::U8, Dtype::U8),
    (Storage::F16, Dtype::F16),
    (Storage::Bf16, Dtype::BF16),
    (Storage::F32, Dtype::F32),
    (Storage::F64, Dtype::F64),
];

/// A type that arrays can hold.
pub(crate) trait Number: bytemuck::Pod + Into<f64> {
    const DTYPE: Dtype;
}
impl Number for u32 {
    const DTYPE: Dtype = Dtype::U32;
}
impl Number for f32 {
    const DTYPE: Dtype = Dtype::F32;
}
impl Number for f64 {
    const DTYPE: Dtype = Dtype::F64;
}

struct Array {
    name: &'static str,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// Gathers the arrays of a file.
#[derive(Default)]
pub(crate) struct Writer(Vec<Array>);

impl Writer {
    pub(crate) fn put<T: Number>(&mut self, name: &'static str, shape: &[usize], values: &[T]) {
        let bytes = bytemuck::cast_slice(values).to_vec();
        self.0.push(Array { name, dtype: T::DTYPE, shape: shape.to_vec(), bytes });
    }

    /// The stored numbers of a dense matrix.
    pub(crate) fn put_matrix(&mut self, name: &'static str, matrix: &Matrix) {
        let stored = STORAGES.into_iter().find(|&(storage, _)| Some(storage) == matrix.storage());
        let (_, dtype) = stored.expect("the matrix is dense");
        let bytes = (0..matrix.rows()).map(|row| matrix.dense_row(row)).collect::<Vec<_>>().concat();
        self.0.push(Array { name, dtype, shape: vec![matrix.rows(), matrix.columns()], bytes });
    }

    /// The bytes of the file, with `prefix` before every name.
    pub(crate) fn finish(&self, description: String, prefix: &str) -> Result<Vec<u8>> {
        let failure = |cause| Error::Model(format!("the model cannot be stored: {cause}").into());
        let mut views = Vec::new();
        for Array { name, dtype, shape, bytes } in &self.0 {
            views.push((
                format!("{prefix}{name}"),
                TensorView::new(*dtype, shape.clone(), bytes).map_err(failure)?,
            ));
        }
        safetensors::serialize(views, Some(HashMap::from([(KEY.to_owned(), description)]))).map_err(failure)
    }
}

/// A mapped file. Its errors leave it to the caller to name the file.
#[derive(Clone)]
pub(crate) struct Reader {
    buffer: Buffer,
    /// Where the arrays begin.
    start: usize,
    header: Metadata,
    prefix: String,
}

impl Reader {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            refuse!(Model, "this is a folder; give the .safetensors file that training saved");
        }
        let buffer = Buffer::map(path)?;
        match SafeTensors::read_metadata(&buffer) {
            Ok((length, header)) => {
                Ok(Self { buffer, start: size_of::<u64>() + length, header, prefix: String::new() })
            }
            Err(cause) => {
                refuse!(Model, "not a whole safetensors file ({cause}); copy or train the model again")
            }
        }
    }

    pub(crate) fn description(&self) -> Result<&str> {
        match self.header.metadata().as_ref().and_then(|metadata| metadata.get(KEY)) {
            Some(description) => Ok(description),
            None => refuse!(
                Model,
                "not a candle-linear model: it has no `{KEY}` metadata; give a file that training saved"
            ),
        }
    }

    /// The same file, with `prefix` before every name that is asked for.
    pub(crate) fn under(&self, prefix: &str) -> Self {
        Self { prefix: prefix.to_owned(), ..self.clone() }
    }

    fn info(&self, name: &str) -> Option<&TensorInfo> {
        self.header.info(&format!("{}{name}", self.prefix))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.info(name).is_some()
    }

    /// The length of an array's first dimension.
    pub(crate) fn length(&self, name: &str) -> Result<usize> {
        match self.info(name).and_then(|info| info.shape.first()) {
            Some(&length) if length > 0 => Ok(length),
            _ => refuse!(Model, "the tensor `{name}` is missing or empty; the file is damaged"),
        }
    }

    /// The type and place of an array, if it has this shape.
    fn find(&self, name: &str, shape: &[usize]) -> Result<(Dtype, std::ops::Range<usize>)> {
        let Some(info) = self.info(name) else {
            refuse!(Model, "the tensor `{name}` is missing; the file is damaged")
        };
        if info.shape != shape {
            refuse!(
                Model,
                "the tensor `{name}` has the shape {:?}, but the metadata implies {shape:?}; the file is damaged",
                info.shape
            );
        }
        Ok((info.dtype, self.start + info.data_offsets.0..self.start + info.data_offsets.1))
    }

    /// A copy of an array, if it has this shape and type and is finite.
    pub(crate) fn get<T: Number>(&self, name: &str, shape: &[usize]) -> Result<Vec<T>> {
        let (dtype, bytes) = self.find(name, shape)?;
        if dtype != T::DTYPE {
            refuse!(Model, "the tensor `{name}` holds {dtype}, not {}; the file is damaged", T::DTYPE);
        }
        let values: Vec<T> = bytemuck::pod_collect_to_vec(&self.buffer[bytes]);
        if !values.iter().all(|&value| value.into().is_finite()) {
            refuse!(Model, "the tensor `{name}` holds NaN or infinity; the file is damaged");
        }
        Ok(values)
    }

    /// A copy of an array as a matrix, so that the file may change afterwards.
    pub(crate) fn get_matrix(&self, name: &str, rows: usize, columns: usize) -> Result<Matrix> {
        let (dtype, bytes) = self.find(name, &[rows, columns])?;
        let Some((storage, _)) = STORAGES.into_iter().find(|&(_, other)| other == dtype) else {
            refuse!(Model, "the tensor `{name}` holds {dtype}; the file is damaged");
        };
        let stride = columns * storage.bytes();
        let copy = Buffer::filled(bytes.len(), |copy| copy.copy_from_slice(&self.buffer[bytes]));
        let copy = copy.map_err(|cause| {
            Error::Model(format!("the tensor `{name}` does not fit in memory: {cause}").into())
        })?;
        Matrix::from_buffer(copy, storage, (rows, columns), 0, stride)
    }
}
