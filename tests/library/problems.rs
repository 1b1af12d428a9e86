//! Every linear method, and seeded data for each.

use rand::SeedableRng;

use crate::*;

pub type Random = rand_pcg::Pcg64Mcg;

pub fn seeded(seed: u64) -> Random {
    Random::seed_from_u64(seed)
}

pub fn normal(random: &mut Random) -> f64 {
    random.sample(rand_distr::StandardNormal)
}

pub fn dataset(values: Vec<f64>, columns: usize, targets: Targets) -> Dataset {
    Dataset::new(Matrix::from_vec(values, columns).unwrap(), targets).unwrap()
}

pub fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

pub fn rows_of(features: &Matrix) -> Vec<Vec<f64>> {
    let read = |row| {
        let mut values = vec![0.0; features.columns()];
        features.read_row(row, &mut values);
        values
    };
    (0..features.rows()).map(read).collect()
}

pub fn sparse(features: &Matrix) -> Matrix {
    let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in rows_of(features) {
        for (index, value) in (0..).zip(row).filter(|entry| entry.1 != 0.0) {
            indices.push(index);
            values.push(value as f32);
        }
        starts.push(indices.len());
    }
    Matrix::sparse(starts, indices, values, features.columns()).unwrap()
}

pub fn with_features(data: &Dataset, features: Matrix) -> Dataset {
    let other = Dataset::new(features, data.targets().clone()).unwrap();
    data.weights().map_or(other.clone(), |weights| other.with_weights(weights.to_vec()).unwrap())
}

/// The kinds of targets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Classes(Multiclass),
    LabelSets,
    Values,
    Preferences,
    Relevance,
    Pairs,
    Unlabelled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Method(pub Kind, pub Loss);

pub const SOFTMAX: Method = Method(Kind::Classes(Multiclass::Joint), Loss::Softmax);
pub const HINGE: Method = Method(Kind::Classes(Multiclass::Joint), Loss::Hinge);
pub const LOGISTIC: Method = Method(Kind::Classes(Multiclass::OneVsAll), Loss::Logistic);
pub const RIDGE: Method = Method(Kind::Values, Loss::Squared);

pub fn methods() -> Vec<Method> {
    use Loss::*;
    let (margins, per_output) = ([Hinge, SquaredHinge, Logistic], [Hinge, SquaredHinge, Logistic, Squared]);
    let families: [(Kind, &[Loss]); 10] = [
        (Kind::Classes(Multiclass::Joint), &[Softmax, Hinge, HingeMax, SquaredHinge]),
        (Kind::Classes(Multiclass::OneVsAll), &per_output),
        (Kind::Classes(Multiclass::AllPairs), &per_output),
        (Kind::Classes(Multiclass::Ecoc), &per_output),
        (Kind::LabelSets, &per_output),
        (Kind::Values, &[Squared, EpsilonInsensitive]),
        (Kind::Preferences, &margins),
        (Kind::Relevance, &margins),
        (Kind::Pairs, &margins),
        (Kind::Unlabelled, &[Hinge]),
    ];
    families.iter().flat_map(|(kind, losses)| losses.iter().map(|&loss| Method(*kind, loss))).collect()
}

pub fn classifiers() -> impl Iterator<Item = Method> {
    methods().into_iter().filter(|method| matches!(method.0, Kind::Classes(_)))
}

pub fn supervised() -> impl Iterator<Item = Method> {
    methods().into_iter().filter(|method| method.0 != Kind::Unlabelled)
}

impl Method {
    /// With λ chosen by validation.
    pub fn automatic(self) -> TrainOptions {
        let multiclass = if let Kind::Classes(multiclass) = self.0 { Some(multiclass) } else { None };
        TrainOptions { loss: Some(self.1), multiclass, basis: Some(BasisKind::None), ..Default::default() }
    }

    pub fn options(self, l2: f64) -> TrainOptions {
        match self.0 {
            Kind::Unlabelled => TrainOptions { nu: Some(0.2), ..self.automatic() },
            _ => TrainOptions { l2: vec![l2], ..self.automatic() },
        }
    }

    /// Targets that say, in this method's way, which of two sides each row is on.
    pub fn sides(self, sides: &[bool]) -> Targets {
        let numbers = sides.iter().map(|&side| u32::from(side));
        match self.0 {
            Kind::Classes(_) => Targets::classes(numbers),
            Kind::LabelSets => {
                Targets::LabelSets { names: names(2), sets: numbers.map(|n| vec![n]).collect() }
            }
            Kind::Values => Targets::values(numbers),
            Kind::Preferences => {
                Targets::Preferences { names: names(2), rows: numbers.map(Preference::Label).collect() }
            }
            Kind::Relevance => Targets::Relevance {
                relevance: numbers.map(f64::from).collect(),
                groups: (0..sides.len() as u32).map(|row| row / 10).collect(),
            },
            Kind::Pairs => {
                let on = |side: bool| (0..).zip(sides).filter(move |row| *row.1 == side).map(|row| row.0);
                Targets::Pairs(on(true).zip(on(false)).collect())
            }
            Kind::Unlabelled => Targets::Unlabelled,
        }
    }

    /// Noisy linear targets on features that every storage type holds exactly: sixteenths, some zero.
    /// Every class and label has rows for and against it.
    pub fn data(self, (rows, columns, classes): (usize, usize, usize), seed: u64) -> Dataset {
        let random = &mut seeded(seed);
        let values: Vec<f64> = (0..rows * columns)
            .map(|place| {
                f64::from(random.random_range(-8..16).max(0) * (1 + place % columns % 3) as i32) / 16.0
            })
            .collect();
        let truth: Vec<f64> =
            (0..classes * columns).map(|_| 2.0 * normal(random) / (columns as f64).sqrt()).collect();
        let mut noisy = |row: &[f64]| -> Vec<f64> {
            let score = |weights: &[f64]| weights.iter().zip(row).map(|(w, x)| w * (x - 0.6)).sum::<f64>();
            truth.chunks(columns).map(|weights| score(weights) + 0.7 * normal(random)).collect()
        };
        let scores: Vec<Vec<f64>> = values.chunks(columns).map(&mut noisy).collect();
        dataset(values, columns, self.targets(scores, random))
    }

    /// Targets that follow `scores` [rows][classes], except that the first rows give each class two members.
    pub fn targets(self, mut scores: Vec<Vec<f64>>, random: &mut Random) -> Targets {
        let (rows, classes) = (scores.len(), scores[0].len());
        for (row, scores) in scores.iter_mut().enumerate().take(2 * classes) {
            scores.iter_mut().for_each(|score| *score = -score.abs());
            scores[row % classes] = 1.0;
        }
        let top = |row: &Vec<f64>| (0..classes).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap() as u32;
        let ordered =
            |a: usize, b: usize, right: bool| if right { (a as u32, b as u32) } else { (b as u32, a as u32) };
        let names = names(classes);
        match self.0 {
            Kind::Classes(_) => Targets::classes(scores.iter().map(top)),
            Kind::LabelSets => {
                let set = |row: &Vec<f64>| (0..classes as u32).filter(|&c| row[c as usize] > 0.0).collect();
                Targets::LabelSets { names, sets: scores.iter().map(set).collect() }
            }
            Kind::Values => {
                Targets::Values { names, values: scores.concat().iter().map(|s| 40.0 + 5.0 * s).collect() }
            }
            Kind::Preferences => {
                let preference = |(place, row): (usize, &Vec<f64>)| {
                    let pair = |a: usize, b: usize| ordered(a, b, row[a] > row[b]);
                    let pairs = (0..1 + place % 2)
                        .map(|next| pair((place + next) % classes, (place + next + 1) % classes));
                    if place < 2 * classes || place % 3 == 0 {
                        Preference::Label(top(row))
                    } else {
                        Preference::Pairs(pairs.collect())
                    }
                };
                Targets::Preferences { names, rows: scores.iter().enumerate().map(preference).collect() }
            }
            Kind::Relevance => Targets::Relevance {
                relevance: scores.iter().map(|row| row[0].round()).collect(),
                groups: (0..rows).map(|row| (row % rows.div_ceil(12)) as u32).collect(),
            },
            Kind::Pairs => {
                let pairs =
                    (0..2 * rows).map(|pair| (pair / 2, (pair / 2 + random.random_range(1..rows)) % rows));
                Targets::Pairs(pairs.map(|(a, b)| ordered(a, b, scores[a][0] > scores[b][0])).collect())
            }
            Kind::Unlabelled => Targets::Unlabelled,
        }
    }
}
