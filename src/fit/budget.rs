//! How much preconditioning is worth its cost. It starts at about two passes' worth and grows with the
//! passes spent, so easy problems pay little, and hard ones end up with Newton's method.

use super::source::Source;
use super::subspace::Subspace;

/// The most numbers in the basis, and in all blocks together.
const MOST_NUMBERS: f64 = (1 << 25) as f64;
/// What one multiply-add of a sparse entry costs, and reading a feature, one output's loss, and the
/// solver's own step.
const SPARSE_ENTRY: f64 = 8.0;
const READING: f64 = 8.0;
const LOSS: f64 = 100.0;
const STEP: f64 = 3e6;
/// The largest share of the rows that steps are rehearsed on.
const REHEARSED: f64 = 0.2;

/// Costs, in dense multiply-adds.
pub(super) struct Budget<'a> {
    source: &'a Source<'a>,
    /// One row against one vector.
    per_row: f64,
    pass: f64,
    allowance: f64,
    passes: usize,
}

impl<'a> Budget<'a> {
    pub(super) fn new(source: &'a Source, passes: usize) -> Self {
        let (features, outputs) = (&source.problem.features, source.problem.loss.width() as f64);
        let per_row = source.entries / source.rows * if features.is_sparse() { SPARSE_ENTRY } else { 1.0 };
        let pass = source.rows * (per_row * (2.0 * outputs).max(READING) + LOSS * outputs) + STEP;
        let allowance = (pass * (0.25 * passes as f64).max(2.0)).max(3e7);
        Self { source, per_row, pass, allowance, passes }
    }

    /// The steps that L-BFGS may remember: as many as cost little beside a pass, or are small anyway.
    pub(super) fn history(&self) -> usize {
        let weights = self.source.weight_count() as f64;
        let affordable = (self.pass / 500.0).clamp(MOST_NUMBERS / 8.0, MOST_NUMBERS) / weights;
        (affordable as usize).clamp(6, 30)
    }

    /// The rows to rehearse steps on, if a small share of them can stand for all.
    pub(super) fn rehearsed_rows(&self) -> Option<usize> {
        let (source, problem) = (self.source, &self.source.problem);
        let is_able = source.is_simd
            && problem.segments.len() == 1
            && problem.loss.has_springs()
            && !problem.features.is_sparse();
        // Kinks make the Hessian a poor guide. Narrow rows cost more in the loss than in products.
        let pays = !source.kinked && source.columns() >= 300 && self.pass >= 1e8;
        // A row bends only a few outputs much, and each output needs about as many rows as it has weights.
        let fewest = source.columns() as f64 * (0.25 * problem.outputs as f64).max(1.5);
        let rows = (source.rows * REHEARSED).min(12.0 * fewest);
        // A fit that goes on for long is one in which the rows that a sample misses matter.
        (is_able && pays && rows >= fewest && self.passes < 40).then_some(rows as usize)
    }

    /// The most steps to rehearse on so many rows: together, about a pass.
    pub(super) fn rehearsals(&self, rows: f64) -> usize {
        (1.2 * self.source.rows / rows.max(1.0)).min(12.0) as usize
    }

    fn sample(&self, rank: usize) -> f64 {
        (Subspace::sample_size(rank) as f64).min(self.source.rows)
    }

    /// Sampling and factoring the Hessian in a subspace.
    fn blocks(&self, rank: usize, coupled: bool) -> f64 {
        let (r, k, sample) = (rank as f64, self.source.problem.outputs as f64, self.sample(rank));
        let factors =
            if coupled { k * k * r * r * (0.25 * k * r + 50.0) } else { k * r * r * (0.25 * r + 50.0) };
        let projection = if rank < self.source.columns() { self.per_row * r } else { r };
        2.0 * sample * projection + 0.3 * k * sample * r * r + factors
    }

    /// The same, in passes.
    pub(super) fn passes_to_rebuild(&self, rank: usize, coupled: bool) -> f64 {
        1.0 + self.blocks(rank, coupled) / self.pass
    }

    /// The largest affordable rank of the subspace.
    pub(super) fn rank(&self) -> usize {
        let columns = self.source.columns();
        let fits = |&rank: &usize| {
            let (r, d, k) = (rank as f64, columns as f64, self.source.problem.outputs as f64);
            let search = if rank < columns {
                r * (2.0 * self.sample(rank) * self.per_row + d * (12.0 * r + 500.0))
            } else {
                0.0
            };
            let each_step = if rank < columns { 8.0 * d * r * (k + 8.0) } else { 16.0 * k * r * r };
            search + self.blocks(rank, false) <= self.allowance
                && each_step <= self.pass.max(1e7)
                && r * (r * k).max(d) <= MOST_NUMBERS
        };
        let ranks = [2048, 1024, 512, 256, 128, 64, 32, 16, 8].into_iter();
        let ranks = ranks.filter(|&rank| rank < columns * 3 / 4 && rank as f64 <= 2.0 * self.source.rows);
        // Many sparse columns differ in how often they occur more than they vary together. The diagonal
        // sees to that, and a small subspace only blurs it.
        let is_blurring = |rank: usize| {
            self.source.problem.features.is_sparse() && 16 * rank < columns && self.passes < 100
        };
        let ranks = ranks.filter(|&rank| !is_blurring(rank));
        std::iter::once(columns).chain(ranks).find(fits).unwrap_or(0)
    }

    /// Whether one block for all outputs together is called for, and affordable. It saves few
    /// passes unless the rows are nearly separable, so a large one must wait longer.
    pub(super) fn couples(&self, rank: usize) -> bool {
        let size = (self.source.problem.outputs * (rank + 1)) as f64;
        self.source.problem.loss.compares_outputs()
            && self.blocks(rank, true) <= (0.3 * self.allowance).max(self.allowance.min(3e8))
            && size * size <= MOST_NUMBERS / 2.0
    }
}
