//! Which training rows each process of a job keeps.

use std::collections::HashMap;
use std::ops::Range;

use crate::error::refuse;
use crate::matrix::Buffer;
use crate::{Dataset, Matrix, Result, Targets};

/// One process's place in a job that splits the training rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// This process's number, from 0.
    pub rank: usize,
    /// The number of processes.
    pub size: usize,
}

impl Share {
    pub(super) const WHOLE: Self = Self { rank: 0, size: 1 };

    /// This process's run of `count` rows or files.
    pub(super) fn range(self, count: usize) -> Result<Range<usize>> {
        if count == 0 {
            refuse!(Data, "there are no rows");
        }
        if count < self.size {
            refuse!(Data, "{count} rows are too few for {} processes; run fewer", self.size);
        }
        Ok(count * self.rank / self.size..count * (self.rank + 1) / self.size)
    }

    /// This process's rows among `count`, rising. Groups stay whole.
    pub(super) fn rows(self, count: usize, targets: &Targets, groups: Option<&[u32]>) -> Result<Vec<usize>> {
        let (groups, kind) = match (targets, groups) {
            (Targets::Relevance { groups, .. }, _) if self.size > 1 => (&groups[..], "ranking group"),
            (_, Some(groups)) if self.size > 1 => (groups, "group"),
            _ => return Ok(self.range(count)?.collect()),
        };
        let mut sizes = HashMap::<u32, usize>::new();
        groups.iter().for_each(|&group| *sizes.entry(group).or_default() += 1);
        if sizes.len() < self.size {
            let (groups, size) = (sizes.len(), self.size);
            refuse!(Data, "{groups} {kind}(s) cannot be split among {size} processes; run fewer");
        }
        // The largest group left goes to the process with the fewest rows.
        let mut sizes: Vec<_> = sizes.into_iter().collect();
        sizes.sort_unstable_by_key(|&(group, size)| (std::cmp::Reverse(size), group));
        let (mut loads, mut owners) = (vec![0; self.size], HashMap::new());
        for (group, size) in sizes {
            let rank = (0..self.size).min_by_key(|&rank| loads[rank]).unwrap_or(0);
            loads[rank] += size;
            owners.insert(group, rank);
        }
        Ok((0..count).filter(|&row| owners[&groups[row]] == self.rank).collect())
    }

    /// A copy of this process's rows, so that the memory of the others is freed.
    pub(super) fn keep(self, all: Dataset) -> Result<Dataset> {
        if self.size == 1 {
            return Ok(all);
        }
        let own = all.select(&self.rows(all.rows(), &all.targets, all.groups())?);
        let (rows, columns) = (own.rows(), own.features.columns());
        let features = match own.features.storage() {
            None => Matrix::stack(std::slice::from_ref(&own.features))?,
            Some(storage) => {
                let bytes = (0..rows).map(|row| own.features.dense_row(row)).collect::<Vec<_>>().concat();
                let stride = columns * storage.bytes();
                Matrix::from_buffer(Buffer::from_vec(bytes), storage, (rows, columns), 0, stride)?
                    .with_unit(own.features.unit())
            }
        };
        Ok(Dataset { features, ..own })
    }
}

/// The `wanted` rows that lie in a part of `count` rows beginning at `first`, numbered within the part.
pub(super) fn within(wanted: &Range<usize>, first: usize, count: usize) -> Range<usize> {
    wanted.start.saturating_sub(first).min(count)..wanted.end.saturating_sub(first).min(count)
}
