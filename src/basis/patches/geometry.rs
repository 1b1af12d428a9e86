//! Where a picture's patches lie, and the regions that they are pooled over.

use std::ops::Range;

use crate::{ImageShape, Matrix};

/// The shortest side that leaves room for patches and regions.
pub(super) const SHORTEST_SIDE: usize = 4;
/// Pictures are shrunk until their shorter side is at most this, so that a patch shows shapes, not grain.
const LONGEST_SIDE: usize = 64;
/// The side of a patch, in all but tiny pictures.
const PATCH_SIDE: usize = 5;
/// Regions down and across.
const GRID: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry {
    pub(super) input: ImageShape,
    /// Squares of this many pixels a side are averaged first.
    pub(super) shrink: usize,
    /// The side of a patch.
    pub(super) side: usize,
    /// Regions down and across.
    pub(super) grid: usize,
}

impl Geometry {
    pub(super) fn new(input: ImageShape) -> Self {
        let shorter = input.height.min(input.width);
        Self {
            input,
            shrink: shorter.div_ceil(LONGEST_SIDE),
            side: (shorter / 2).min(PATCH_SIDE),
            grid: GRID,
        }
    }

    /// Whether every region holds a patch.
    pub(super) fn is_sound(&self) -> bool {
        let shorter = self.input.height.min(self.input.width).checked_div(self.shrink).unwrap_or(0);
        self.side > 0 && self.grid > 1 && self.side.saturating_add(self.grid) <= shorter + 1
    }

    /// The shape after shrinking.
    pub(super) fn shape(&self) -> ImageShape {
        let ImageShape { channels, height, width } = self.input;
        ImageShape { channels, height: height / self.shrink, width: width / self.shrink }
    }

    /// The rows and columns of pixels before the first whole square.
    pub(super) fn margins(&self) -> [usize; 2] {
        [self.input.height, self.input.width].map(|length| length % self.shrink / 2)
    }

    /// Patches down and across.
    pub(super) fn positions(&self) -> [usize; 2] {
        [self.shape().height, self.shape().width].map(|length| length + 1 - self.side)
    }

    /// The numbers in a patch.
    pub(super) fn patch_length(&self) -> usize {
        self.input.channels * self.side * self.side
    }

    /// How far each number of a patch lies from its first, in the shrunk picture.
    pub(super) fn offsets(&self) -> Vec<usize> {
        let (ImageShape { height, width, .. }, side) = (self.shape(), self.side);
        let offset = |j: usize| {
            let (channel, y, x) = (j / (side * side), j / side % side, j % side);
            (channel * height + y) * width + x
        };
        (0..self.patch_length()).map(offset).collect()
    }

    /// The rows and the columns of patches in each region. They overlap, and are their own mirror image.
    pub(super) fn regions(&self) -> Vec<[Range<usize>; 2]> {
        let (grid, [down, across]) = (self.grid, self.positions());
        let span = |count: usize, index: usize| {
            // A fifth wider than regions that merely touch.
            let window = (6 * count).div_ceil(5 * grid);
            let start = |index: usize| index * (count - window) / (grid - 1);
            start(index)..count - start(grid - 1 - index)
        };
        (0..grid * grid).map(|region| [span(down, region / grid), span(across, region % grid)]).collect()
    }

    /// Leaves in `pixels` one row of `pictures`, shrunk.
    pub(super) fn read(&self, pictures: &Matrix, row: usize, pixels: &mut Vec<f64>) {
        pixels.resize(pictures.columns(), 0.0);
        pictures.read_row(row, pixels);
        let (shrink, input, shape, [top, left]) = (self.shrink, self.input, self.shape(), self.margins());
        if shrink == 1 {
            return;
        }
        // Each mean is written before the square that it came from.
        for at in 0..shape.features() {
            let (line, x) = (at / shape.width, at % shape.width);
            let y = line / shape.height * input.height + top + line % shape.height * shrink;
            let lines =
                (y..y + shrink).flat_map(|y| &pixels[y * input.width + left + x * shrink..][..shrink]);
            pixels[at] = lines.sum::<f64>() / (shrink * shrink) as f64;
        }
        pixels.truncate(shape.features());
    }
}
