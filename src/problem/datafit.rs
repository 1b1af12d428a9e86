//! The data-fit term: which outputs each row has, and the weighted mean loss of their scores.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::loss::RowLoss;
use crate::loss::exact::Rows;
use crate::matrix::split_evenly;

#[derive(Clone)]
pub(crate) struct Datafit {
    pub(crate) loss: Arc<dyn RowLoss>,
    pub(crate) outputs: usize,
    pub(crate) segments: Arc<[Segment]>,
    /// What each row's loss is multiplied by. Ranking has its weights in its pairs instead.
    pub(crate) row_weights: Option<Arc<[f32]>>,
    /// `N`: what the sum of losses over all processes is divided by.
    pub(crate) normaliser: f64,
    pub(crate) bias: Bias,
    /// Whether `F` gains the score of the origin, which is `−ρ` in the one-class SVM.
    pub(crate) adds_origin: bool,
    /// What was taken off each output's targets, and is added to its saved bias.
    pub(crate) target_centre: Vec<f64>,
    /// The typical size of a score.
    pub(crate) score_scale: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Bias {
    /// Fitted, and not penalised.
    Free,
    Zero,
    /// The loss sees only differences between rows.
    Irrelevant,
}

/// Consecutive rows that take part in the same outputs, as many as the loss is wide. All-pairs has a
/// segment for each class, so a row costs nothing in the outputs that leave it out.
pub(crate) struct Segment {
    pub(crate) rows: Range<usize>,
    pub(crate) outputs: Vec<usize>,
}

impl Segment {
    /// This segment's rows of a matrix [outputs, columns].
    pub(crate) fn pick<T: Copy>(&self, all: &[T], columns: usize) -> Vec<T> {
        let mut picked = Vec::with_capacity(self.outputs.len() * columns);
        self.outputs.iter().for_each(|output| picked.extend_from_slice(&all[output * columns..][..columns]));
        picked
    }

    /// Adds this segment's rows to a matrix [outputs, columns].
    pub(crate) fn add_to(&self, all: &mut [f64], picked: &[f64]) {
        let columns = picked.len() / self.outputs.len();
        for (output, picked) in self.outputs.iter().zip(picked.chunks_exact(columns)) {
            all[output * columns..].iter_mut().zip(picked).for_each(|(total, value)| *total += value);
        }
    }
}

impl Datafit {
    pub(crate) fn rows(&self, range: Range<usize>) -> Rows<'_> {
        Rows { range, weights: self.row_weights.as_deref() }
    }

    /// Deals the rows out to threads, in order, as `(segment, rows)`. `work` is the multiply-adds that
    /// a row costs beside its loss.
    pub(crate) fn tasks(&self, work: usize) -> Vec<(usize, Range<usize>)> {
        // Many segments share the cores as they are.
        let is_split = self.segments.len() < 4 * rayon::current_num_threads();
        let work = usize::from(is_split) * (work + 100 * self.loss.width());
        let aligned = |rows: Range<usize>| self.loss.boundary(rows.start)..self.loss.boundary(rows.end);
        let split = |(index, segment): (usize, &Segment)| {
            split_evenly(segment.rows.clone(), work).into_iter().map(move |rows| (index, aligned(rows)))
        };
        self.segments.iter().enumerate().flat_map(split).collect()
    }

    /// Shows `visit` each block of rows and its part of `duals`, on all cores. Each thread gathers into
    /// its own `T`; they are returned in row order.
    pub(crate) fn visit_duals<T: Default + Send>(
        &self,
        mut duals: &mut [f64],
        visit: impl Fn(&mut T, &Segment, Rows, &mut [f64]) + Sync,
    ) -> Vec<T> {
        let exact = self.loss.exact();
        let with_duals = |(segment, rows): (usize, Range<usize>)| {
            Some((segment, duals.split_off_mut(..exact.duals_of(&rows).len())?, rows))
        };
        let tasks: Vec<_> = self.tasks(0).into_iter().filter_map(with_duals).collect();
        let gathered = tasks.into_par_iter().map(|(segment, duals, rows)| {
            let (mut gathered, first) = (T::default(), exact.duals_before(rows.start));
            for block in self.loss.cached_blocks(rows) {
                let own =
                    &mut duals[exact.duals_before(block.start) - first..][..exact.duals_of(&block).len()];
                visit(&mut gathered, &self.segments[segment], self.rows(block), own);
            }
            gathered
        });
        gathered.collect()
    }

    /// The weighted sum of this process's losses, given `scores` [rows, width]. No row costs over `most`.
    pub(crate) fn total_loss(&self, scores: &[f32], most: f32) -> f64 {
        let task = |(_, rows): (usize, Range<usize>)| {
            let values = self.loss.values(rows.clone(), &scores[self.loss.scores_of(&rows)]);
            let weight =
                |row: usize| self.row_weights.as_ref().map_or(1.0, |weights| f64::from(weights[row]));
            rows.zip(values).map(|(row, value)| weight(row) * f64::from(value.min(most))).sum::<f64>()
        };
        self.tasks(0).into_par_iter().map(task).collect::<Vec<_>>().iter().sum()
    }
}
