//! Fixed features that are computed before the linear layer, and stored with it.

mod patches;
mod rbf;
mod scaling;
mod tails;

use candle_core::Device;
pub use patches::PatchFeatures;
pub(crate) use patches::{MOST_VIEWS, Patches};
pub(crate) use rbf::{Rbf, Whitening};
pub(crate) use scaling::{LARGEST, Scaling};
pub(crate) use tails::{Tail, Tails};

use crate::matrix::tensor_file::{Reader, Writer};
use crate::{BasisKind, Inputs, Matrix, Result};

#[derive(Clone, Debug)]
pub(crate) enum Basis {
    Rbf(Rbf),
    Patches(Patches),
}

impl Basis {
    pub(crate) fn gamma(&self) -> Option<f64> {
        match self {
            Self::Rbf(rbf) => Some(rbf.gamma),
            Self::Patches(_) => None,
        }
    }

    /// The views of each row that training sees.
    pub(crate) fn views(&self) -> usize {
        match self {
            Self::Rbf(_) => 1,
            Self::Patches(patches) => patches.views(),
        }
    }

    /// The number of features that it makes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Rbf(rbf) => rbf.size(),
            Self::Patches(patches) => patches.size(),
        }
    }

    /// The features that a model's `weight` applies to.
    pub(crate) fn features(&self, rows: &Matrix, device: &Device) -> Result<Matrix> {
        match self {
            Self::Rbf(rbf) => rbf.features(rows),
            Self::Patches(patches) => patches.features(rows, device, &|_| {}),
        }
    }

    /// What it computes, for people.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Rbf(rbf) => format!(
                "an RBF basis of {} landmarks with gamma {:.4}: exp(-gamma |(x - scaling.offset) * scaling.scale - rbf.landmarks|^2)",
                rbf.size(),
                rbf.gamma
            ),
            Self::Patches(patches) => patches.describe(),
        }
    }

    pub(crate) fn write(&self, file: &mut Writer) {
        match self {
            Self::Rbf(rbf) => rbf.write(file),
            Self::Patches(patches) => patches.write(file),
        }
    }

    pub(crate) fn read(kind: BasisKind, file: &Reader, inputs: &Inputs) -> Result<Option<Self>> {
        Ok(match kind {
            BasisKind::None => None,
            BasisKind::Rbf => Some(Self::Rbf(Rbf::read(file, inputs.features)?)),
            BasisKind::Patches => Some(Self::Patches(Patches::read(file, &inputs.schema)?)),
        })
    }
}
