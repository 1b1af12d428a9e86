//! The threads that share a kernel's tasks.

use std::sync::Mutex;

use candle_core::utils::barrier_pool;
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

/// Multiply-adds below which a task is not worth another thread.
const TASK_WORK: usize = 1 << 22;
/// Elements from which candle shares an operation among its threads.
pub(crate) const SHARED_ELEMENTS: usize = 1 << 16;
/// Multiply-adds from which a product is long enough to wait for rayon's threads, which faer shares best.
const LONG_PRODUCT: usize = 1 << 32;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pool {
    Rayon,
    /// The threads of candle's elementwise operations. They spin for a while after each, so within a network
    /// they start at once, where rayon's would have to wake and compete with them.
    Candle,
}

impl Pool {
    /// The pool for an operation on tensors of so many `elements`: candle's, where its own operations use it, unless
    /// the caller is one of rayon's threads.
    pub(crate) fn for_tensors(elements: usize) -> Self {
        if elements >= SHARED_ELEMENTS && rayon::current_thread_index().is_none() {
            Self::Candle
        } else {
            Self::Rayon
        }
    }

    /// The threads worth using for so many multiply-adds.
    pub(crate) fn threads_for(self, work: usize) -> usize {
        match self {
            _ if work < 2 * TASK_WORK => 1,
            Self::Rayon => rayon::current_num_threads().min(work / TASK_WORK),
            Self::Candle => (barrier_pool().n_workers() + 1).min(work / TASK_WORK),
        }
    }

    /// The results of `run` on each task, in order. Each thread has its own `scratch`.
    pub(crate) fn map<T: Send, S, R: Send>(
        self,
        tasks: Vec<T>,
        scratch: impl Fn() -> S + Send + Sync,
        run: impl Fn(&mut S, T) -> R + Send + Sync,
    ) -> Vec<R> {
        let count = tasks.len();
        if count < 2 {
            return tasks.into_iter().map(|task| run(&mut scratch(), task)).collect();
        }
        if self == Self::Rayon {
            return tasks.into_par_iter().map_init(scratch, run).collect();
        }
        let mut results: Vec<Option<R>> = (0..count).map(|_| None).collect();
        let queue = Mutex::new(tasks.into_iter().zip(&mut results));
        let next = || queue.lock().ok()?.next();
        barrier_pool().execute_chunked(count.min(barrier_pool().n_workers() + 1), |_| {
            let mut own = None;
            while let Some((task, result)) = next() {
                *result = Some(run(own.get_or_insert_with(&scratch), task));
            }
        });
        results.into_iter().flatten().collect()
    }
}

/// Sets `to` to the product of two plain arrays, or adds that to it.
pub(crate) fn multiply(to: MatMut<f32>, how: Accum, left: MatRef<f32>, right: MatRef<f32>) {
    let (pool, work) = (Pool::for_tensors(to.nrows() * to.ncols()), to.nrows() * to.ncols() * left.ncols());
    if work >= LONG_PRODUCT {
        return faer::linalg::matmul::matmul(to, how, left, right, 1.0, Par::rayon(0));
    }
    let (size, mut rest, mut bands) = (to.nrows().div_ceil(pool.threads_for(work)), to, Vec::new());
    for first in (0..left.nrows()).step_by(size.max(1)) {
        let count = size.min(rest.nrows());
        let (own, others) = rest.split_at_row_mut(count);
        bands.push((own, left.subrows(first, count)));
        rest = others;
    }
    pool.map(
        bands,
        || (),
        |(), (to, left)| faer::linalg::matmul::matmul(to, how, left, right, 1.0, Par::Seq),
    );
}
