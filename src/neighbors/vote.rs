//! From neighbours to a class.

use rayon::prelude::*;

use super::Neighbors;
use crate::{Decisions, Predictions};

/// The majority of each query's `k` nearest neighbours, each voting with its weight.
///
/// A tied vote goes to the tied class with the nearest member. Scores and probabilities are shares of
/// the vote; where all `k` have weight 0, they vote equally.
pub(crate) fn vote(
    neighbors: &Neighbors,
    k: usize,
    labels: &[u32],
    weights: Option<&[f32]>,
    classes: usize,
) -> Predictions {
    let mut scores = vec![0.0; neighbors.queries() * classes];
    let decide = |(query, shares): (usize, &mut [f32])| {
        let voters = &neighbors.indices(query)[..k];
        let weights = weights.filter(|weights| voters.iter().any(|&row| weights[row] > 0.0));
        let mut votes = vec![0.0; classes];
        for &row in voters {
            votes[labels[row] as usize] += weights.map_or(1.0, |weights| f64::from(weights[row]));
        }
        let total: f64 = votes.iter().sum();
        shares.iter_mut().zip(&votes).for_each(|(share, votes)| *share = (votes / total) as f32);
        let ahead =
            |best: u32, class: u32| if votes[class as usize] > votes[best as usize] { class } else { best };
        voters.iter().map(|&row| labels[row]).fold(labels[voters[0]], ahead)
    };
    let decided = scores.par_chunks_mut(classes).with_min_len(256).enumerate().map(decide).collect();
    Predictions {
        decisions: Decisions::Classes(decided),
        probabilities: Some(scores.clone()),
        scores,
        outputs: classes,
    }
}
