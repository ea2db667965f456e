//! `holdpoint run`.

use std::path::PathBuf;

use super::report;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::json_argument::json_argument;
use crate::model::{Code, Result, RunStatus, Start};

#[derive(clap::Args)]
pub struct Args {
    /// A workflow file; with a holdpoint server as the source, a workflow's name
    file: PathBuf,
    /// JSON, @FILE, or - for stdin
    #[arg(long, value_name = "JSON")]
    params: Option<String>,
    /// Your own label for related runs, such as a ticket
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Leave agent gates to people
    #[arg(long)]
    no_agents: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    context.check_writable()?;
    // A mistake in any source's settings is refused before a run starts.
    context.sources()?;
    let start = Start {
        file: args.file,
        dir: context.cwd.clone(),
        params: json_argument("--params", args.params, Code::InvalidParams)?,
        correlation_id: args.correlation_id,
        no_agents: args.no_agents,
        ..Start::default()
    };
    let source = context.destination()?;
    let run = source.start(start).await?;
    report::warn_about_new_run(&run);
    let run = report::follow_and_print(context, source.as_ref(), run).await;
    Ok(match run.status {
        RunStatus::Completed => Exit::Done,
        RunStatus::Running | RunStatus::Waiting if context.flags.detach => Exit::Done,
        RunStatus::Running | RunStatus::Waiting => Exit::Waiting,
        RunStatus::Rejected | RunStatus::Failed | RunStatus::Cancelled => Exit::NotApproved,
    })
}
