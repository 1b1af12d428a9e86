//! The `candle-linear` program.

mod apply;
mod args;
mod console;
mod embed;
mod flags;
mod inspect;
mod launch;
mod predictions;
mod report;
mod summary;
mod train;
mod validation_out;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use args::{Arguments, Command};
use clap::Parser;
use console::Console;
use launch::Launch;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let launch = Launch::new();
    let console = Console::new(launch.cluster().rank() == 0, &arguments);
    let result = without_panics(|| run(arguments, &launch, &console));
    console.clear();
    let Err(error) = result else { return ExitCode::SUCCESS };
    let closed_pipe = |cause: &std::io::Error| cause.kind() == std::io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(closed_pipe) {
        return ExitCode::SUCCESS;
    }
    launch.fail(&error)
}

/// Readers turn a decoder's panic on a damaged file into an error, so a panic is reported only if it
/// gets this far.
fn without_panics(work: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
    static LAST: Mutex<String> = Mutex::new(String::new());
    let last = || LAST.lock().unwrap_or_else(PoisonError::into_inner);
    std::panic::set_hook(Box::new(move |panic| *last() = panic.to_string()));
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| anyhow::bail!("this is a bug; please report it: {}", last()))
}

fn run(arguments: Arguments, launch: &Launch, console: &Console) -> anyhow::Result<()> {
    launch.check(matches!(arguments.command, Command::Train(_)))?;
    let threads = arguments.threads.map_or_else(|| launch.threads(), usize::from);
    rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global()?;
    match arguments.command {
        Command::Train(arguments) => train::run(&arguments, launch.cluster(), console),
        Command::Predict(arguments) => apply::predict(arguments, console),
        Command::Eval(arguments) => apply::eval(arguments, console),
        Command::Embed(arguments) => embed::embed(&arguments, console),
        Command::Inspect(arguments) => inspect::inspect(arguments, console),
    }
}
