//! Categories give equal rows, which round alike, and collinear columns, along which only the penalty
//! resists that rounding. The truth is the normal equations, solved in `f64`.

use faer::Mat;
use faer::prelude::Solve;

use crate::optima::assert_honest;
use crate::*;

const ROWS: usize = 30_000;
const LEVELS: [usize; 3] = [3, 4, 2];

/// One-hot categories and a serial number counted from `origin`, with targets that they nearly explain.
fn table(origin: f64, outputs: usize) -> (Mat<f64>, Mat<f64>) {
    let (random, columns) = (&mut seeded(0), LEVELS.iter().sum::<usize>() + 1);
    let mut features = Mat::zeros(ROWS, columns);
    for row in 0..ROWS {
        let mut first = 0;
        for levels in LEVELS {
            features[(row, first + random.random_range(0..levels))] = 1.0;
            first += levels;
        }
        features[(row, first)] = f64::from(random.random_range(0..4));
    }
    let mut targets = &features * Mat::from_fn(columns, outputs, |_, _| normal(random));
    targets += Mat::from_fn(ROWS, outputs, |_, _| 0.01 * normal(random));
    features.col_mut(columns - 1).iter_mut().for_each(|number| *number += origin);
    (features, targets)
}

fn least_objective(features: &Mat<f64>, targets: &Mat<f64>, l2: f64) -> f64 {
    let centred = |matrix: &Mat<f64>| {
        let means: Vec<f64> = matrix.col_iter().map(|column| column.sum() / ROWS as f64).collect();
        Mat::from_fn(ROWS, means.len(), |row, column| {
            (matrix[(row, column)] - means[column]) / (ROWS as f64).sqrt()
        })
    };
    let (x, y) = (centred(features), centred(targets));
    let penalty = Mat::<f64>::identity(x.ncols(), x.ncols()) * faer::Scale(l2);
    let weights = (x.transpose() * &x + penalty).partial_piv_lu().solve(x.transpose() * &y);
    0.5 * ((&x * &weights - y).squared_norm_l2() + l2 * weights.squared_norm_l2())
}

#[test]
fn certificates_hold_on_categories_under_a_small_penalty() {
    let flat = |matrix: &Mat<f64>| matrix.row_iter().flat_map(|row| row.iter().copied()).collect::<Vec<_>>();
    each([(0.0, 1), (0.0, 3), (9_000_001.0, 1), (202_301.0, 3)], |&(origin, outputs)| {
        let (features, targets) = table(origin, outputs);
        let values = Targets::Values { names: names(outputs), values: flat(&targets) };
        let dense = dataset(flat(&features), features.ncols(), values);
        for data in [with_features(&dense, sparse(dense.features())), dense] {
            for l2 in [1e-5, 1e-6, 1e-7] {
                let options = TrainOptions { scale: Some(Scale::None), l2: vec![l2], ..Default::default() };
                let (model, fit) = certified(&data, &options);
                assert_honest(
                    &fit,
                    objective(&model, &data, &options),
                    least_objective(&features, &targets, l2),
                );
            }
        }
    });
}
