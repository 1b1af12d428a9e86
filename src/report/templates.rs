//! What a picture model looks for in each class, as a picture.

use image::RgbImage;

use super::axis::extent;
use super::colour::{diverging, greyscale};
use super::html::{self, gallery, name};
use super::picture::{THUMBNAIL, data_uri, paint};
use crate::error::refuse;
use crate::message::{option, setting};
use crate::model::{Predictor, Voters};
use crate::risk::RiskScore;
use crate::{ImageShape, Model, Result, Schema};

/// The most templates in a page.
const IN_PAGE: usize = 50;
/// The share of weights that may be cut to the strongest colour, so that a few do not dim the rest.
const CLIPPED: f64 = 0.005;
/// The standard deviation of the blur, as a share of the picture's shorter side.
const BLUR: f64 = 1.0 / 24.0;
/// The share of a weight's colour that is shown.
const SATURATION: f64 = 0.5;

pub(super) struct Templates<'a> {
    model: &'a Model,
    shape: ImageShape,
    /// What each template stands for.
    pub(super) names: Vec<String>,
}

impl<'a> Templates<'a> {
    pub(super) fn of(model: &'a Model) -> Result<Self> {
        let Schema::Image(shape) = model.inputs.schema else {
            refuse!(
                Model,
                [
                    "only a model trained on pictures has templates; for others, ",
                    option("Report"),
                    " shows the strongest features"
                ]
            )
        };
        if matches!(&model.predictor, Predictor::Linear(linear) if linear.basis.is_some()) {
            refuse!(
                Model,
                [
                    "this model's weights apply to a basis, not to pixels, so it has no templates; train with ",
                    setting("basis", crate::BasisKind::None)
                ]
            );
        }
        Ok(Self { model, shape, names: model.subjects() })
    }

    /// The template of `names[place]`, with at most `longest` pixels a side.
    pub(super) fn picture(&self, place: usize, longest: usize) -> RgbImage {
        let features = self.model.inputs.features;
        let weights = match &self.model.predictor {
            Predictor::Linear(linear) => legible(linear.class_weights(place, self.names.len()), self.shape),
            Predictor::RiskScore(score) => points(score, features),
            Predictor::Knn(voters) => {
                let sums = class_sums(voters, place, features);
                return paint(&sums, self.shape, extent(sums.iter().copied()), greyscale, longest);
            }
        };
        let mut sizes: Vec<f64> = weights.iter().map(|weight| weight.abs()).collect();
        let clipped = (features as f64 * CLIPPED) as usize;
        let (_, &mut usual, _) = sizes.select_nth_unstable_by(clipped, |a, b| b.total_cmp(a));
        let limit = if usual > 0.0 { usual } else { extent(sizes).1 };
        paint(&weights, self.shape, (-limit, limit), diverging, longest)
    }

    fn explanation(&self) -> &'static str {
        match (&self.model.predictor, self.shape.channels) {
            (Predictor::Knn(_), _) => "The mean of each class's stored pictures.",
            (Predictor::RiskScore(_), _) => "The points that each pixel earns by being bright.",
            (_, 3) => {
                "The weights as pictures, slightly blurred and with muted colours. A picture scores higher the more it looks like the template; mid grey is zero."
            }
            _ => {
                "The weights as pictures, slightly blurred. Brightness in the blue areas raises the score, and in the red areas lowers it."
            }
        }
    }
}

/// Pictures vary little in fine detail and in hue, so weights are large and noisy there while they hardly move a
/// score. Damping both brings out the shapes that do.
fn legible(mut weights: Vec<f64>, ImageShape { channels, height, width }: ImageShape) -> Vec<f64> {
    let (area, deviation) = (height * width, BLUR * height.min(width) as f64);
    let reach = (3.0 * deviation) as usize;
    let gaussian: Vec<f64> =
        (0..=reach).map(|distance| (-0.5 * (distance as f64 / deviation).powi(2)).exp()).collect();
    for (stride, length) in [(1, width), (width, height)] {
        let blurred = |at: usize| {
            let place = at / stride % length;
            let near = place.saturating_sub(reach)..length.min(place + reach + 1);
            let term = |other: usize| {
                gaussian[other.abs_diff(place)] * weights[at - place * stride + other * stride]
            };
            near.map(term).sum()
        };
        weights = (0..weights.len()).map(blurred).collect();
    }
    for pixel in 0..area {
        let grey = weights[pixel..].iter().step_by(area).sum::<f64>() / channels as f64;
        weights[pixel..]
            .iter_mut()
            .step_by(area)
            .for_each(|weight| *weight = grey + SATURATION * (*weight - grey));
    }
    weights
}

/// The points that each pixel earns by being bright.
fn points(score: &RiskScore, features: usize) -> Vec<f64> {
    let mut points = vec![0.0; features];
    for condition in score.conditions() {
        points[condition.feature] +=
            f64::from(condition.points) * if condition.at_least { 1.0 } else { -1.0 };
    }
    points
}

fn class_sums(voters: &Voters, class: usize, features: usize) -> Vec<f64> {
    let (mut sums, mut values) = (vec![0.0; features], vec![0.0; features]);
    for row in (0..voters.labels.len()).filter(|&row| voters.labels[row] as usize == class) {
        voters.rows.read_row(row, &mut values);
        let weight = voters.weights.as_ref().map_or(1.0, |weights| f64::from(weights[row]));
        sums.iter_mut().zip(&values).for_each(|(sum, value)| *sum += weight * value);
    }
    sums
}

pub(super) fn section(model: &Model) -> Result<Option<String>> {
    let Ok(templates) = Templates::of(model) else { return Ok(None) };
    let figure =
        |(place, label): (usize, &String)| Ok((data_uri(&templates.picture(place, THUMBNAIL))?, name(label)));
    let figures = templates.names.iter().take(IN_PAGE).enumerate().map(figure).collect::<Result<_>>()?;
    let mut note = templates.explanation().to_owned();
    if templates.names.len() > IN_PAGE {
        note += &format!(" These are the first {IN_PAGE} of {}.", templates.names.len());
    }
    Ok(Some(html::section("Class templates", &note, &gallery(figures))))
}
