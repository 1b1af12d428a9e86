//! Losses, training and model files, through the public API.

mod choosing;
mod clusters;
mod collinear;
mod compensated;
mod equivalences;
mod hard_inputs;
mod kernels_and_neighbors;
mod large;
mod lasso;
mod layer;
mod losses;
mod model_files;
mod optima;
mod optimum_cases;
mod peers;
mod problems;
mod reference;
mod refusals;
mod saved;
mod sparse_rows;
mod starts;
mod sweep;
mod validation;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use candle_linear::{
    Backend, BasisKind, Dataset, Decisions, Event, Fit, Loss, Matrix, Model, ModelKind, Multiclass,
    Preference, Scale, Targets, Task, TrainOptions, train, train_with,
};
use problems::*;
use proptest::test_runner::{Config, RngSeed};
use rand::RngExt;
use reference::objective;
use saved::Saved;

/// Runs `check` on every case, and then names all that failed.
#[track_caller]
fn each<T: Debug>(cases: impl IntoIterator<Item = T>, check: impl Fn(&T)) {
    let cases: Vec<T> = cases.into_iter().collect();
    assert!(!cases.is_empty());
    let fails = |case: &&T| {
        catch_unwind(AssertUnwindSafe(|| check(case))).inspect_err(|_| eprintln!("in {case:?}")).is_err()
    };
    let failures = cases.iter().filter(fails).count();
    assert!(failures == 0, "{failures} of {} cases failed", cases.len());
}

#[track_caller]
fn assert_close<A: Copy + Into<f64>, B: Copy + Into<f64>>(ours: &[A], right: &[B], tolerance: f64) {
    assert_eq!(ours.len(), right.len());
    for (place, (&ours, &right)) in ours.iter().zip(right).enumerate() {
        let (ours, right) = (ours.into(), right.into());
        assert!((ours - right).abs() <= tolerance * right.abs().max(1.0), "{ours} is not {right} at {place}");
    }
}

#[track_caller]
fn assert_same_optimum(ours: f64, right: f64) {
    assert!((ours - right).abs() <= 1.05e-4 * ours.abs().max(right.abs()), "{ours} is not {right}");
}

#[track_caller]
fn assert_refused<T, E: ToString>(result: Result<T, E>, words: &[&str]) {
    let message = result.err().unwrap_or_else(|| panic!("not refused for {words:?}")).to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in {message:?}");
}

#[track_caller]
fn fitted(data: &Dataset, options: &TrainOptions) -> (Model, Fit) {
    let (model, training) = train(data, options).unwrap();
    (model, training.fit.unwrap())
}

#[track_caller]
fn certified(data: &Dataset, options: &TrainOptions) -> (Model, Fit) {
    let (model, fit) = fitted(data, options);
    assert!(fit.converged && fit.gap.unwrap() <= options.tolerance, "{fit}");
    (model, fit)
}

fn saved(model: &Model) -> Saved {
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path().join("model")).unwrap();
    Saved::open(&folder.path().join("model"))
}

fn loaded(file: &Saved) -> candle_linear::Result<Model> {
    let folder = tempfile::tempdir().unwrap();
    file.write(&folder.path().join("model"));
    Model::load(folder.path().join("model"))
}

/// The accuracy, R², or whatever else is quoted for the task.
fn headline(model: &Model, data: &Dataset) -> f64 {
    model.evaluate(data, &|_| {}).unwrap().headline().1
}

fn probabilities(model: &Model, data: &Dataset) -> Vec<f32> {
    model.predict(data.features()).unwrap().probabilities.unwrap()
}

fn seeded_cases(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    }
}
