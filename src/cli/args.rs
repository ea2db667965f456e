//! Every command, in the order of `--help`. The comments here are that help's text.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::commands::{
    actions, agents, artifact, ask, audit, backup, check, emit, gates, hook, logs, notify, prune,
    rules, run, runs, serve, sources, token, trace, transcript, wait, worker, workflows,
};
use super::flags::GlobalFlags;

const AFTER_HELP: &str = "Exit status: 0 done; 1 refused or error; 2 usage; \
                          from `run`, `wait` and `ask`, 3 rejected, timed out, failed or cancelled; \
                          from `run` and `wait`, 4 waiting.\n\
                          Any unique prefix of an id will do.";

/// A console for workflow runs that wait on a person. With no command, opens the console.
#[derive(Parser)]
#[command(name = "holdpoint", version, max_term_width = 100)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    pub flags: GlobalFlags,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Open the console on a scratch project with real runs waiting
    Demo {
        /// Through a scratch server, as a member of a team
        #[arg(long)]
        team: bool,
    },
    /// Open the console on one gate or run
    Open {
        #[arg(value_name = "GATE")]
        id: String,
    },
    /// Find the problems in workflow files, with line and column
    Check(check::Args),
    /// Print the JSON Schema of workflow files, for an editor
    Schema,
    /// List the project's workflows, or show one with its steps
    Workflows { name: Option<String> },
    /// Let nothing start a workflow; its runs go on
    Disable(workflows::SwitchArgs),
    /// Let a disabled workflow start again
    Enable(workflows::SwitchArgs),
    /// Start a workflow, and wait until it ends or reaches a gate
    Run(run::Args),
    /// Wait until a run ends, and exit as `run` does
    Wait(wait::Args),
    #[command(flatten)]
    Action(actions::Command),
    /// Act on due times and recover crashed runs, once
    Tick,
    /// Open one gate from a script, wait, and exit 0 only if it is approved
    Ask(ask::Args),
    /// List the pending gates, in inbox order
    Gates(gates::ListArgs),
    /// Show one gate
    Gate { gate: String },
    /// List runs, newest first
    Runs(runs::ListArgs),
    /// Show one run
    Show { run: String },
    /// List what a run did
    Trace(trace::Args),
    /// Print what a run's steps wrote to stderr
    Logs(logs::Args),
    /// Print what a run's agents said
    Transcript(transcript::Args),
    /// Print an artifact's bytes
    Artifact(artifact::Args),
    /// Export every decision and repair, or verify that none was altered
    Audit(audit::Args),
    /// List the project's agent profiles, and say whether each is ready
    Agents(agents::Args),
    /// Bring coding assistants' permission requests into the inbox
    #[command(subcommand)]
    Hook(hook::Command),
    /// Manage the standing answers to those requests
    #[command(subcommand)]
    Rules(rules::Command),
    /// Serve an assistant over MCP, on stdin and stdout
    Mcp,
    /// List the sources and check each: reachable, version, who you are there
    Sources {
        #[command(subcommand)]
        command: Option<sources::Command>,
    },
    /// Offer this project to a team over HTTP, keeping its clock and firing its triggers
    Serve(serve::Args),
    /// Run this project's workflows for a Temporal source, beside any number of other workers
    Worker(worker::Args),
    /// Manage the tokens that `serve` accepts
    #[command(subcommand)]
    Token(token::Command),
    /// Check the targets that `serve` notifies
    #[command(subcommand)]
    Notify(notify::Command),
    /// Publish an event for workflows' triggers to match
    Emit(emit::Args),
    /// List triggers, with their next and last firing
    Triggers,
    /// Remove old finished runs from the local store, with their scratch folders and artifacts
    Prune(prune::Args),
    /// Copy the local store, with its artifacts, even while it is in use
    Backup(backup::Args),
    /// After moving, copying or restoring a project: let all its held runs go on here
    Adopt,
    /// Print a completion script
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page, in roff
    Man {
        /// Write it here instead, with a page for each command
        #[arg(long, value_name = "DIR")]
        dir: Option<PathBuf>,
    },
    /// What the engine starts as a driver
    #[command(hide = true)]
    Drive { run: Option<String> },
}
