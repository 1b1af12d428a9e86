//! Every method reaches one optimum however it is stored or computed, and says truly how close it is.

use half::{bf16, f16};
use proptest::prelude::*;

use crate::*;

fn storages(features: &Matrix) -> Vec<Matrix> {
    let (values, columns) = (features.to_vec(), features.columns());
    let bytes = values.iter().map(|value| (value * 16.0) as u8).collect();
    vec![
        Matrix::from_vec(bytes, columns).unwrap().with_unit(1.0 / 16.0),
        Matrix::from_vec(values.iter().copied().map(f16::from_f32).collect(), columns).unwrap(),
        Matrix::from_vec(values.iter().copied().map(bf16::from_f32).collect(), columns).unwrap(),
        Matrix::from_vec(values, columns).unwrap(),
        features.clone(),
        sparse(features),
    ]
}

/// The reported objective is the saved model's, and no known model is better by more than the gap.
#[track_caller]
pub fn assert_honest(fit: &Fit, recomputed: f64, best: f64) {
    // The file's weights are `f32`, and at a kink the rounding of a score is all loss.
    let rounding = 5e-6 * (1.0 + recomputed.abs());
    assert!((fit.objective - recomputed).abs() <= rounding, "the file gives {recomputed}, not {fit}");
    if let Some(gap) = fit.gap {
        assert!(
            recomputed - best <= (gap + 1e-6) * recomputed.abs() + 1e-9,
            "{best} is possible, against {fit}"
        );
    }
}

#[test]
fn every_backend_and_storage_reaches_the_same_optimum() {
    each(methods(), |method| {
        let data = method.data((90, 7, 4), 1);
        let options = TrainOptions { scale: Some(Scale::Standard), ..method.options(1e-2) };
        let tight = fitted(&data, &TrainOptions { tolerance: 1e-6, ..options.clone() }).0;
        let best = objective(&tight, &data, &options);
        let forms = storages(data.features()).into_iter();
        each(
            forms.flat_map(|form| [(form.clone(), Backend::Simd), (form, Backend::Tensor)]),
            |(form, backend)| {
                let options = TrainOptions { backend: Some(*backend), ..options.clone() };
                let (model, fit) = certified(&with_features(&data, form.clone()), &options);
                assert_honest(&fit, objective(&model, &data, &options), best);
                assert_same_optimum(fit.objective, best);
            },
        );
    });
}

#[test]
fn an_rbf_basis_works_under_every_loss() {
    each(methods(), |method| {
        let data = method.data((60, 4, 3), 2);
        let options =
            TrainOptions { basis: Some(BasisKind::Rbf), basis_size: Some(25), ..method.options(1e-2) };
        let (model, fit) = certified(&data, &options);
        assert_same_optimum(fit.objective, objective(&model, &data, &options));
        let tensors =
            TrainOptions { backend: Some(Backend::Tensor), scale: Some(Scale::Standard), ..options };
        assert_same_optimum(
            certified(&with_features(&data, sparse(data.features())), &tensors).1.objective,
            fit.objective,
        );
    });
}

#[test]
fn a_fit_that_is_cut_short_says_so() {
    each(methods(), |method| {
        let (data, options) = (method.data((90, 7, 4), 3), method.options(1e-3));
        let best = objective(&fitted(&data, &options).0, &data, &options);
        for max_passes in [1, 3, 8] {
            let (model, fit) = fitted(&data, &TrainOptions { max_passes, ..options.clone() });
            assert_honest(&fit, objective(&model, &data, &options), best);
            assert_eq!(
                fit.converged,
                fit.gap.is_some_and(|gap| gap <= 1e-4) && fit.stop == candle_linear::Stop::Certified
            );
            assert!(max_passes > 1 || (!fit.converged && fit.to_string().contains("`max_passes`")), "{fit}");
        }
    });
}

#[derive(Debug)]
struct Trial {
    method: Method,
    shape: (usize, usize, usize),
    l2: f64,
    storage: usize,
    weighted: bool,
    standard: bool,
    bias: bool,
    seed: u64,
}

prop_compose! {
    fn trials()(
        method in prop::sample::select(methods()),
        shape in (14..120usize, 1..40usize, 2..6usize),
        power in -4..2,
        storage in 0..6usize,
        [weighted, standard, bias] in any::<[bool; 3]>(),
        seed in 0..1000u64,
    ) -> Trial {
        let bias = bias || method.0 == Kind::Unlabelled;
        Trial { method, shape, l2: 10f64.powi(power), storage, weighted, standard, bias, seed }
    }
}

#[test]
fn random_problems_are_certified_and_the_gap_is_never_below_the_true_distance() {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::new(seeded_cases(1));
    each((0..300).map(|_| trials().new_tree(&mut runner).unwrap().current()), |trial| {
        let mut data = trial.method.data(trial.shape, trial.seed);
        if trial.weighted {
            let random = &mut seeded(trial.seed);
            data =
                data.with_weights((0..trial.shape.0).map(|_| normal(random).exp() as f32).collect()).unwrap();
        }
        let data = with_features(&data, storages(data.features()).swap_remove(trial.storage));
        let scale = Some(if trial.standard { Scale::Standard } else { Scale::None });
        let options = TrainOptions { scale, bias: trial.bias, ..trial.method.options(trial.l2) };
        let fits = [1e-2, 1e-4, 1e-6].map(|tolerance| {
            let (model, fit) = fitted(&data, &TrainOptions { tolerance, ..options.clone() });
            (objective(&model, &data, &options), fit)
        });
        let best = fits.iter().map(|fit| fit.0).fold(f64::INFINITY, f64::min);
        fits.iter().for_each(|(recomputed, fit)| assert_honest(fit, *recomputed, best));
        assert!(fits[1].1.converged, "{}", fits[1].1);
    });
}
