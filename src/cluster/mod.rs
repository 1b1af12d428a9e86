//! The processes that share one training job, each holding some of the rows.

#[cfg(feature = "mpi")]
mod mpi;

#[cfg(feature = "mpi")]
pub use self::mpi::Mpi;
use faer::Mat;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Collective operations. Every process must call the same ones in the same order.
pub trait Cluster {
    /// This process's number, from 0.
    fn rank(&self) -> usize;
    /// The number of processes.
    fn size(&self) -> usize;
    /// Replaces each value by its sum over all processes, identically on each.
    fn sum(&self, values: &mut [f64]);
    /// Every process's bytes, in rank order.
    fn gather_bytes(&self, bytes: Vec<u8>) -> Vec<Vec<u8>>;
}

impl dyn Cluster + '_ {
    /// Every process's value, in rank order. Floats in it must be finite.
    pub(crate) fn gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        if self.size() == 1 {
            return vec![value];
        }
        let parts = self.gather_bytes(serde_json::to_vec(&value).expect("plain data serialises"));
        parts.iter().map(|part| serde_json::from_slice(part).expect("all ranks run one program")).collect()
    }

    /// Sums symmetric matrices, of which only the lower triangles count. `narrow` is the way back from `f64`.
    pub(crate) fn sum_lower<T: Copy + Into<f64>>(&self, matrices: &mut [Mat<T>], narrow: impl Fn(f64) -> T) {
        if self.size() == 1 {
            return;
        }
        fn lower<T>(matrices: &mut [Mat<T>]) -> impl Iterator<Item = &mut T> {
            let columns = matrices.iter_mut().flat_map(|matrix| matrix.col_iter_mut().enumerate());
            columns.flat_map(|(index, column)| column.iter_mut().skip(index))
        }
        let mut sums: Vec<f64> = lower(matrices).map(|value| (*value).into()).collect();
        self.sum(&mut sums);
        lower(matrices).zip(sums).for_each(|(value, sum)| *value = narrow(sum));
    }

    /// The sum of one number over all processes.
    pub(crate) fn total(&self, value: f64) -> f64 {
        let mut values = [value];
        self.sum(&mut values);
        values[0]
    }
}

/// One process that holds every row.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

impl Cluster for Alone {
    fn rank(&self) -> usize {
        0
    }
    fn size(&self) -> usize {
        1
    }
    fn sum(&self, _: &mut [f64]) {}
    fn gather_bytes(&self, bytes: Vec<u8>) -> Vec<Vec<u8>> {
        vec![bytes]
    }
}
