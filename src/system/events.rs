//! What the library tells its caller while it works. It never prints.

use crate::Message;

/// A piece of news.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Something the user should know was done, such as filling empty cells.
    Note(&'a Message),
    /// A note that few users need, such as the categories of one column.
    Detail(&'a Message),
    /// Something that may be a mistake.
    Warning(&'a Message),
    /// A countable job has come this far. It is over when `done` reaches `total`.
    Step {
        /// What is being done.
        job: &'a str,
        /// Units finished.
        done: u64,
        /// Units in all.
        total: u64,
    },
    /// The solver finished a pass over the rows.
    Pass {
        /// The penalty λ of this fit.
        l2: f64,
        /// Passes so far in this fit.
        pass: usize,
        /// The best objective so far.
        objective: f64,
        /// An estimate of the relative duality gap.
        gap: f64,
    },
}

/// Receives events, from any thread. Pass `&|_| {}` to ignore them.
pub type Observer<'a> = &'a (dyn Fn(Event) + Sync);
