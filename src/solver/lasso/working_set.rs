//! The weights that may be other than zero, and how they are chosen.

use rayon::prelude::*;

use super::design::Design;
use super::optimality::Optimality;
use crate::problem::{ElasticNet, Point, Problem};
use crate::simd::vector::transposed;
use crate::simd::vectorize;

/// The fewest weights that may join at once. Otherwise as many may join as are not zero.
const FEWEST_NEW: usize = 400;
/// A weight whose slope is below this share of λ₁ does not join.
const LEAST_SLOPE: f64 = 0.5;

/// One weight, in the penalty's units.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) column: usize,
    pub(super) weight: f64,
    /// That of the mean loss.
    pub(super) slope: f64,
}

/// One output's scores are `Σ weight · (x − centre) / deviation + bias`.
#[derive(Clone, Default)]
pub(super) struct Output {
    /// In the order of their columns.
    pub(super) members: Vec<Member>,
    pub(super) bias: f64,
    pub(super) bias_slope: f64,
}

#[derive(Clone)]
pub(super) struct WorkingSet(pub(super) Vec<Output>);

/// What is left outside a working set that has just been chosen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outside {
    /// Some weights that would move at once.
    Violators,
    Undecided,
    /// Only weights that screening shows to be zero at the optimum.
    Screened,
}

impl WorkingSet {
    /// A point's weights that are not zero.
    pub(super) fn read(problem: &Problem, design: &mut Design, point: &Point) -> Self {
        let columns = &*problem.columns;
        let output = |(weights, &bias): (&[f64], &f64)| {
            let mut output = Output { bias, ..Output::default() };
            for (column, &weight) in weights.iter().enumerate().filter(|pair| *pair.1 != 0.0) {
                output.members.push(Member {
                    column,
                    weight: weight * columns.deviation[column],
                    slope: 0.0,
                });
                output.bias += weight * (design.centre[column] - columns.shift[column]);
            }
            output
        };
        let set = Self(point.weights.par_chunks(columns.count()).zip(&point.bias).map(output).collect());
        design.copy(set.members().map(|member| member.column));
        set
    }

    pub(super) fn write(&self, problem: &Problem, design: &Design, point: &mut Point) {
        let columns = &*problem.columns;
        let rows = point.weights.par_chunks_mut(columns.count()).zip(&mut point.bias);
        rows.zip(&self.0).for_each(|((weights, bias), output)| {
            weights.fill(0.0);
            *bias = output.bias;
            for &Member { column, weight, .. } in &output.members {
                weights[column] = weight / columns.deviation[column];
                *bias -= weights[column] * (design.centre[column] - columns.shift[column]);
            }
        });
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &Member> {
        self.0.iter().flat_map(|output| &output.members)
    }

    /// [rows, outputs].
    pub(super) fn scores(&self, design: &Design, rows: usize) -> Vec<f64> {
        let mut scores = vec![0.0; self.0.len() * rows];
        scores.par_chunks_mut(rows).zip(&self.0).for_each(|(scores, output)| {
            scores.fill(output.bias);
            vectorize(
                #[inline(always)]
                || {
                    for member in output.members.iter().filter(|member| member.weight != 0.0) {
                        design
                            .column(member.column)
                            .add_precisely(design.sizes[member.column] * member.weight, scores);
                    }
                },
            );
        });
        transposed(&scores, rows)
    }

    /// Sets the members' slopes from those of the scores, [rows, outputs].
    pub(super) fn differentiate(&mut self, design: &Design, slopes: &[f64], has_bias: bool) {
        let (slopes, rows) = (transposed(slopes, self.0.len()), slopes.len() / self.0.len());
        self.0.par_iter_mut().zip(slopes.par_chunks(rows)).for_each(|(output, slopes)| {
            output.bias_slope = if has_bias { slopes.iter().sum() } else { 0.0 };
            output.members.par_chunks_mut(256).for_each(|members| {
                vectorize(
                    #[inline(always)]
                    || {
                        for Member { column, slope, .. } in members {
                            *slope = design.sizes[*column] * design.column(*column).precise_dot(slopes);
                        }
                    },
                );
            });
        });
    }

    /// That of the members alone.
    pub(super) fn optimality(&self, penalty: ElasticNet, score_scale: f64) -> Optimality {
        let imbalance = score_scale * self.0.iter().map(|output| output.bias_slope.abs()).sum::<f64>();
        let mut all = Optimality::default();
        all.imbalance = imbalance;
        self.members().for_each(|member| all.add(penalty, member.weight, member.slope));
        all
    }

    /// Keeps the weights that are not zero, and adds those whose `gradient` [outputs, columns] is closest to
    /// moving them (Massias, Gramfort and Salmon, *Celer*, 2018).
    ///
    /// The optimal slope along a column of size one is within `radius` of this one. A weight whose slope cannot
    /// reach λ₁ is zero at the optimum (Ndiaye and others, *Gap safe screening rules*, 2017), and does not join.
    pub(super) fn choose(&mut self, design: &mut Design, gradient: &[f64], l1: f64, radius: f64) -> Outside {
        let (columns, sizes) = (design.sizes.len(), &design.sizes);
        let candidates = |(index, (output, gradient)): (usize, (&mut Output, &[f64]))| {
            output.members.retain(|member| member.weight != 0.0);
            let (mut found, mut is_screened) = (Vec::new(), true);
            for (column, (slope, size)) in gradient.iter().zip(sizes).enumerate() {
                let may_move = slope.abs() + size * radius >= l1;
                is_screened &= !may_move | (slope.abs() >= LEAST_SLOPE * l1);
                if (slope.abs() >= LEAST_SLOPE * l1) & may_move
                    && *size > 0.0
                    && output.members.binary_search_by_key(&column, |member| member.column).is_err()
                {
                    found.push(((l1 - slope.abs()) / size, index, column));
                }
            }
            (found, is_screened)
        };
        let each = self.0.par_iter_mut().zip(gradient.par_chunks(columns)).enumerate().map(candidates);
        let (found, is_screened): (Vec<_>, Vec<_>) = each.unzip();
        let mut outside = if is_screened.contains(&false) { Outside::Undecided } else { Outside::Screened };
        let (mut found, most) = (found.concat(), self.members().count().max(FEWEST_NEW));
        if found.len() > most {
            let (_, first_left, _) = found.select_nth_unstable_by(most, |a, b| a.0.total_cmp(&b.0));
            outside = if first_left.0 < 0.0 { Outside::Violators } else { Outside::Undecided };
            found.truncate(most);
        }
        for (_, output, column) in found {
            self.0[output].members.push(Member { column, weight: 0.0, slope: 0.0 });
        }
        self.0.iter_mut().for_each(|output| output.members.sort_unstable_by_key(|member| member.column));
        design.copy(self.members().map(|member| member.column));
        outside
    }

    /// That of all other weights, given the `gradient` [outputs, columns].
    pub(super) fn optimality_outside(
        &self,
        design: &Design,
        gradient: &[f64],
        penalty: ElasticNet,
    ) -> Optimality {
        let each =
            self.0.par_iter().zip(gradient.par_chunks(design.sizes.len())).map(|(output, gradient)| {
                let mut own = Optimality::default();
                for (column, &slope) in gradient.iter().enumerate().filter(|pair| pair.1.abs() > penalty.l1) {
                    let is_member =
                        output.members.binary_search_by_key(&column, |member| member.column).is_ok();
                    if !is_member && design.sizes[column] > 0.0 {
                        own.add(penalty, 0.0, slope);
                    }
                }
                own
            });
        each.collect::<Vec<_>>().into_iter().fold(Optimality::default(), Optimality::join)
    }
}
