//! The squared hinge over every pair of rows that relevance implies, without listing the pairs.
//!
//! Row `i` needs only `Σ w`, `Σ w s` and `Σ w s²` over the less relevant rows that score above
//! `s_i − margin`. A sweep in order of score keeps those sums in a Fenwick tree over the levels of
//! relevance, so a group of `n` rows costs `O(n log n)` (Lee and Lin, 2014).

use std::ops::Range;

use candle_core::{DType, Device, Result, Tensor, bail};

use super::apply::indices;
use super::{Block, Options, Reduction, RowLoss, Terms};

/// `max(0, margin − s_i + s_j)²` over all pairs of one group with `relevance_i > relevance_j`.
///
/// `scores`, `relevance` and the integer `groups` are `[rows]`. A pair weighs the product of its rows'
/// weights; the reduction is the mean or sum over pairs. It takes `O(n log n)` time, sorting on the CPU.
pub fn group_ranking(
    scores: &Tensor,
    relevance: &Tensor,
    groups: &Tensor,
    options: &Options,
) -> Result<Tensor> {
    let floats = |tensor: &Tensor| tensor.flatten_all()?.to_dtype(DType::F64)?.to_vec1::<f64>();
    let (relevance, groups, rows) = (floats(relevance)?, indices(groups)?, scores.elem_count());
    let weights = options.weights.as_ref().map_or(Ok(vec![1.0; rows]), floats)?;
    if [relevance.len(), groups.len(), weights.len()] != [rows; 3] || rows == 0 {
        bail!("scores, relevance, groups and weights must each have one entry for each of {rows} rows");
    }
    let mut order: Vec<usize> = (0..rows).collect();
    order.sort_by_key(|&row| groups[row]);
    let loss =
        Groups::new(order.iter().map(|&row| (groups[row], relevance[row], weights[row])), options.margin);
    let order = Tensor::from_iter(order.iter().map(|&row| row as u32), scores.device())?;
    let sorted = scores.contiguous()?.reshape((rows, 1))?.index_select(&order, 0)?;
    let sum =
        loss.formula(&sorted.to_dtype(DType::F32)?, &loss.targets(0..rows, scores.device())?)?.sum_all()?;
    match options.reduction {
        Reduction::Mean => sum / loss.total_weight().max(f32::MIN_POSITIVE.into()),
        Reduction::Sum => Ok(sum),
        Reduction::None => bail!("group_ranking does not list its pairs; reduce by the mean or the sum"),
    }?
    .to_dtype(scores.dtype())
}

pub(crate) struct Groups {
    margin: f64,
    /// The first row of each group, and the end.
    starts: Vec<usize>,
    /// Each row's place among its group's distinct relevances, from the lowest.
    levels: Vec<usize>,
    weights: Vec<f64>,
}

impl Groups {
    /// From rows of `(group, relevance, weight)` in which each group is one run.
    pub(crate) fn new(rows: impl Iterator<Item = (u32, f64, f64)>, margin: f64) -> Self {
        let rows: Vec<_> = rows.collect();
        let (mut starts, mut levels) = (vec![0], Vec::with_capacity(rows.len()));
        for group in rows.chunk_by(|a, b| a.0 == b.0) {
            let mut distinct: Vec<f64> = group.iter().map(|row| row.1).collect();
            distinct.sort_by(f64::total_cmp);
            distinct.dedup();
            levels.extend(group.iter().map(|row| distinct.partition_point(|&level| level < row.1)));
            starts.push(levels.len());
        }
        Self { margin, starts, levels, weights: rows.iter().map(|row| row.2).collect() }
    }

    /// The summed weight of all pairs.
    pub(crate) fn total_weight(&self) -> f64 {
        let mut total = 0.0;
        for group in self.starts.windows(2) {
            let mut by_level = vec![0.0; group[1] - group[0]];
            (group[0]..group[1]).for_each(|row| by_level[self.levels[row]] += self.weights[row]);
            by_level.iter().fold(0.0, |below, weight| {
                total += below * weight;
                below + weight
            });
        }
        total
    }

    /// Every pair as `(winner, loser, weight)`, for losses that need them one by one.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (usize, usize, f32)> + '_ {
        self.starts.windows(2).flat_map(move |group| {
            let mut rows: Vec<usize> = (group[0]..group[1]).collect();
            rows.sort_by_key(|&row| self.levels[row]);
            (group[0]..group[1]).flat_map(move |winner| {
                let losers =
                    rows[..rows.partition_point(|&row| self.levels[row] < self.levels[winner])].to_vec();
                losers
                    .into_iter()
                    .map(move |loser| (winner, loser, (self.weights[winner] * self.weights[loser]) as f32))
            })
        })
    }

    /// `order` lists a group's rows by falling `sign · score`. With `sign` +1 each row meets the pairs
    /// that it wins, and with −1, which mirrors scores and levels, those that it loses.
    fn sweep(&self, order: &[(f32, usize)], sign: f64, first: usize, terms: &mut Terms) {
        let top = order.iter().map(|&(_, row)| self.levels[row]).max().unwrap_or(0);
        let level = |row: usize| if sign > 0.0 { self.levels[row] } else { top - self.levels[row] };
        let score = |place: usize| sign * (f64::from(order[place].0) - f64::from(order[order.len() / 2].0));
        let (mut tree, mut entered) = (vec![[0.0; 3]; top + 1], 0);
        for (place, &(_, row)) in order.iter().enumerate() {
            let floor = score(place) - self.margin;
            while entered < order.len() && score(entered) > floor {
                let (weight, score) = (self.weights[order[entered].1], score(entered));
                let mut node = level(order[entered].1) + 1;
                while node <= top {
                    let [a, b, c] = tree[node];
                    tree[node] = [a + weight, b + weight * score, c + weight * score * score];
                    node += node & node.wrapping_neg();
                }
                entered += 1;
            }
            let (mut sums, mut node) = ([0.0; 3], level(row));
            while node > 0 {
                sums = std::array::from_fn(|power| sums[power] + self.weights[row] * tree[node][power]);
                node &= node - 1;
            }
            let [weight, linear, square] = sums;
            if sign > 0.0 {
                terms.value[row - first] =
                    (square - 2.0 * floor * linear + floor * floor * weight).max(0.0) as f32;
            }
            terms.slopes[row - first] -= (2.0 * sign * (linear - floor * weight)) as f32;
            terms.curvature[row - first] += 2.0 * weight as f32;
        }
    }
}

impl RowLoss for Groups {
    fn width(&self) -> usize {
        1
    }

    fn has_springs(&self) -> bool {
        false
    }

    fn boundary(&self, row: usize) -> usize {
        self.starts[self.starts.partition_point(|&start| start < row)]
    }

    fn kernel(&self, block: &Block, terms: &mut Terms) {
        terms.slopes.fill(0.0);
        terms.curvature.fill(0.0);
        let (first, mut order) = (block.rows.start, Vec::new());
        let starts = &self.starts[self.starts.partition_point(|&start| start < first)..];
        for group in starts.windows(2).take_while(|group| group[0] < block.rows.end) {
            order.clear();
            order.extend((group[0]..group[1]).map(|row| (block.scores[row - first], row)));
            order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            self.sweep(&order, 1.0, first, terms);
            order.reverse();
            self.sweep(&order, -1.0, first, terms);
        }
    }

    /// The first row.
    fn targets(&self, rows: Range<usize>, _: &Device) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::new(rows.start as u32, &Device::Cpu)?])
    }

    /// A sweep is no tensor operation, so this is the kernel's tangent: its sum has the loss's value
    /// and gradient.
    fn formula(&self, scores: &Tensor, targets: &[Tensor]) -> Result<Tensor> {
        let (first, scores) = (targets[0].to_scalar::<u32>()? as usize, scores.squeeze(1)?);
        let (held, mut terms) = (scores.to_dtype(DType::F32)?.to_vec1()?, Terms::default());
        terms.fill(
            self,
            &Block {
                rows: first..first + held.len(),
                scores: &held,
                centres: &[],
                sharpness: 1.0,
                wants: super::Wants::Nothing,
            },
        );
        let tensor = |values| Tensor::from_vec(values, held.len(), scores.device())?.to_dtype(scores.dtype());
        tensor(terms.value)? + (tensor(terms.slopes)? * (&scores - scores.detach())?)?
    }
}
