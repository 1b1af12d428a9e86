//! Finds the columns that a few extreme cells rule, and the ways to treat them. No treatment depends on the targets.

use rayon::prelude::*;

use super::Context;
use crate::basis::{Tail, Tails};
use crate::matrix::split_evenly;
use crate::system::random::{sample, seeded};
use crate::{Column, Dataset, Event, HeavyTails, Matrix, Result, Schema, Storage, Targets};

/// A value is a code if it lies this many times the range of all others away from them.
const CODE_GAP: f64 = 5.0;
/// From this many times, it is worth a warning. So is a cell this many deviations from the median.
const DWARFING_GAP: f64 = 20.0;
const DWARFING_DEVIATIONS: f64 = 1e4;
/// Distances from the median are measured in median absolute deviations, of which a normal column's standard
/// deviation has 1.48. So tails are heavy beyond 5.4 standard deviations, and are clipped at 3.
const HEAVY: f64 = 8.0;
const CLIPPED: f64 = 4.5;
/// The rows from which medians are taken.
const SAMPLE: usize = 4096;
/// The most columns that a warning names.
const NAMED: usize = 5;

/// The numeric columns that have a code or heavy tails.
#[derive(Default)]
pub(super) struct Extremes(Vec<Profile>);

struct Profile {
    feature: usize,
    /// The least and greatest value, and the same without codes.
    range: [f64; 2],
    usual: [f64; 2],
    /// Those of a table's column, without codes. The deviation leaves out the cells at the median, which may be most.
    median: f64,
    deviation: f64,
}

impl Profile {
    fn valid(&self) -> Option<[f64; 2]> {
        let [low, high] = self.usual;
        (self.usual != self.range).then_some([low - CODE_GAP * (high - low), high + CODE_GAP * (high - low)])
    }

    /// How many deviations the usual values reach from the median.
    fn reach(&self) -> f64 {
        if self.deviation > 0.0 {
            (self.usual[1] - self.median).max(self.median - self.usual[0]) / self.deviation
        } else {
            0.0
        }
    }

    /// The value that dwarfs the others, if one does, and what can be said of those.
    fn dwarfing(&self) -> Option<(f64, String)> {
        let ([least, most], [low, high]) = (self.range, self.usual);
        if (low - least).max(most - high) > DWARFING_GAP * (high - low) {
            let value = if low - least > most - high { least } else { most };
            return Some((value, format!("the others lie from {} to {}", low as f32, high as f32)));
        }
        let value = if self.median - low > high - self.median { low } else { high };
        (self.reach() > DWARFING_DEVIATIONS).then(|| (value, format!("its median is {}", self.median as f32)))
    }
}

impl Extremes {
    /// Of a table's numbers and times, or of a dense array's columns. The latter can be warned of, but not treated.
    pub(super) fn find(data: &Dataset, context: &Context) -> Self {
        let is_table = matches!(data.schema, Schema::Table(_));
        let features: Vec<usize> = match (&data.schema, data.features.storage()) {
            (Schema::Array, Some(storage)) if storage != Storage::U8 => {
                (0..data.features.columns()).collect()
            }
            (schema, _) => {
                let numbers = schema.columns().filter(|(column, _)| {
                    matches!(
                        column,
                        Column::Number { .. } | Column::NumberOrEmpty { .. } | Column::Time { .. }
                    )
                });
                numbers.map(|(_, features)| features.start).collect()
            }
        };
        if features.is_empty() {
            return Self::default();
        }
        let samples = if is_table {
            samples(&data.features, &features, context)
        } else {
            vec![Vec::new(); features.len()]
        };
        let profile = |((&feature, Ends(ends)), mut sample): ((&usize, Ends), Vec<f64>)| {
            // Without a name or a type to go by, a column of few values is given the benefit of the doubt.
            if ends.len() < if is_table { 3 } else { Ends::KEPT } {
                return None;
            }
            let usual = without_codes(&ends);
            sample.retain(|cell| (usual[0]..=usual[1]).contains(cell));
            let median = median_of(&mut sample).unwrap_or(usual[0]);
            let mut distances: Vec<f64> =
                sample.iter().map(|cell| (cell - median).abs()).filter(|&far| far > 0.0).collect();
            let deviation = median_of(&mut distances).unwrap_or(0.0);
            let profile =
                Profile { feature, range: [ends[0], ends[ends.len() - 1]], usual, median, deviation };
            (profile.valid().is_some() || profile.reach() > HEAVY).then_some(profile)
        };
        let columns = features.par_iter().zip(ends(&data.features, &features, context)).zip(samples);
        Self(columns.with_min_len(16).filter_map(profile).collect())
    }

    /// The step of a treatment. It is empty if no column needs it.
    pub(super) fn tails(&self, treatment: HeavyTails) -> Tails {
        let tail = |profile: &Profile| {
            let Profile { feature, median, deviation, .. } = *profile;
            let applies = |own: HeavyTails| treatment == own && profile.reach() > HEAVY;
            let tail = Tail {
                feature,
                median,
                valid: profile.valid().filter(|_| treatment != HeavyTails::Keep),
                clip: applies(HeavyTails::Clip)
                    .then_some([median - CLIPPED * deviation, median + CLIPPED * deviation]),
                unit: applies(HeavyTails::Log).then_some(deviation),
            };
            (tail.valid.is_some() || tail.clip.is_some() || tail.unit.is_some()).then_some(tail)
        };
        Tails(self.0.iter().filter_map(tail).collect())
    }

    /// Names the cells that dwarf their columns, and says whether the model's `tails` treat them.
    pub(super) fn warn(&self, schema: &Schema, tails: &Tails, context: &Context) {
        let found: Vec<_> =
            self.0.iter().filter_map(|profile| Some((profile.feature, profile.dwarfing()?))).collect();
        for (feature, (value, others)) in found.iter().take(NAMED) {
            let outcome = match tails.of(*feature) {
                Some(tail) => format!("the model treats it ({})", tail.describe()),
                None => "it flattens the column, so mend it if it is a mistake or stands for a missing value"
                    .to_owned(),
            };
            let name = schema.feature_name(*feature);
            let warning = format!("column {name:?} holds the value {value}, while {others}; {outcome}");
            (context.observer)(Event::Warning(&warning.into()));
        }
        if found.len() > NAMED {
            let warning =
                format!("{} more columns hold a value that dwarfs their others", found.len() - NAMED);
            (context.observer)(Event::Warning(&warning.into()));
        }
        let treated: Vec<String> = tails
            .0
            .iter()
            .take(NAMED)
            .map(|tail| format!("{:?} ({})", schema.feature_name(tail.feature), tail.describe()))
            .collect();
        if !treated.is_empty() {
            let note = format!(
                "the model treats heavy tails or codes in {} column(s){} {}",
                tails.0.len(),
                if tails.0.len() > NAMED { ", such as" } else { ":" },
                treated.join(", ")
            );
            (context.observer)(Event::Note(&note.into()));
        }
    }
}

/// Names the regression targets that one value dwarfs. No step of a model can mend those.
pub(super) fn warn_of_targets(data: &Dataset, context: &Context) -> Result<()> {
    let Targets::Values { names, values } = &data.targets else { return Ok(()) };
    let outputs: Vec<usize> = (0..names.len()).collect();
    let all = ends(&Matrix::from_slice(values, names.len())?, &outputs, context);
    let dwarfed = all.iter().zip(names).filter(|(ends, _)| ends.0.len() == Ends::KEPT).filter_map(
        |(Ends(ends), name)| {
            let (range, usual) = ([ends[0], ends[Ends::KEPT - 1]], without_codes(ends));
            Some((name, Profile { feature: 0, range, usual, median: usual[0], deviation: 0.0 }.dwarfing()?))
        },
    );
    for (name, (value, others)) in dwarfed.take(NAMED) {
        let warning = format!(
            "the target {name:?} holds the value {value}, while {others}; it rules the fit, so drop those rows if it \
             is a mistake or stands for a missing value"
        );
        (context.observer)(Event::Warning(&warning.into()));
    }
    Ok(())
}

/// A column's three least and three greatest distinct values, rising.
#[derive(Clone, Default)]
struct Ends(Vec<f64>);

impl Ends {
    const KEPT: usize = 6;

    #[inline]
    fn add(&mut self, cell: f64) {
        let ends = &mut self.0;
        if matches!(ends[..], [_, _, low, high, _, _] if low <= cell && cell <= high) || ends.contains(&cell)
        {
            return;
        }
        let place = ends.partition_point(|&end| end < cell);
        ends.insert(place, cell);
        if ends.len() > Self::KEPT {
            ends.remove(Self::KEPT / 2);
        }
    }
}

/// Those of the given columns, over all processes.
fn ends(matrix: &Matrix, columns: &[usize], context: &Context) -> Vec<Ends> {
    let tasks = split_evenly(0..matrix.rows(), 16 * columns.len()).into_par_iter().map(|rows| {
        let (mut ends, mut wide, mut cells) =
            (vec![Ends::default(); columns.len()], Vec::new(), vec![0.0; columns.len()]);
        for row in rows {
            matrix.read_cells(row, columns, &mut wide, &mut cells);
            ends.iter_mut().zip(&cells).for_each(|(ends, &cell)| ends.add(cell));
        }
        ends.into_iter().map(|ends| ends.0).collect::<Vec<_>>()
    });
    let mut all = vec![Ends::default(); columns.len()];
    for part in context.cluster.gather(tasks.collect::<Vec<_>>()).into_iter().flatten() {
        all.iter_mut().zip(part).for_each(|(all, ends)| ends.into_iter().for_each(|end| all.add(end)));
    }
    all
}

/// Each column's cells in a sample of the rows of all processes.
fn samples(matrix: &Matrix, columns: &[usize], context: &Context) -> Vec<Vec<f64>> {
    let cluster = context.cluster;
    let shares = cluster.gather(matrix.rows());
    let before: usize = shares[..cluster.rank()].iter().sum();
    let rows = sample(&mut seeded(context.options.seed), shares.iter().sum(), SAMPLE);
    let (mut samples, mut wide, mut cells) =
        (vec![Vec::new(); columns.len()], Vec::new(), vec![0.0; columns.len()]);
    for row in rows.into_iter().filter_map(|row| row.checked_sub(before)).filter(|&row| row < matrix.rows()) {
        matrix.read_cells(row, columns, &mut wide, &mut cells);
        samples.iter_mut().zip(&cells).for_each(|(sample, &cell)| sample.push(cell));
    }
    let join = |mut all: Vec<Vec<f64>>, part: Vec<Vec<f64>>| {
        all.iter_mut().zip(part).for_each(|(all, part)| all.extend(part));
        all
    };
    cluster.gather(samples).into_iter().reduce(join).unwrap_or_default()
}

/// The range of a column with these `ends`, less an end or both that lie far from all its other values.
fn without_codes(ends: &[f64]) -> [f64; 2] {
    let last = ends.len() - 1;
    let leaves_out_codes = |&[low, high]: &[usize; 2]| {
        let gap = CODE_GAP * (ends[high] - ends[low]);
        (low == 0 || ends[low] - ends[0] > gap) && (high == last || ends[last] - ends[high] > gap)
    };
    let both = (ends.len() == Ends::KEPT).then_some([1, last - 1]);
    let places = both.into_iter().chain([[0, last - 1], [1, last]]).find(leaves_out_codes);
    places.unwrap_or([0, last]).map(|place| ends[place])
}

fn median_of(values: &mut [f64]) -> Option<f64> {
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1)
}
