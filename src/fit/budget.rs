//! How much preconditioning is worth its cost. It starts at about two passes' worth and grows with the
//! passes spent, so easy problems pay little, and hard ones end up with Newton's method.

use super::source::Source;
use super::subspace::Subspace;

/// The most numbers in the basis, and in all blocks together.
const MOST_NUMBERS: f64 = (1 << 25) as f64;

/// Costs, in dense multiply-adds.
pub(super) struct Budget<'a> {
    source: &'a Source<'a>,
    /// One row against one vector.
    per_row: f64,
    pass: f64,
    allowance: f64,
}

impl<'a> Budget<'a> {
    pub(super) fn new(source: &'a Source, passes: usize) -> Self {
        // A sparse multiply-add is slower than a dense one, and the loss itself costs about a hundred.
        let per_row =
            source.entries / source.rows * if source.problem.features.is_sparse() { 8.0 } else { 1.0 };
        let pass = source.rows * (2.0 * per_row + 100.0) * source.problem.loss.width() as f64 + 3e6;
        let allowance = (pass * (0.25 * passes as f64).max(2.0)).max(3e7);
        Self { source, per_row, pass, allowance }
    }

    fn sample(&self, rank: usize) -> f64 {
        (Subspace::sample_size(rank) as f64).min(self.source.rows)
    }

    /// Sampling and factoring the Hessian in a subspace.
    fn blocks(&self, rank: usize, coupled: bool) -> f64 {
        let (r, k, sample) = (rank as f64, self.source.problem.outputs as f64, self.sample(rank));
        let factors = if coupled { k * k * r * r * (0.25 * k * r + 50.0) } else { k * r * r * r };
        2.0 * sample * self.per_row * r + 0.3 * k * sample * r * r + factors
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
            let each_step = 8.0 * d * r * (k + 8.0);
            search + self.blocks(rank, false) <= self.allowance
                && each_step <= self.pass.max(1e7)
                && r * (r * k).max(d) <= MOST_NUMBERS
        };
        let ranks = [2048, 1024, 512, 256, 128, 64, 32, 16, 8].into_iter();
        let ranks = ranks.filter(|&rank| rank < columns * 3 / 4 && rank as f64 <= 2.0 * self.source.rows);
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
