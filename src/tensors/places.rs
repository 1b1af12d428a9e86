//! Reading and adding at listed places of a vector. Each is the other's backward step.
//!
//! On a card, candle's `index_add` walks the whole list on one thread. Here the list is cut into lanes, each lane
//! adds into a vector of its own on its own thread, and the vectors are summed.

use candle_core::{Result, Tensor};

use super::attach;

/// The most numbers in all the lanes' vectors together.
const ROOM: usize = 1 << 26;
/// The shortest lane that is worth a vector.
const SHORTEST: usize = 32;

/// `values[places]`, for contiguous vectors and places of `u32`.
pub(crate) fn pick(values: &Tensor, places: &Tensor) -> Result<Tensor> {
    let (length, own) = (values.elem_count(), places.clone());
    attach(values.detach().index_select(places, 0)?, &[values], move |upstream| {
        Ok([Some(add_at(upstream, &own, length)?), None, None])
    })
}

/// A vector of this `length` that holds, at each place, the sum of the `terms` listed for it.
pub(crate) fn add_at(terms: &Tensor, places: &Tensor, length: usize) -> Result<Tensor> {
    // A CPU adds on one thread, however many lanes there are.
    let most = if terms.device().is_cpu() { 1 } else { ROOM / length };
    let (lanes, own) = (most.min(terms.elem_count() / SHORTEST).max(1), places.clone());
    attach(add_in_lanes(&terms.detach(), places, length, lanes)?, &[terms], move |upstream| {
        Ok([Some(pick(&upstream.contiguous()?, &own)?), None, None])
    })
}

fn add_in_lanes(terms: &Tensor, places: &Tensor, length: usize, lanes: usize) -> Result<Tensor> {
    let extra = terms.elem_count().next_multiple_of(lanes) - terms.elem_count();
    let in_lanes = |list: &Tensor| list.pad_with_zeros(0, 0, extra)?.contiguous()?.reshape((lanes, ()));
    let vectors = Tensor::zeros((lanes, length), terms.dtype(), terms.device())?;
    vectors.scatter_add_set(&in_lanes(places)?, &in_lanes(terms)?, 1)?;
    vectors.sum(0)
}

#[cfg(test)]
mod tests {
    use candle_core::Device::Cpu;

    use super::*;

    #[test]
    fn any_number_of_lanes_gives_the_plain_sums() -> Result<()> {
        let (terms, places) =
            (Tensor::arange(0f32, 100.0, &Cpu)?, Tensor::from_iter((0..100u32).map(|at| at * at % 7), &Cpu)?);
        let mut right = [0f32; 9];
        (0..100).for_each(|at| right[at * at % 7] += at as f32);
        for lanes in [1, 2, 7, 33, 100] {
            assert_eq!(add_in_lanes(&terms, &places, 9, lanes)?.to_vec1::<f32>()?, right);
        }
        Ok(())
    }
}
