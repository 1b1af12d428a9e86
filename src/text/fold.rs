//! The features that texts would have if the vocabulary were learnt from only some of them, as in a fold.
//!
//! The texts need not be read again. Multiplying each value by the ratio of its new and old inverse frequencies
//! gives the new row up to its length. A term that the fold would not have kept gets the ratio 0.

use std::ops::Range;

use super::learn::fewest_texts;
use super::{inverse_frequency, scale_to_unit_length};
use crate::cluster::Cluster;
use crate::{Dataset, Matrix};

/// The features of `data`, with the frequencies of terms counted in its rows `teacher` on all processes. It is `None`
/// if that changes nothing, because there is no free text or the teacher has all the rows.
pub(crate) fn as_learnt_from(data: &Dataset, teacher: &Dataset, cluster: &dyn Cluster) -> Option<Matrix> {
    let features = &data.features;
    if !data.schema.has_free_text() {
        return None;
    }
    let [texts, all] = [teacher, data].map(|rows| cluster.total(rows.rows() as f64));
    if texts == all {
        return None;
    }
    let (mut frequencies, mut wide) = (vec![0.0; features.columns()], Vec::new());
    for row in 0..teacher.rows() {
        teacher.features.visit_nonzero(row, &mut wide, |feature, _| frequencies[feature] += 1.0);
    }
    cluster.sum(&mut frequencies);

    let (mut ratios, mut blocks) = (vec![1.0; features.columns()], Vec::<Range<usize>>::new());
    for (_, vocabulary, own) in data.schema.vocabularies() {
        let fewest = f64::from(fewest_texts(vocabulary.texts()));
        for (feature, old) in own.clone().zip(vocabulary.inverse_frequencies()) {
            let frequency = frequencies[feature];
            ratios[feature] =
                if frequency >= fewest { inverse_frequency(frequency, texts) / old } else { 0.0 };
        }
        blocks.extend(vocabulary.blocks().map(|block| own.start + block.start..own.start + block.end));
    }
    Some(Matrix::from_sparse_fn(features.rows(), features.columns(), Vec::new, |wide, row, rows| {
        features.visit_nonzero(row, wide, |feature, value| {
            rows.push(feature as u32, value as f32 * ratios[feature])
        });
        blocks.iter().for_each(|block| scale_to_unit_length(rows.values_within(block.clone())));
    }))
}
