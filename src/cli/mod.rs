//! The command line door.

mod agents;
mod args;
mod ask;
mod check;
mod context;
mod housekeeping;
mod looking;
mod moving;
mod output;
mod pipes;
#[cfg(test)]
mod reference;
mod screen;
mod show;
mod sources;
mod team;

use std::process::ExitCode;

use clap::Parser;

use self::args::{Args, Command};
use self::context::Context;
use crate::model::{Refusal, Result, RunId};

/// The exit status of a command that did not end in a refusal.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Done = 0,
    /// It has said what went wrong itself.
    Failed = 1,
    Usage = 2,
    NotApproved = 3,
    Waiting = 4,
}

/// Runs the `holdpoint` program with this process's arguments.
///
/// Drivers are started as copies of the current executable, so call this first thing in `main`.
pub fn main() -> ExitCode {
    let Args { global, command } = Args::parse();
    let json = global.json;
    let exit = crate::diagnostics::to_stderr_if_asked()
        .and_then(|()| Context::new(global))
        .and_then(|context| run(&context, command))
        .unwrap_or_else(|refusal| {
            output::refusal(&refusal, json);
            Exit::Failed
        });
    ExitCode::from(exit as u8)
}

fn run(context: &Context, command: Option<Command>) -> Result<Exit> {
    match command {
        None => block_on(screen::console(context)),
        Some(Command::Drive { run }) => context
            .local
            .engine
            .run_as_driver(run.map(RunId))
            .map(|()| Exit::Done),
        Some(Command::Check { files }) => check::check(context, &files),
        Some(Command::Screen(command)) => block_on(screen::run(context, command)),
        Some(Command::Looking(command)) => block_on(looking::run(context, command)),
        Some(Command::Moving(command)) => block_on(moving::run(context, command)),
        Some(Command::Ask(question)) => block_on(ask::ask(context, question)),
        Some(Command::Agents(command)) => block_on(agents::run(context, command)),
        Some(Command::Sources(command)) => block_on(sources::run(context, command)),
        Some(Command::Team(command)) => block_on(team::run(context, command)),
        Some(Command::Housekeeping(command)) => block_on(housekeeping::run(context, command)),
    }
}

fn block_on(work: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(16)
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| Refusal::io("start threads", &error))?;
    let exit = runtime.block_on(work);
    // A blocked read of the terminal or a slow query must not keep the process alive.
    runtime.shutdown_background();
    exit
}
