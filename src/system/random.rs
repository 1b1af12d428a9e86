//! Seeded randomness.

use rand::SeedableRng;

/// A generator whose stream is the same on every platform.
pub(crate) type Random = rand_pcg::Pcg64Mcg;

pub(crate) fn seeded(seed: u64) -> Random {
    Random::seed_from_u64(seed)
}

/// At most `count` distinct numbers below `below`, in rising order.
pub(crate) fn sample(random: &mut Random, below: usize, count: usize) -> Vec<usize> {
    let mut chosen = rand::seq::index::sample(random, below, count.min(below)).into_vec();
    chosen.sort_unstable();
    chosen
}
