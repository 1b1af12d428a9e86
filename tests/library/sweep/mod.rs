//! Certificates on seeded problems of every method, against an independent `f64` solver.
//!
//! ```text
//! cargo test --release --test library -- --ignored --nocapture sweep::
//! ```
//!
//! runs the whole sweep. `CANDLE_LINEAR_SWEEP=812..813` narrows it to a range of problem numbers.

pub mod families;
mod formulation;
pub mod judge;
mod ldl;
mod newton;
mod outcome;
mod terms;

use std::ops::Range;

use families::{EXTREME, Family, ORDINARY, Problem};
use outcome::Outcome;

/// Fewer problems than this say too little about a share.
const ENOUGH_FOR_SHARES: usize = 300;

/// On threads of its own, so that no fit waits inside the thread pool for another problem.
fn run(numbers: Range<usize>) -> Vec<Outcome> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let share = |first: usize| -> Vec<Outcome> {
        numbers.clone().skip(first).step_by(threads).map(Problem::new).map(Outcome::new).collect()
    };
    let mut outcomes: Vec<Outcome> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || share(first))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    outcomes.sort_by_key(|outcome| outcome.problem.number);
    outcomes
}

/// Whether the independent solver did worse than the saved file, so that it could miss a false gap.
fn is_weakly_judged(outcome: &Outcome) -> bool {
    outcome.judged.as_ref().is_some_and(|(_, verdict)| !verdict.is_sharp())
}

fn is_faulty(outcome: &Outcome) -> bool {
    !outcome.faults.is_empty()
}

/// The share of the problems of `families` that pass `test`.
fn share(outcomes: &[Outcome], families: &[Family], test: fn(&Outcome) -> bool) -> f64 {
    let members = || outcomes.iter().filter(|outcome| families.contains(&outcome.problem.family));
    members().filter(|outcome| test(outcome)).count() as f64 / members().count().max(1) as f64
}

fn print(outcomes: &[Outcome]) {
    for outcome in outcomes {
        if is_weakly_judged(outcome) {
            println!("{outcome}; the independent solver did worse");
        } else if !outcome.is_certified() || is_faulty(outcome) || outcomes.len() == 1 {
            println!("{outcome}");
        }
    }
    println!("\n{:<20} {:>10} {:>10} {:>14}", "family", "certified", "faulty", "weakly judged");
    let print_row = |name: &str, families: &[Family]| {
        let [certified, faulty, weak] = [Outcome::is_certified, is_faulty, is_weakly_judged]
            .map(|test| 100.0 * share(outcomes, families, test));
        println!("{name:<20} {certified:>9.1}% {faulty:>9.1}% {weak:>13.1}%");
    };
    for (name, families) in [("all ordinary", &ORDINARY[..]), ("all extreme", &EXTREME)] {
        families.iter().for_each(|&family| print_row(&format!("{family:?}"), &[family]));
        print_row(name, families);
    }
}

/// No claim is untrue, and at least these shares of ordinary and extreme problems are certified.
fn sweep(numbers: Range<usize>, least_ordinary: f64, least_extreme: f64) {
    let outcomes = run(numbers);
    print(&outcomes);
    let faulty = outcomes.iter().filter(|outcome| is_faulty(outcome)).count();
    assert!(faulty == 0, "{faulty} of {} fits made an untrue claim", outcomes.len());
    if outcomes.len() >= ENOUGH_FOR_SHARES {
        assert!(share(&outcomes, &ORDINARY, Outcome::is_certified) >= least_ordinary);
        assert!(share(&outcomes, &EXTREME, Outcome::is_certified) >= least_extreme);
        assert!(share(&outcomes, &ORDINARY, is_weakly_judged) <= 0.02);
        assert!(share(&outcomes, &EXTREME, is_weakly_judged) <= 0.1);
    }
}

/// The shares leave room for the sampling error of so few problems.
#[test]
fn no_gap_is_below_the_true_excess_in_the_first_problems() {
    sweep(0..300, 0.97, 0.7);
}

#[test]
#[ignore = "takes minutes; `.ci/run sweep` runs it"]
fn no_gap_is_below_the_true_excess_and_nearly_all_problems_are_certified() {
    let range = std::env::var("CANDLE_LINEAR_SWEEP").unwrap_or_else(|_| "0..2400".to_owned());
    let parse = || {
        let (from, to) = range.split_once("..")?;
        Some(from.parse().ok()?..to.parse().ok()?)
    };
    sweep(parse().expect("CANDLE_LINEAR_SWEEP must be a range such as 812..813"), 0.99, 0.8);
}
