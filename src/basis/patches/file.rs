//! A patch basis in the model file. `docs/patches.md` lists the tensors.

use super::{Geometry, Patches, Views, learn};
use crate::error::refuse;
use crate::matrix::tensor_file::{Reader, Writer};
use crate::simd::correlate::TILE;
use crate::{Result, Schema};

/// Filters have length 1, give or take rounding. A longer one could overflow the integer kernel.
const LONGEST_FILTER: f32 = 1.001;

impl Patches {
    pub(crate) fn write(&self, file: &mut Writer) {
        let Geometry { input, shrink, side, grid } = self.geometry;
        file.put(
            "patches.layout",
            &[4],
            &[shrink, side, grid, self.symmetric.into()].map(|value| value as u32),
        );
        file.put("patches.whitening", &[self.components(), input.channels, side, side], &self.whitening);
        file.put("patches.filters", &[self.pairs(), self.components()], &self.filters);
        file.put("patches.threshold", &[1], &[self.threshold]);
        if self.views.count > 1 {
            file.put("patches.views", &[2], &[self.views.count as u32, self.views.shift as u32]);
        }
    }

    pub(crate) fn read(file: &Reader, schema: &Schema) -> Result<Self> {
        let Schema::Image(input) = *schema else {
            refuse!(Model, "the model has a patch basis but does not take pictures; the file is damaged");
        };
        let layout = file.get::<u32>("patches.layout", &[4])?;
        let [shrink, side, grid, symmetric] = std::array::from_fn(|index| layout[index] as usize);
        let (geometry, components) =
            (Geometry { input, shrink, side, grid }, file.length("patches.whitening")?);
        if !geometry.is_sound()
            || input.channels == 0
            || symmetric > 1
            || !components.is_multiple_of(2 * TILE)
        {
            refuse!(Model, "the patch basis does not fit the model's pictures; the file is damaged");
        }
        let filters = file.get("patches.filters", &[file.length("patches.filters")?, components])?;
        if filters.chunks_exact(components).any(|filter| learn::norm(filter) > LONGEST_FILTER) {
            refuse!(Model, "a patch filter is longer than 1; the file is damaged");
        }
        let mut views = Views::ONE;
        if file.has("patches.views") {
            let stored = file.get::<u32>("patches.views", &[2])?;
            views = Views { count: stored[0] as usize, shift: stored[1] as usize };
        }
        if !views.is_sound(&geometry) {
            refuse!(Model, "the shifted views do not fit the model's pictures; the file is damaged");
        }
        Ok(Self {
            geometry,
            views,
            whitening: file.get("patches.whitening", &[components, input.channels, side, side])?,
            filters,
            threshold: file.get("patches.threshold", &[1])?[0],
            symmetric: symmetric == 1,
        })
    }
}
