//! Bringing all the pictures of a split to one shape.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::decode::{self, CHANGES};
use crate::error::refuse;
use crate::io::pixels::{describe_shape, picture_rows};
use crate::io::request::Request;
use crate::{Dataset, Error, Event, ImageShape, Matrix, Result, Schema, Targets};

/// How many pictures' headers decide the stored shape.
pub(super) const SAMPLE: usize = 256;
/// About how often progress is reported.
const REPORTS: usize = 200;

#[derive(Default)]
struct Tally {
    done: usize,
    /// How many pictures needed each of [`CHANGES`].
    changed: [usize; CHANGES.len()],
}

/// Decodes pictures to one shape, from any thread, and tells the user what that took.
pub(super) struct Painter<'a> {
    request: &'a Request<'a>,
    pub shape: ImageShape,
    total: usize,
    tally: Mutex<Tally>,
}

impl<'a> Painter<'a> {
    /// Takes the model's shape if it has one, and otherwise one that suits the sample.
    pub fn new(
        request: &'a Request<'a>,
        path: &Path,
        total: usize,
        sample: impl FnOnce() -> Result<Vec<ImageShape>>,
    ) -> Result<Self> {
        let shape = match request.inputs().map(|inputs| (&inputs.schema, inputs.features)) {
            Some((&Schema::Image(shape), _)) => shape,
            Some((_, features)) => {
                sample()?.into_iter().find(|shape| shape.features() == features).ok_or_else(|| {
                    Error::Data(format!(
                    "{}: the model takes {features} features and was not trained on pictures; pass data of \
                     the kind it was trained on",
                    path.display()
                ).into())
                })?
            }
            None => decode::common_shape(sample()?),
        };
        let sides = 1..=usize::from(u16::MAX);
        if !(matches!(shape.channels, 1 | 3) && sides.contains(&shape.height) && sides.contains(&shape.width))
        {
            refuse!(
                Model,
                "no picture can be brought to {shape:?}; it needs 1 or 3 channels and sides of 1 to 65,535"
            );
        }
        Ok(Self { request, shape, total, tally: Mutex::default() })
    }

    /// Decodes the bytes of one picture file into `row`.
    pub fn paint(&self, bytes: &[u8], row: &mut [u8]) -> Result<()> {
        let changes = decode::decode(bytes, self.shape, row)?;
        let Tally { done, changed: counts } = &mut *self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        counts.iter_mut().zip(changes).for_each(|(count, changed)| *count += usize::from(changed));
        *done += 1;
        if done.is_multiple_of(self.total.div_ceil(REPORTS)) || *done == self.total {
            let (done, total) = (*done as u64, self.total as u64);
            (self.request.observer)(Event::Step { job: "decoding pictures", done, total });
        }
        Ok(())
    }

    /// The data set of the painted `pixels`, with a note on the pictures that were changed.
    pub fn finish(self, pixels: Vec<u8>, targets: Targets) -> Result<Dataset> {
        let tally = self.tally.into_inner().unwrap_or_else(PoisonError::into_inner);
        let made = tally.changed.iter().zip(CHANGES).filter(|(count, _)| **count > 0);
        let changes: Vec<String> = made.map(|(count, change)| format!("{count} {change}")).collect();
        if !changes.is_empty() {
            let (total, shape) = (self.total, describe_shape(self.shape));
            self.request.note(format!("read {total} as {shape}: {}", changes.join(", ")));
        }
        Ok(picture_rows(Matrix::from_vec(pixels, self.shape.features())?, self.shape, targets))
    }
}
