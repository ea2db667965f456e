//! The flags that every command takes, and the groups of commands.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{agents, ask, housekeeping, looking, moving, screen, sources, team};

/// A console for workflow runs that wait on a person. With no command, opens the console.
#[derive(Parser)]
#[command(name = "holdpoint", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 done; 1 refused or error; 2 usage; from `run` and `ask`, 3 rejected, timed out, \
                        failed or cancelled; from `run`, 4 waiting.\nAny unique prefix of an id will do."
)]
pub struct Args {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Print JSON, errors included
    #[arg(long, global = true)]
    pub json: bool,
    /// The store's folder [default: the nearest .holdpoint, looking upward]
    #[arg(
        long,
        global = true,
        env = "HOLDPOINT_STORE",
        hide_env_values = true,
        value_name = "DIR"
    )]
    pub store: Option<std::ffi::OsString>,
    /// The name to act under [default: the OS user]
    #[arg(
        long = "as",
        global = true,
        env = "HOLDPOINT_USER",
        hide_env_values = true,
        value_name = "NAME"
    )]
    pub name: Option<String>,
    /// Change nothing, not even by ticking the clock
    #[arg(long, global = true)]
    pub read_only: bool,
    /// Use only these: a configured NAME, `local`, or KIND=URL[,token_env=VAR][,key=value]
    #[arg(
        long = "source",
        global = true,
        env = "HOLDPOINT_SOURCE",
        hide_env_values = true,
        value_name = "SOURCE"
    )]
    pub sources: Vec<String>,
    /// Return at once, without waiting for a moved run to stop
    #[arg(long, global = true)]
    pub detach: bool,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Screen(screen::Command),
    /// Find the problems in workflow files, with line and column
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    #[command(flatten)]
    Moving(moving::Command),
    /// Open one gate from a script, wait, and exit 0 only if it is approved
    Ask(ask::Question),
    #[command(flatten)]
    Looking(looking::Command),
    #[command(flatten)]
    Agents(agents::Command),
    #[command(flatten)]
    Sources(sources::Command),
    #[command(flatten)]
    Team(team::Command),
    #[command(flatten)]
    Housekeeping(housekeeping::Command),
    /// What the engine starts as a driver
    #[command(hide = true)]
    Drive { run: Option<String> },
}
