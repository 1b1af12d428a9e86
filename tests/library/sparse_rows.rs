//! Dual coordinate descent on rows like text, against the quasi-Newton solver and the saved file.

use candle_linear::SolverKind;

use crate::*;

const ROWS: usize = 1200;
const COLUMNS: usize = 6000;

/// Rows of unit length whose words have Zipf frequencies, and lean to a class. One is empty. The first column
/// is `lead` times a number near 10.
fn documents(method: Method, classes: usize, lead: f32) -> Dataset {
    let (random, mut starts, mut indices, mut values) = (&mut seeded(0), vec![0], Vec::new(), Vec::new());
    let mut scores = Vec::new();
    for row in 0..ROWS {
        let draw = |_| (COLUMNS as f64).powf(random.random_range(0.0..1.0)) as u32;
        let mut words: Vec<u32> = (0..if row == 500 { 0 } else { 30 }).map(draw).collect();
        words.sort_unstable();
        words.dedup();
        let votes =
            |class: usize| words.iter().filter(|&&word| word as usize % classes == class).count() as f64;
        scores
            .push((0..classes).map(|class| votes(class) - 25.0 / classes as f64 + normal(random)).collect());
        if lead > 0.0 {
            indices.push(0);
            values.push(lead * (10.0 + normal(random) as f32));
        }
        values.extend(words.iter().map(|_| (words.len() as f32).sqrt().recip()));
        indices.extend(words);
        starts.push(indices.len());
    }
    Dataset::new(Matrix::sparse(starts, indices, values, COLUMNS).unwrap(), method.targets(scores, random))
        .unwrap()
}

fn swept_methods() -> impl Iterator<Item = Method> {
    methods().into_iter().filter(|&Method(kind, loss)| {
        matches!(
            kind,
            Kind::Classes(Multiclass::Joint | Multiclass::OneVsAll) | Kind::LabelSets | Kind::Values
        ) && loss != Loss::HingeMax
    })
}

#[track_caller]
fn check(data: &Dataset, options: &TrainOptions) {
    let (model, fit) = certified(data, options);
    assert_eq!(fit.solver, SolverKind::DualDescent);
    assert_same_optimum(fit.objective, objective(&model, data, options));
    let other = certified(data, &TrainOptions { backend: Some(Backend::Simd), ..options.clone() }).1;
    assert_ne!(other.solver, SolverKind::DualDescent);
    assert_same_optimum(fit.objective, other.objective);
}

#[test]
fn every_loss_reaches_the_optimum_with_and_without_a_bias() {
    each(
        swept_methods().flat_map(|method| [(method, 2, true), (method, 5, false)]),
        |&(method, classes, bias)| {
            check(&documents(method, classes, 0.0), &TrainOptions { bias, ..method.options(1e-3) });
        },
    );
}

#[test]
fn more_classes_than_a_vector_has_lanes_reach_the_optimum() {
    each([SOFTMAX, LOGISTIC, Method(Kind::Classes(Multiclass::Joint), Loss::SquaredHinge)], |&method| {
        check(&documents(method, 35, 0.0), &method.options(1e-3));
    });
}

#[test]
fn weak_penalties_weights_scaling_and_a_far_column_reach_the_optimum() {
    each([SOFTMAX, LOGISTIC], |&method| {
        let data = documents(method, 4, 0.0);
        check(&data, &method.options(1e-6));
        check(&data, &TrainOptions { scale: Some(Scale::Standard), ..method.options(1.0) });
        check(&documents(method, 4, 0.5), &method.options(1e-3));
        check(
            &data.with_weights((0..ROWS).map(|row| (row % 4) as f32).collect()).unwrap(),
            &method.options(1e-3),
        );
    });
}

#[test]
fn a_search_gives_the_same_bytes_again_and_the_losses_of_the_other_solver() {
    let (data, options) = (documents(SOFTMAX, 4, 0.0), SOFTMAX.automatic());
    let [(model, training), (again, _)] = [(); 2].map(|()| train(&data, &options).unwrap());
    assert_eq!(saved(&model).get("weight"), saved(&again).get("weight"));
    assert_eq!(training.fit.unwrap().solver, SolverKind::DualDescent);
    let other = train(&data, &TrainOptions { backend: Some(Backend::Simd), ..options }).unwrap().1;
    let [ours, theirs] = [training.validation, other.validation].map(|validation| {
        validation.unwrap().candidates.iter().map(|candidate| candidate.loss.unwrap()).collect::<Vec<_>>()
    });
    assert_close(&ours, &theirs, 5e-3);
}

#[test]
fn a_tolerance_beyond_single_precision_is_handed_on_and_certified() {
    certified(&documents(LOGISTIC, 2, 0.0), &TrainOptions { tolerance: 1e-9, ..LOGISTIC.options(1e-3) });
}
