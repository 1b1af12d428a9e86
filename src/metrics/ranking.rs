//! An order of the rows.

use rayon::prelude::*;
use serde::Serialize;

use super::share::{Share, Weights, pair_credit};

/// The figures of a ranker.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The number of rows.
    pub rows: usize,
    /// Whether the rows have weights, by which the figures are then weighted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub weighted: bool,
    /// The weight of the pairs, listed or implied.
    pub pairs: f64,
    /// The share of pairs put in order; a tie counts half.
    pub pairwise_accuracy: Option<f64>,
    /// Normalised discounted cumulative gain, over the groups whose rows differ in relevance.
    ///
    /// The gain is the relevance, raised where a group has any below 0, and tied rows share their
    /// places. A group counts by the mean weight of its rows. Listed pairs have no NDCG.
    pub ndcg: Option<f64>,
    /// The same over the first ten places.
    pub ndcg_at_10: Option<f64>,
}

impl Ranking {
    pub(super) fn of_pairs(pairs: &[(u32, u32)], scores: &[f64], weights: Weights) -> Self {
        Self::new(scores.len(), listed_pairs(pairs, scores, weights), weights)
    }

    pub(super) fn within_groups(relevance: &[f64], groups: &[u32], scores: &[f64], weights: Weights) -> Self {
        let items = Items::new(relevance, groups, scores, weights);
        Self {
            ndcg: items.sum(|group| ndcg(group, usize::MAX)).value(),
            ndcg_at_10: items.sum(|group| ndcg(group, 10)).value(),
            ..Self::new(scores.len(), items.ordered_pairs(), weights)
        }
    }

    fn new(rows: usize, ordered: Share, weights: Weights) -> Self {
        Self {
            rows,
            weighted: weights.are_given(),
            pairs: ordered.weight,
            pairwise_accuracy: ordered.value(),
            ndcg: None,
            ndcg_at_10: None,
        }
    }
}

pub(super) fn listed_pairs(pairs: &[(u32, u32)], scores: &[f64], weights: Weights) -> Share {
    let rows = pairs.iter().map(|&(winner, loser)| (winner as usize, loser as usize));
    rows.map(|(a, b)| Share::of(pair_credit(scores[a], scores[b]), weights.at(a) * weights.at(b))).sum()
}

#[derive(Clone, Copy)]
struct Item {
    group: u32,
    relevance: f64,
    score: f64,
    weight: f64,
}

/// The rows that have weight, by group and then by falling score.
pub(super) struct Items(Vec<Item>);

impl Items {
    pub(super) fn new(relevance: &[f64], groups: &[u32], scores: &[f64], weights: Weights) -> Self {
        let item = |row: usize| Item {
            group: groups[row],
            relevance: relevance[row],
            score: scores[row],
            weight: weights.at(row),
        };
        let mut items: Vec<Item> = (0..scores.len()).map(item).filter(|item| item.weight > 0.0).collect();
        items.par_sort_by(|a, b| a.group.cmp(&b.group).then(b.score.total_cmp(&a.score)));
        Self(items)
    }

    pub(super) fn ordered_pairs(&self) -> Share {
        self.sum(implied_pairs)
    }

    fn sum(&self, of_group: impl Fn(&[Item]) -> Share + Sync + Send) -> Share {
        let shares: Vec<Share> = self.0.par_chunk_by(|a, b| a.group == b.group).map(of_group).collect();
        shares.into_iter().sum()
    }
}

fn ties(group: &[Item]) -> impl Iterator<Item = &[Item]> {
    group.chunk_by(|a, b| a.score == b.score)
}

fn falling_relevance(group: &[Item]) -> Vec<f64> {
    let mut all: Vec<f64> = group.iter().map(|item| item.relevance).collect();
    all.sort_unstable_by(|a, b| b.total_cmp(a));
    all
}

/// Running totals of weight by level of relevance, from the highest, as a Fenwick tree.
struct Fenwick(Vec<f64>);

impl Fenwick {
    fn new(levels: usize) -> Self {
        Self(vec![0.0; levels + 1])
    }

    fn add(&mut self, level: usize, weight: f64) {
        let mut node = level + 1;
        while node < self.0.len() {
            self.0[node] += weight;
            node += 1 << node.trailing_zeros();
        }
    }

    /// The weight at all levels before this one.
    fn before(&self, level: usize) -> f64 {
        let (mut node, mut sum) = (level, 0.0);
        while node > 0 {
            sum += self.0[node];
            node &= node - 1;
        }
        sum
    }
}

/// Walks down the scores. A row is in order with each more relevant row that has been seen.
fn implied_pairs(group: &[Item]) -> Share {
    let mut levels = falling_relevance(group);
    levels.dedup();
    let level = |item: &Item| levels.partition_point(|&level| level > item.relevance);
    let pairs_with = |seen: &Fenwick, items: &[Item]| -> f64 {
        items.iter().map(|item| item.weight * seen.before(level(item))).sum()
    };
    let (mut seen, mut sum) = (Fenwick::new(levels.len()), 0.0);
    for tied in ties(group) {
        let strict = pairs_with(&seen, tied);
        tied.iter().for_each(|item| seen.add(level(item), item.weight));
        // Pairs within a tie count half.
        sum += (strict + pairs_with(&seen, tied)) / 2.0;
    }
    Share { sum, weight: pairs_with(&seen, group) }
}

fn ndcg(group: &[Item], places: usize) -> Share {
    let ideal = falling_relevance(group);
    let least = ideal[ideal.len() - 1];
    if ideal[0] == least {
        return Share::default();
    }
    let dcg = |relevance: &mut dyn Iterator<Item = f64>| -> f64 {
        let gains = relevance.take(places).map(|relevance| relevance - least.min(0.0));
        gains.enumerate().map(|(place, gain)| gain / (place as f64 + 2.0).log2()).sum()
    };
    let mean = |items: &[Item], of: fn(&Item) -> f64| items.iter().map(of).sum::<f64>() / items.len() as f64;
    let mut found =
        ties(group).flat_map(|tied| std::iter::repeat_n(mean(tied, |item| item.relevance), tied.len()));
    Share::of(dcg(&mut found) / dcg(&mut ideal.into_iter()), mean(group, |item| item.weight))
}
