//! The command line door. [`args`] lists the commands, and each has a file in [`commands`].

mod args;
mod audit_csv;
mod commands;
mod context;
mod exit;
mod flags;
mod json_argument;
mod layout;
mod output;
mod pipes;
#[cfg(test)]
mod reference;
mod show;
mod tables;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use futures_util::FutureExt;

use self::args::{Args, Command};
use self::commands::{
    actions, adopt, agents, artifact, ask, audit, backup, check, console, demo, emit, gates, hook,
    logs, manual, mcp, notify, open, prune, rules, run, runs, serve, sources, tick, token, trace,
    transcript, triggers, wait, worker, workflows,
};
use self::context::Context;
use self::exit::Exit;
use crate::diagnostics;
use crate::model::{Refusal, Result, RunId};

/// Runs the `holdpoint` program with this process's arguments.
///
/// Drivers are started as copies of the current executable, so call this first thing in `main`.
pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    let args = match Args::try_parse_from(&words) {
        Ok(args) => args,
        Err(usage) if usage.use_stderr() && hook::is_call(&Args::command(), &words, &usage) => {
            hook::abstain(&words, &usage);
            return ExitCode::SUCCESS;
        }
        Err(usage) => usage.exit(),
    };
    let as_json = args.flags.json;
    let exit = dispatch(args).unwrap_or_else(|refusal| {
        if as_json {
            output::json(&serde_json::json!({"error": refusal}));
        } else {
            output::error(&refusal);
        }
        Exit::Failed
    });
    ExitCode::from(exit as u8)
}

fn dispatch(args: Args) -> Result<Exit> {
    // It reports its own faults, even those of making a context.
    if let Some(Command::Hook(command)) = args.command {
        return hook::run(args.flags, command);
    }
    diagnostics::to_stderr_if_asked()?;
    let context = &Context::new(args.flags)?;
    let Some(command) = args.command else {
        return block_on(console::run(context, None));
    };
    match command {
        Command::Demo { team } => block_on(demo::run(context, team)),
        Command::Open { id } => block_on(open::run(context, &id)),
        Command::Notify(command) => block_on(notify::run(context, command)),
        Command::Check(args) => check::run(context, args),
        Command::Run(args) => block_on(run::run(context, args)),
        Command::Action(command) => block_on(actions::run(context, command)),
        Command::Wait(args) => block_on(wait::run(context, args)),
        Command::Logs(args) => block_on(logs::run(context, args)),
        Command::Schema => Ok(workflows::schema()),
        Command::Workflows { name } => block_on(workflows::list(context, name)),
        Command::Disable(args) => block_on(workflows::switch(context, args, false)),
        Command::Enable(args) => block_on(workflows::switch(context, args, true)),
        Command::Tick => block_on(tick::run(context)),
        Command::Ask(args) => block_on(ask::run(context, args)),
        Command::Gates(args) => block_on(gates::list(context, args)),
        Command::Gate { gate } => block_on(gates::show(context, &gate)),
        Command::Runs(args) => block_on(runs::list(context, args)),
        Command::Show { run } => block_on(runs::show(context, &run)),
        Command::Trace(args) => block_on(trace::run(context, args)),
        Command::Transcript(args) => block_on(transcript::run(context, args)),
        Command::Artifact(args) => block_on(artifact::run(context, args)),
        Command::Audit(args) => block_on(audit::run(context, args)),
        Command::Agents(args) => block_on(agents::run(context, args)),
        Command::Hook(command) => hook::run(context.flags.clone(), command),
        Command::Rules(command) => block_on(rules::run(context, command)),
        Command::Mcp => block_on(mcp::run(context)),
        Command::Sources { command } => block_on(sources::run(context, command)),
        Command::Serve(args) => block_on(serve::run(context, args)),
        Command::Worker(args) => block_on(worker::run(context, args)),
        Command::Token(command) => token::run(context, command),
        Command::Emit(args) => block_on(emit::run(context, args)),
        Command::Triggers => block_on(triggers::run(context)),
        Command::Prune(args) => block_on(prune::run(context, args)),
        Command::Backup(args) => backup::run(context, args),
        Command::Adopt => adopt::run(context),
        Command::Completions { shell } => Ok(manual::completions(Args::command(), shell)),
        Command::Man { dir } => manual::man(Args::command(), dir),
        Command::Drive { run } => {
            context.local.engine.run_as_driver(run.map(RunId))?;
            Ok(Exit::Done)
        }
    }
}

fn block_on(work: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(16)
        // As much as the main thread has. The limits on schemas and templates are set to fit it.
        .thread_stack_size(8 << 20)
        .enable_all()
        .build()
        .map_err(|error| Refusal::io("start threads", &error))?;
    // Boxed, so that tokio's side of this is compiled once and not for each command.
    let exit = runtime.block_on(work.boxed_local());
    // A blocked read of the terminal or a slow query must not keep the process alive.
    runtime.shutdown_background();
    exit
}
