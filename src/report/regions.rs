//! For two features: the model's answer at every point of the plane, behind the rows.

use std::collections::BTreeSet;

use image::RgbImage;

use super::Report;
use super::answers::Answer;
use super::axis::{Axis, extent};
use super::colour::{CATEGORIES, Colour, GREY, WHITE, blend, category, ramp};
use super::html::{self, name, number, panels};
use super::picture::data_uri;
use super::plot::{Plot, legend};
use crate::model::Predictor;
use crate::{Matrix, Model, Result, Task};

/// The most rows that are drawn.
const DOTS: usize = 1500;
/// The points across and down at which the model is asked.
const FINE_GRID: (u32, u32) = (480, 320);
/// The same for a nearest-neighbour model, which pays a search for each point.
const COARSE_GRID: (u32, u32) = (150, 100);
/// The points that are predicted at a time.
const BATCH: usize = 8192;
/// The bands that a numeric answer is drawn in.
const BANDS: f64 = 12.0;

pub(super) fn section(report: &Report) -> Result<Option<String>> {
    let (model, inputs) = (report.model, report.model.inputs());
    if inputs.features != 2 || (inputs.names.len() > CATEGORIES && inputs.task != Task::Regress) {
        return Ok(None);
    }
    let rows = report.sample(DOTS);
    let read = |&row: &usize| {
        let mut point = [0.0; 2];
        report.data.features.read_row(row, &mut point);
        point
    };
    let points: Vec<_> = rows.iter().map(read).collect();
    let [x, y] =
        [0, 1].map(|at| Axis::linear(&inputs.schema.feature_name(at), points.iter().map(|point| point[at])));
    let (width, height) = if matches!(model.predictor, Predictor::Knn(_)) { COARSE_GRID } else { FINE_GRID };
    let ground = answers_on_grid(model, &x, &y, width, height)?;

    let shown = |&row: &usize| match inputs.task {
        // Relevance is not on the scale of scores, and outliers have no truth.
        Task::Rank | Task::Outliers => Some(Answer::predicted(report.predictions, inputs, row)),
        _ => Answer::actual(&report.data.targets, inputs, row),
    };
    let dots: Vec<_> = rows.iter().map(shown).collect();
    let key = Key::new(&inputs.names, ground.iter().chain(dots.iter().flatten()));

    let pale =
        |x: u32, y: u32| blend(key.colour(&ground[(y * width + x) as usize]), WHITE, key.paleness()).into();
    let mut plot = Plot::new(x, y);
    plot.backdrop(&data_uri(&RgbImage::from_fn(width, height, pale))?);
    for (&[x, y], answer) in points.iter().zip(&dots) {
        plot.dots(&[(x, y)], 2.6, answer.as_ref().map_or(GREY, |answer| key.colour(answer)));
    }
    let note = match inputs.task {
        Task::Rank | Task::Outliers => "The model's answer at every point, with the rows on top.".to_owned(),
        Task::Regress => format!(
            "The predicted {} at every point, with the rows' true values on top.",
            name(&inputs.names[0])
        ),
        _ => "The model's answer at every point, with the rows on top in the colour of their true answer."
            .to_owned(),
    };
    let body = panels([plot.svg() + &key.legend()]);
    Ok(Some(html::section("Decision regions", &(note + &report.sampling_note(rows.len())), &body)))
}

/// Row after row from the top left.
fn answers_on_grid(model: &Model, x: &Axis, y: &Axis, width: u32, height: u32) -> Result<Vec<Answer>> {
    let centre = |axis: &Axis, at: u32, of: u32| {
        axis.low + (axis.high - axis.low) * (f64::from(at) + 0.5) / f64::from(of)
    };
    let point = |at: u32| [centre(x, at % width, width), centre(y, height - 1 - at / width, height)];
    let (grid, mut answers): (Vec<_>, _) = ((0..width * height).map(point).collect(), Vec::new());
    for batch in grid.chunks(BATCH) {
        let predictions = model.predict(&Matrix::from_slice(batch.as_flattened(), 2)?)?;
        answers.extend((0..batch.len()).map(|row| Answer::predicted(&predictions, model.inputs(), row)));
    }
    Ok(answers)
}

/// The colours of the answers that occur.
struct Key<'a> {
    words: Vec<&'a String>,
    range: (f64, f64),
}

impl<'a> Key<'a> {
    /// The model's `classes` come first, in order.
    fn new(classes: &[String], answers: impl Iterator<Item = &'a Answer> + Clone) -> Self {
        let word = |answer: &'a Answer| if let Answer::Word(word) = answer { Some(word) } else { None };
        let mut words: Vec<_> =
            answers.clone().filter_map(word).collect::<BTreeSet<_>>().into_iter().collect();
        words.sort_by_key(|word| classes.iter().position(|class| class == *word).unwrap_or(usize::MAX));
        Self { words, range: extent(answers.filter_map(Answer::number)) }
    }

    fn colour(&self, answer: &Answer) -> Colour {
        let (low, high) = self.range;
        match answer {
            Answer::Word(word) => {
                self.words.iter().take(CATEGORIES).position(|known| *known == word).map_or(GREY, category)
            }
            Answer::Number(value) if high > low => {
                ramp((BANDS * (value - low) / (high - low)).round() / BANDS)
            }
            Answer::Number(_) => ramp(0.5),
        }
    }

    /// How much lighter the ground is than the rows.
    fn paleness(&self) -> f64 {
        if self.words.is_empty() { 0.3 } else { 0.76 }
    }

    fn legend(&self) -> String {
        let (low, high) = self.range;
        if self.words.is_empty() {
            return legend(
                [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| (ramp(share), number(low + share * (high - low)))),
            );
        }
        let named = self
            .words
            .iter()
            .take(CATEGORIES)
            .enumerate()
            .map(|(place, &word)| (category(place), word.clone()));
        legend(named.chain((self.words.len() > CATEGORIES).then(|| (GREY, "others".to_owned()))))
    }
}
