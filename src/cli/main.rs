//! The `candle-linear` program.

mod apply;
mod args;
mod console;
mod launch;
mod predictions;
mod report;
mod train;

use std::process::ExitCode;

use args::{Arguments, Command};
use clap::Parser;
use console::Console;
use launch::Launch;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let launch = Launch::new();
    let console = Console::new(launch.cluster().rank() == 0, arguments.json);
    let result = run(arguments, &launch, &console);
    console.clear();
    let Err(error) = result else { return ExitCode::SUCCESS };
    let closed_pipe = |cause: &std::io::Error| cause.kind() == std::io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(closed_pipe) {
        return ExitCode::SUCCESS;
    }
    launch.fail(&error)
}

fn run(arguments: Arguments, launch: &Launch, console: &Console) -> anyhow::Result<()> {
    launch.check(matches!(arguments.command, Command::Train(_)))?;
    let threads = arguments.threads.map_or_else(|| launch.threads(), usize::from);
    rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global()?;
    match arguments.command {
        Command::Train(arguments) => train::run(*arguments, launch.cluster(), console),
        Command::Predict(arguments) => apply::predict(arguments, console),
        Command::Eval(arguments) => apply::eval(arguments, console),
        Command::Inspect(arguments) => apply::inspect(arguments, console),
    }
}
