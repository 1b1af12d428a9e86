//! A training problem as programs for the barrier method, and their points as model files.
//!
//! Outputs with a loss of their own are separate programs. A joint loss is one program over orthonormal
//! contrasts of the classes: adding one vector to every class changes no loss, so the optimum sums to zero.

use super::newton::Program;
use super::terms::{Piece, Shape, Term};
use crate::compensated::Compensated;
use crate::reference::{code, intercepts, penalty_factors, ranked_pairs, row_weights};
use crate::*;

pub struct Formulation {
    pub programs: Vec<Program>,
    /// Supplies the metadata: the loss, the code, `ε` and `ν`.
    file: Saved,
    /// Subtracted from every row. Medians, since a sentinel would move a mean away from all other rows.
    centre: Vec<f64>,
    /// Subtracted from each output's regression targets.
    target_centre: Vec<f64>,
    bias: bool,
    /// For a joint loss, [classes][classes − 1].
    contrasts: Option<Vec<Vec<f64>>>,
}

fn column_medians(values: &[f64], columns: usize) -> Vec<f64> {
    let median = |j: usize| {
        let mut column: Vec<f64> = values[j..].iter().step_by(columns).copied().collect();
        column.sort_by(f64::total_cmp);
        column[column.len() / 2]
    };
    (0..columns).map(median).collect()
}

/// Helmert's contrasts: orthonormal columns that each sum to zero.
fn helmert(classes: usize) -> Vec<Vec<f64>> {
    let entry = |class: usize, j: usize| {
        let size = j as f64;
        (f64::from(class < j) - size * f64::from(class == j)) / (size * (size + 1.0)).sqrt()
    };
    (0..classes).map(|class| (1..classes).map(|j| entry(class, j)).collect()).collect()
}

fn scaled(factor: f64, x: &[f64]) -> Vec<f64> {
    x.iter().map(|x| factor * x).collect()
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The loss of the leads `z_j = leads[j] · θ`. Only softmax and the max rule take more than one.
fn lead_term(loss: Loss, weight: f64, leads: &[Vec<f64>]) -> Term {
    let (shape, constant) = match loss {
        Loss::Softmax | Loss::Logistic => (Shape::LogSumExp, 0.0),
        Loss::Hinge | Loss::HingeMax => (Shape::Max, 1.0),
        Loss::SquaredHinge => (Shape::PositiveSquare, 1.0),
        Loss::Squared => (Shape::Square, 1.0),
        _ => unreachable!(),
    };
    let pieces = leads.iter().map(|lead| Piece { coefficients: scaled(-1.0, lead), constant }).collect();
    Term { weight, shape, pieces }
}

impl Formulation {
    pub fn new(file: &Saved, data: &Dataset, options: &TrainOptions) -> Self {
        assert_eq!(file.json["basis"], "none");
        let (classes, columns) = (data.targets().names().len(), data.features().columns());
        let (rows, ranks) = (rows_of(data.features()), data.targets().task() == Task::Rank);
        let bias = options.bias && !ranks;
        let is_joint =
            matches!(data.targets().task(), Task::Classify | Task::Prefer) && code(file, classes).is_none();
        let mut this = Self {
            programs: Vec::new(),
            file: file.clone(),
            centre: if bias { column_medians(&rows.concat(), columns) } else { vec![0.0; columns] },
            target_centre: match data.targets() {
                Targets::Values { values, .. } if bias => column_medians(values, classes),
                _ => vec![0.0; file.get("bias").len()],
            },
            bias,
            contrasts: is_joint.then(|| helmert(classes)),
        };
        let mut penalty = scaled(file.json["l2"].as_f64().unwrap(), &penalty_factors(data, options));
        penalty.extend(bias.then_some(0.0));
        let penalty = penalty.repeat(if is_joint { classes - 1 } else { 1 });
        let rows: Vec<Vec<f64>> = rows.iter().map(|row| this.design_row(row)).collect();
        let weights = row_weights(data, options.balanced);
        let terms = this.terms(data.targets(), &rows, &scaled(weights.iter().sum::<f64>().recip(), &weights));
        this.programs = terms.into_iter().map(|terms| Program { terms, penalty: penalty.clone() }).collect();
        this
    }

    /// Centred, with a 1 for the bias.
    fn design_row(&self, row: &[f64]) -> Vec<f64> {
        difference(row, &self.centre).into_iter().chain(self.bias.then_some(1.0)).collect()
    }

    /// Each program's terms. `weights` sum to 1.
    fn terms(&self, targets: &Targets, rows: &[Vec<f64>], weights: &[f64]) -> Vec<Vec<Term>> {
        let loss: Loss = serde_json::from_value(self.file.json["loss"].clone()).unwrap();
        let (classes, number) = (targets.names().len(), |key: &str| self.file.json[key].as_f64().unwrap());
        let per_output = |term: &dyn Fn(usize, usize) -> Option<Term>| {
            let terms = |output| (0..rows.len()).filter_map(|row| term(row, output)).collect();
            (0..self.target_centre.len()).map(terms).collect()
        };
        let signed = |row: usize, sign: f64| {
            (sign != 0.0).then(|| lead_term(loss, weights[row], &[scaled(sign, &rows[row])]))
        };
        let joint = |preferences: &[Preference]| {
            let contrasts = self.contrasts.as_ref().unwrap();
            let mut terms = Vec::new();
            for (row, preference) in preferences.iter().enumerate() {
                let lead = |(a, b): (u32, u32)| {
                    let apart = difference(&contrasts[a as usize], &contrasts[b as usize]);
                    apart.iter().flat_map(|&factor| scaled(factor, &rows[row])).collect()
                };
                let leads: Vec<Vec<f64>> = preference.pairs(classes).into_iter().map(lead).collect();
                let together = if matches!(loss, Loss::Softmax | Loss::HingeMax) { leads.len() } else { 1 };
                terms.extend(leads.chunks(together).map(|leads| lead_term(loss, weights[row], leads)));
            }
            vec![terms]
        };
        match (targets, code(&self.file, classes)) {
            (Targets::Classes { labels, .. }, Some(code)) => {
                per_output(&|row, output| signed(row, code[labels[row] as usize][output]))
            }
            (Targets::Classes { labels, .. }, None) => {
                joint(&labels.iter().copied().map(Preference::Label).collect::<Vec<_>>())
            }
            (Targets::Preferences { rows, .. }, _) => joint(rows),
            (Targets::LabelSets { sets, .. }, _) => per_output(&|row, output| {
                signed(row, if sets[row].contains(&(output as u32)) { 1.0 } else { -1.0 })
            }),
            (Targets::Values { values, .. }, _) => per_output(&|row, output| {
                let target = values[row * classes + output] - self.target_centre[output];
                let residual = |sign: f64, tube: f64| Piece {
                    coefficients: scaled(sign, &rows[row]),
                    constant: -sign * target - tube,
                };
                let (shape, pieces) = match loss {
                    Loss::Squared => (Shape::Square, vec![residual(1.0, 0.0)]),
                    _ => (Shape::Max, [1.0, -1.0].map(|sign| residual(sign, number("epsilon"))).into()),
                };
                Some(Term { weight: weights[row], shape, pieces })
            }),
            (Targets::Pairs(_) | Targets::Relevance { .. }, _) => {
                let pairs = ranked_pairs(targets);
                let total: f64 = pairs.iter().map(|&(a, b)| weights[a] * weights[b]).sum();
                let term = |&(a, b): &(usize, usize)| {
                    lead_term(loss, weights[a] * weights[b] / total, &[difference(&rows[a], &rows[b])])
                };
                vec![pairs.iter().map(term).collect()]
            }
            // `−ρ` is the score of the zero vector.
            (Targets::Unlabelled, _) => {
                let term = |weight: f64, shape: Shape, coefficients: Vec<f64>| Term {
                    weight,
                    shape,
                    pieces: vec![Piece { coefficients, constant: 0.0 }],
                };
                let origin = term(1.0, Shape::Linear, self.design_row(&vec![0.0; self.centre.len()]));
                let slack =
                    |(x, weight): (&Vec<f64>, &f64)| term(weight / number("nu"), Shape::Max, scaled(-1.0, x));
                vec![rows.iter().zip(weights).map(slack).chain([origin]).collect()]
            }
            (other, _) => panic!("no formulation for {other:?}"),
        }
    }

    /// Each program's point for the model in `file`.
    pub fn points_of(&self, file: &Saved) -> Vec<Vec<f64>> {
        let (weight, intercepts) = (file.get("weight"), intercepts(file));
        let point = |(output, w): (usize, &[f64])| {
            let bias = intercepts[output] + Compensated::dot(w, &self.centre) - self.target_centre[output];
            w.iter().copied().chain(self.bias.then_some(bias.value())).collect()
        };
        let outputs: Vec<Vec<f64>> = weight.chunks(self.centre.len()).enumerate().map(point).collect();
        let Some(contrasts) = &self.contrasts else { return outputs };
        let contrast = |j: usize| combination(contrasts.iter().map(|class| class[j]), &outputs);
        vec![(0..contrasts.len() - 1).flat_map(contrast).collect()]
    }

    /// The model at the programs' points, with `f64` tensors.
    pub fn file_of(&self, mut points: Vec<Vec<f64>>) -> Saved {
        let columns = self.centre.len();
        if let Some(contrasts) = &self.contrasts {
            let parts: Vec<Vec<f64>> =
                points[0].chunks(columns + usize::from(self.bias)).map(Vec::from).collect();
            points = contrasts.iter().map(|class| combination(class.iter().copied(), &parts)).collect();
        }
        let weight: Vec<f64> = points.iter().flat_map(|point| &point[..columns]).copied().collect();
        let bias: Vec<f64> = points.iter().map(|point| point.get(columns).copied().unwrap_or(0.0)).collect();
        let mut file = self.file.clone();
        file.put("weight", &weight);
        file.put("bias", &bias);
        file.put("offset", &self.centre);
        file.put("target_offset", &self.target_centre);
        file
    }
}

/// `Σ factors[i] · vectors[i]`.
fn combination(factors: impl Iterator<Item = f64>, vectors: &[Vec<f64>]) -> Vec<f64> {
    let mut sum = vec![0.0; vectors[0].len()];
    for (factor, vector) in factors.zip(vectors) {
        sum.iter_mut().zip(vector).for_each(|(sum, x)| *sum += factor * x);
    }
    sum
}

impl Saved {
    /// Adds or replaces a flat `f64` tensor.
    fn put(&mut self, name: &str, values: &[f64]) {
        let tensor = (safetensors::Dtype::F64, vec![values.len()], bytemuck::cast_slice(values).to_vec());
        self.tensors.insert(name.to_owned(), tensor);
    }
}
