//! Shifted views of a picture, for data augmentation.
//!
//! Shifting a picture shifts its responses to the filters. So a view is the same responses pooled over shifted
//! regions, which end at the picture's edge, and all views share one computation of them.

use std::ops::Range;

use super::Geometry;

pub(crate) const MOST_VIEWS: usize = 9;
/// The patches along a picture's shorter side for each pixel of shift.
const PATCHES_PER_SHIFT: usize = 9;

/// Rows and columns of patches.
pub(super) type Region = [Range<usize>; 2];

#[derive(Clone, Copy, Debug)]
pub(super) struct Views {
    pub(super) count: usize,
    /// In pixels of the shrunk picture.
    pub(super) shift: usize,
}

/// The regions of all views.
pub(super) struct Pooling {
    /// Each is listed once.
    pub(super) regions: Vec<Region>,
    /// [view, region of the grid]: a place in `regions`, and that of the region which a mirror puts there.
    pub(super) places: Vec<[usize; 2]>,
}

impl Views {
    pub(super) const ONE: Self = Self { count: 1, shift: 0 };

    pub(super) fn new(count: usize, geometry: &Geometry) -> Self {
        let [down, across] = geometry.positions();
        Self { count, shift: (down.min(across) / PATCHES_PER_SHIFT).max(1) }
    }

    /// Whether every region of every view holds a patch.
    pub(super) fn is_sound(&self, geometry: &Geometry) -> bool {
        (1..=MOST_VIEWS).contains(&self.count)
            && geometry.regions().iter().flatten().all(|span| self.shift < span.len())
    }

    /// Down and across, in units of `shift`. The set is its own mirror image, and has a mean of zero.
    fn directions(&self) -> Vec<[isize; 2]> {
        const CORNERS: [[isize; 2]; 4] = [[-1, -1], [-1, 1], [1, -1], [1, 1]];
        const SIDES: [[isize; 2]; 4] = [[0, -1], [0, 1], [-1, 0], [1, 0]];
        let centre = (self.count % 2 == 1).then_some([0, 0]);
        let corners = CORNERS.into_iter().filter(|_| self.count >= CORNERS.len());
        centre.into_iter().chain(corners).chain(SIDES).take(self.count).collect()
    }

    pub(super) fn pooling(&self, geometry: &Geometry) -> Pooling {
        let ([down, across], mut regions, mut places) = (geometry.positions(), Vec::new(), Vec::new());
        let shifted = |span: &Range<usize>, direction: isize, length: usize| {
            let moved = |end: usize| end.saturating_add_signed(direction * self.shift as isize).min(length);
            moved(span.start)..moved(span.end)
        };
        let mut place = |region: Region| {
            regions.iter().position(|known| *known == region).unwrap_or_else(|| {
                regions.push(region);
                regions.len() - 1
            })
        };
        for [vertical, horizontal] in self.directions() {
            for [rows, columns] in geometry.regions() {
                let mirrored = across - columns.end..across - columns.start;
                let region =
                    |columns| [shifted(&rows, vertical, down), shifted(&columns, horizontal, across)];
                places.push([columns, mirrored].map(region).map(&mut place));
            }
        }
        Pooling { regions, places }
    }
}
