//! Seeded problems. Each depends only on its number.

use std::fmt;
use std::ops::Range;

use rand::seq::IndexedRandom;

use crate::reference::dot;
use crate::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Normal,
    Correlated,
    OneHot,
    /// Columns in units from 1e-3 to 1e3.
    Units,
    /// Log-normal row weights.
    Weights,
    /// Unix times among the columns, and sometimes as regression targets.
    Offsets,
    /// Student's t with 1.5 degrees of freedom.
    HeavyTails,
    /// Repeated rows and repeated columns.
    Copies,
    Separable,
    /// One cell of 99999999 or 999999999.
    SentinelCell,
    SentinelRow,
    /// A few rows weighted 1e5 to 1e9.
    ExtremeRowWeights,
    ExtremeClassWeights,
    /// Columns in units from 1e-35 to 1e30.
    ExtremeUnits,
    /// λ from 1e-10 to 1e-7, on separable or wide rows.
    TinyPenalty,
}

use Family::*;

pub const ORDINARY: [Family; 9] =
    [Normal, Correlated, OneHot, Units, Weights, Offsets, HeavyTails, Copies, Separable];
pub const EXTREME: [Family; 6] =
    [SentinelCell, SentinelRow, ExtremeRowWeights, ExtremeClassWeights, ExtremeUnits, TinyPenalty];

const UNIX_TIME: f64 = 1.7e9;
const SENTINELS: [f64; 2] = [99_999_999.0, 999_999_999.0];

pub struct Problem {
    pub number: usize,
    pub family: Family,
    pub method: Method,
    pub data: Dataset,
    pub options: TrainOptions,
}

type Table = Vec<Vec<f64>>;

pub fn normal_table(rows: usize, columns: usize, random: &mut Random) -> Table {
    (0..rows).map(|_| (0..columns).map(|_| normal(random)).collect()).collect()
}

/// A random linear rule for each class, with scores of spread 2 on standard normal rows, plus noise.
pub fn noisy_scores(rows: &Table, classes: usize, random: &mut Random) -> Table {
    let rules = normal_table(classes, rows[0].len(), random);
    let factor = 2.0 / (rows[0].len() as f64).sqrt();
    let scores = |row: &Vec<f64>| rules.iter().map(|w| factor * dot(w, row) + normal(random)).collect();
    rows.iter().map(scores).collect()
}

fn power_of_ten(exponents: Range<f64>, random: &mut Random) -> f64 {
    10f64.powf(random.random_range(exponents))
}

impl Problem {
    /// The numbers of families and of methods are coprime, so consecutive problems cover every pair.
    pub fn new(number: usize) -> Self {
        let (families, methods) = ([&ORDINARY[..], &EXTREME].concat(), methods());
        let (family, method) = (families[number % families.len()], methods[number % methods.len()]);
        let random = &mut seeded(number as u64);

        let is_wide = random.random_bool(if family == TinyPenalty { 0.5 } else { 0.2 });
        let classes = random.random_range(2..=4);
        let (rows, columns) = if is_wide {
            let rows = random.random_range(16..=32);
            (rows, rows + random.random_range(1..=24))
        } else if random.random_bool(0.1) {
            (random.random_range(200..=400), random.random_range(10..=24))
        } else {
            (random.random_range(30..=150), random.random_range(2..=10))
        };
        let (mut features, scores) = if family == Separable || (family == TinyPenalty && !is_wide) {
            separable(rows, columns, classes, random)
        } else {
            let features = draw(family, rows, columns, random);
            let scores = noisy_scores(&features, classes, random);
            (features, scores)
        };
        // The one-class SVM separates the rows from the origin, and has `F* = 0` if they surround it.
        if method.0 == Kind::Unlabelled {
            features.iter_mut().flatten().for_each(|x| *x = x.abs());
        }
        distort(family, &mut features, random);
        let weights = row_weights(family, &scores, random);
        // Without a bias, two columns of times need weights that cancel more exactly than `f32` allows.
        let has_two_times = family == Offsets && features[0][1] > UNIX_TIME / 2.0;
        let bias = method.0 == Kind::Unlabelled || random.random_bool(0.75) || has_two_times;
        let mut targets = method.targets(scores, random);
        if let Targets::Values { values, .. } = &mut targets
            && family == Offsets
            && bias
        {
            values.iter_mut().for_each(|value| *value += UNIX_TIME);
        }
        let mut data = Dataset::new(store(&features, random), targets).unwrap();
        if let Some(weights) = weights {
            data = data.with_weights(weights).unwrap();
        }

        let l2 = power_of_ten(if family == TinyPenalty { -10.0..-7.0 } else { -8.0..2.0 }, random);
        let options = TrainOptions {
            bias,
            scale: [Scale::Standard, Scale::None].choose(random).copied(),
            backend: *[None, Some(Backend::Simd), Some(Backend::Tensor)].choose(random).unwrap(),
            ..method.options(l2)
        };
        Self { number, family, method, data, options }
    }
}

/// The rows that the targets depend on.
fn draw(family: Family, rows: usize, columns: usize, random: &mut Random) -> Table {
    let mut table = normal_table(rows, columns, random);
    match family {
        // Each column is the one before it, plus a little noise.
        Correlated => {
            let noise = power_of_ten(-2.0..-0.5, random);
            for row in &mut table {
                (1..columns).for_each(|j| row[j] = row[j - 1] + noise * row[j]);
            }
        }
        // Levels are of unequal frequency, and each variable's columns sum to the bias's.
        OneHot => {
            let levels = random.random_range(2..=6);
            for variable in table.iter_mut().flat_map(|row| row.chunks_mut(levels)) {
                variable.fill(0.0);
                variable[(random.random::<f64>().powi(2) * variable.len() as f64) as usize] = 1.0;
            }
        }
        HeavyTails => {
            let student = rand_distr::StudentT::new(1.5).unwrap();
            table.iter_mut().flatten().for_each(|x| *x = random.sample(student));
        }
        Copies => {
            for copy in columns - columns.div_ceil(3)..columns {
                let original = random.random_range(0..copy);
                table.iter_mut().for_each(|row| row[copy] = row[original]);
            }
            (rows / 2..rows).for_each(|copy| table[copy] = table[random.random_range(0..rows / 2)].clone());
        }
        _ => {}
    }
    table
}

/// Rows and their scores. The scores are among the columns, and are at least 1 from zero.
fn separable(rows: usize, columns: usize, classes: usize, random: &mut Random) -> (Table, Table) {
    let mut features = normal_table(rows, columns.max(classes), random);
    for (place, row) in features.iter_mut().enumerate() {
        for (class, x) in row[..classes].iter_mut().enumerate() {
            *x = (1.0 + x.abs()) * if class == place % classes { 1.0 } else { -1.0 };
        }
    }
    let scores = features.iter().map(|row| row[..classes].to_vec()).collect();
    (features, scores)
}

/// Changes to the features that the targets do not follow.
fn distort(family: Family, table: &mut Table, random: &mut Random) {
    let (row, columns) = (random.random_range(0..table.len()), table[0].len());
    match family {
        Units | ExtremeUnits => {
            for j in 0..columns {
                // Features may not exceed 1e30, and a normal deviate stays below 10.
                let unit = power_of_ten(if family == Units { -3.0..3.0 } else { -35.0..29.0 }, random);
                table.iter_mut().for_each(|row| row[j] *= unit);
            }
        }
        // Spreads from minutes to a year.
        Offsets => {
            for j in 0..random.random_range(1..=2) {
                let spread = power_of_ten(2.5..7.5, random);
                table.iter_mut().for_each(|row| row[j] = (UNIX_TIME + spread * row[j]).round());
            }
        }
        SentinelCell => table[row][random.random_range(0..columns)] = *SENTINELS.choose(random).unwrap(),
        SentinelRow => table[row].fill(*SENTINELS.choose(random).unwrap()),
        _ => {}
    }
}

fn row_weights(family: Family, scores: &Table, random: &mut Random) -> Option<Vec<f32>> {
    let heavy = power_of_ten(5.0..9.0, random) as f32;
    let heavy_if = |is_heavy: bool| if is_heavy { heavy } else { 1.0 };
    let rows = scores.iter();
    match family {
        Weights => Some(rows.map(|_| (1.5 * normal(random)).exp() as f32).collect()),
        ExtremeRowWeights => {
            let surely = random.random_range(0..scores.len());
            Some((0..scores.len()).map(|row| heavy_if(row == surely || random.random_bool(0.03))).collect())
        }
        ExtremeClassWeights => {
            // The first rows' labels are set in turn, whatever their scores.
            let classes = scores[0].len();
            let is_first_class = |(place, row): (usize, &Vec<f64>)| {
                if place < 2 * classes { place % classes == 0 } else { row.iter().all(|&s| s <= row[0]) }
            };
            Some(rows.enumerate().map(is_first_class).map(heavy_if).collect())
        }
        _ => None,
    }
}

fn store(table: &Table, random: &mut Random) -> Matrix {
    let dense = Matrix::from_vec(table.concat(), table[0].len()).unwrap();
    match random.random_range(0..3) {
        0 => dense,
        1 => Matrix::from_vec(table.iter().flatten().map(|&x| x as f32).collect(), dense.columns()).unwrap(),
        _ => sparse(&dense),
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { number, family, method: Method(kind, loss), data, options } = self;
        let features = data.features();
        write!(f, "{number} {family:?} {kind:?} {loss:?}, {} x {} ", data.rows(), features.columns())?;
        match features.storage() {
            Some(storage) => write!(f, "{storage:?}")?,
            None => write!(f, "sparse")?,
        }
        write!(
            f,
            ", {} classes, l2 {:.1e}",
            data.targets().names().len(),
            options.l2.first().unwrap_or(&1.0)
        )?;
        write!(
            f,
            ", scale {:?}, bias {}, backend {:?}",
            options.scale.unwrap(),
            options.bias,
            options.backend
        )
    }
}
