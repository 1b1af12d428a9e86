//! The methods that measure distances: the RBF basis, the one-class SVM and nearest neighbours.

use candle_linear::neighbors::Metric;

use crate::*;

fn circles(method: Method, seed: u64) -> Dataset {
    let (random, sides) = (&mut seeded(seed), (0..120).map(|row| row % 2 == 1).collect::<Vec<_>>());
    let point = |&outer: &bool| {
        let (radius, angle) = (0.5 + 0.5 * f64::from(outer) + 0.04 * normal(random), 9.0 * normal(random));
        [radius * angle.cos(), radius * angle.sin()]
    };
    dataset(sides.iter().flat_map(point).collect(), 2, method.sides(&sides))
}

#[test]
fn an_rbf_basis_separates_circles_with_default_settings() {
    let two_class =
        |method: &Method| !matches!(method.0, Kind::Classes(Multiclass::Ecoc | Multiclass::AllPairs));
    each(supervised().filter(two_class), |&method| {
        let options = TrainOptions { basis: Some(BasisKind::Rbf), ..method.automatic() };
        let score = headline(&certified(&circles(method, 1), &options).0, &circles(method, 2));
        assert!(score >= if method.0 == Kind::Values { 0.9 } else { 0.98 }, "{score}");
    });
    assert!(headline(&fitted(&circles(SOFTMAX, 1), &SOFTMAX.automatic()).0, &circles(SOFTMAX, 2)) < 0.7);
}

#[test]
fn gamma_is_chosen_from_a_list() {
    let options =
        TrainOptions { basis: Some(BasisKind::Rbf), gamma: vec![1e-6, 1.0, 1e6], ..SOFTMAX.options(1e-3) };
    assert_eq!(certified(&circles(SOFTMAX, 1), &options).1.gamma, Some(1.0));
}

fn knn(neighbors: usize) -> TrainOptions {
    TrainOptions { model: ModelKind::Knn, neighbors: vec![neighbors], ..Default::default() }
}

fn answers(model: &Model, rows: &[f64]) -> Decisions {
    model.predict(&Matrix::from_slice(rows, model.inputs().features).unwrap()).unwrap().decisions
}

#[test]
fn distances_far_from_zero_keep_their_digits() {
    let data =
        Dataset::new(Matrix::from_vec(vec![10000.5f32, 10000.25], 1).unwrap(), Targets::classes([0, 1]))
            .unwrap();
    for scale in [Some(Scale::None), Some(Scale::Standard)] {
        for metric in [Metric::L1, Metric::L2] {
            let model = train(&data, &TrainOptions { scale, metric: vec![metric], ..knn(1) }).unwrap().0;
            assert_eq!(answers(&model, &[10000.0]), Decisions::Classes(vec![1]));
        }
    }
    // With the identity for weights, the scores are the kernel's values.
    let rbf = TrainOptions {
        basis: Some(BasisKind::Rbf),
        gamma: vec![1.0],
        scale: Some(Scale::None),
        ..SOFTMAX.options(1.0)
    };
    let mut file = saved(&fitted(&data, &rbf).0);
    file.set("weight", &[1., 0., 0., 1.]);
    file.set("bias", &[0., 0.]);
    let queries = Matrix::from_vec(vec![10000f32, 10000.25], 1).unwrap();
    let values = loaded(&file).unwrap().predict(&queries).unwrap().scores;
    assert!(values.iter().all(|&value| value <= 1.0));
    assert_close(&values, &[0.25, 0.0625, 0.0625, 0.0].map(|square: f64| (-square).exp()), 1e-6);
}

#[test]
fn one_neighbor_memorises_all_give_the_majority_and_other_counts_are_refused() {
    let rows = [0., 1., 2., 3., 4.];
    let data = dataset(rows.to_vec(), 1, Targets::classes([0, 1, 1, 0, 1]));
    assert_eq!(answers(&train(&data, &knn(1)).unwrap().0, &rows), Decisions::Classes(vec![0, 1, 1, 0, 1]));
    assert_eq!(answers(&train(&data, &knn(5)).unwrap().0, &rows), Decisions::Classes(vec![1; 5]));
    assert_refused(train(&data, &knn(0)), &["`neighbors`", "1 or more"]);
    assert_refused(train(&data, &knn(6)), &["`neighbors: 6`", "1 to 5"]);
}

#[test]
fn about_nu_of_the_rows_are_outliers_and_so_is_a_distant_point() {
    let random = &mut seeded(3);
    let data = dataset((0..2000).map(|_| 5.0 + normal(random)).collect(), 2, Targets::Unlabelled);
    each([(0.1, None), (0.05, Some(100)), (0.5, Some(100))], |&(nu, basis_size)| {
        let model = certified(&data, &TrainOptions { nu: Some(nu), basis_size, ..Default::default() }).0;
        assert_close(&[headline(&model, &data)], &[nu], 0.005);
        assert_eq!(answers(&model, &[50., 50.]), Decisions::Outliers(vec![true]));
        // A share `exp(−r² / 2)` of the rows lie beyond the radius `r`.
        let is_central =
            |row: &Vec<f64>| (-0.5 * (row[0] - 5.0).hypot(row[1] - 5.0).powi(2)).exp() > 1.5 * nu;
        let central: Vec<f64> = rows_of(data.features()).into_iter().filter(is_central).flatten().collect();
        let mistaken = headline(&model, &dataset(central, 2, Targets::Unlabelled));
        // The score is nearly level among them, so even the exact optimum flags a few.
        assert!(mistaken < 0.05, "{mistaken}");
    });
}
