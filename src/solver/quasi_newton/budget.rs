//! How much preconditioning is worth its cost. It starts at about two passes' worth and grows with the
//! passes spent, so easy problems pay little, and hard ones end up with each output's whole Hessian.

use super::design::Design;
use super::preconditioner::Subspace;

/// The most numbers in the basis, and in all blocks together.
const MOST_NUMBERS: f64 = (1 << 25) as f64;
/// What one multiply-add of a sparse entry costs, and reading a feature, one output's loss, and the
/// solver's own step. These and the formulas below were fitted to the benchmark's times.
const SPARSE_ENTRY: f64 = 8.0;
const READING: f64 = 8.0;
const LOSS: f64 = 100.0;
const STEP: f64 = 3e6;
/// About what a fit takes with a partial preconditioner.
const USUAL_PASSES: f64 = 30.0;
/// The largest share of the rows in a subsampled Hessian.
const SUBSAMPLED: f64 = 0.2;

/// Costs, in dense multiply-adds.
pub(super) struct Budget<'a> {
    design: &'a Design<'a>,
    /// One row against one vector.
    per_row: f64,
    pass: f64,
    allowance: f64,
    passes: usize,
}

impl<'a> Budget<'a> {
    pub(super) fn new(design: &'a Design, passes: usize) -> Self {
        let (features, outputs) = (&design.batch.features, design.batch.loss.width() as f64);
        let per_row = design.entries / design.rows * if features.is_sparse() { SPARSE_ENTRY } else { 1.0 };
        let pass = design.rows * (per_row * (2.0 * outputs).max(READING) + LOSS * outputs) + STEP;
        let allowance = (pass * (0.25 * passes as f64).max(2.0)).max(3e7);
        Self { design, per_row, pass, allowance, passes }
    }

    /// The steps that L-BFGS may remember: as many as cost little beside a pass, or are small anyway.
    pub(super) fn history(&self) -> usize {
        let weights = self.design.weight_count() as f64;
        let affordable = (self.pass / 500.0).clamp(MOST_NUMBERS / 8.0, MOST_NUMBERS) / weights;
        (affordable as usize).clamp(6, 30)
    }

    /// The rows of a subsampled Hessian, if a small share of them can stand for all.
    pub(super) fn subsampled_rows(&self) -> Option<usize> {
        let (design, batch) = (self.design, &self.design.batch);
        let is_able = design.is_fused
            && batch.segments.len() == 1
            && batch.loss.has_hessian_factors()
            && !batch.features.is_sparse();
        // Kinks make the Hessian a poor guide. Narrow rows cost more in the loss than in products.
        let pays = !design.batch.loss.is_kinked() && design.columns() >= 300 && self.pass >= 1e8;
        // A row has much curvature in only a few outputs, and each output needs about as many rows as it has
        // weights.
        let fewest = design.columns() as f64 * (0.25 * batch.outputs as f64).max(1.5);
        let rows = (design.rows * SUBSAMPLED).min(12.0 * fewest);
        // A fit that goes on for long is one in which the rows that a sample misses matter.
        (is_able && pays && rows >= fewest && self.passes < 40).then_some(rows as usize)
    }

    fn sample(&self, rank: usize) -> f64 {
        (Subspace::sample_size(rank) as f64).min(self.design.rows)
    }

    /// Sampling and factoring the Hessian in a subspace.
    fn blocks(&self, rank: usize) -> f64 {
        let (r, k, sample) = (rank as f64, self.design.batch.outputs as f64, self.sample(rank));
        let factors = k * r * r * (0.25 * r + 50.0);
        let projection = if rank < self.design.columns() { self.per_row * r } else { r };
        2.0 * sample * projection + 0.3 * k * sample * r * r + factors
    }

    /// The same, in passes.
    pub(super) fn passes_to_rebuild(&self, rank: usize) -> f64 {
        1.0 + self.blocks(rank) / self.pass
    }

    /// The largest affordable rank of the subspace.
    pub(super) fn rank(&self) -> usize {
        let columns = self.design.columns();
        let fits = |&rank: &usize| {
            let (r, d, k) = (rank as f64, columns as f64, self.design.batch.outputs as f64);
            let search = if rank < columns {
                r * (2.0 * self.sample(rank) * self.per_row + d * (12.0 * r + 500.0))
            } else {
                0.0
            };
            let each_step = if rank < columns { 8.0 * d * r * (k + 8.0) } else { 16.0 * k * r * r };
            search + self.blocks(rank) <= self.allowance
                && each_step <= self.pass.max(1e7)
                && r * (r * k).max(d) <= MOST_NUMBERS
        };
        let ranks = [2048, 1024, 512, 256, 128, 64, 32, 16, 8].into_iter();
        let ranks = ranks.filter(|&rank| rank < columns * 3 / 4 && rank as f64 <= 2.0 * self.design.rows);
        // Many sparse columns differ in how often they occur more than they vary together. The diagonal
        // sees to that, and a small subspace only blurs it.
        let is_blurring =
            |rank: usize| self.design.batch.features.is_sparse() && 16 * rank < columns && self.passes < 100;
        let ranks = ranks.filter(|&rank| !is_blurring(rank));
        // Least squares has one Hessian throughout, so the whole of it makes the first step the last.
        let is_exact = self.design.batch.loss.is_least_squares()
            && self.sample(columns) == self.design.rows
            && self.blocks(columns) <= USUAL_PASSES * self.pass;
        if is_exact { columns } else { std::iter::once(columns).chain(ranks).find(fits).unwrap_or(0) }
    }
}
