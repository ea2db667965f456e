//! `holdpoint run`.

use std::path::PathBuf;

use super::report;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::json_argument::json_argument;
use crate::model::{Code, Result, Start};

#[derive(clap::Args)]
pub struct Args {
    /// A workflow file, or the name of one of the project's workflows; a server takes only a name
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
    /// Wake its timers at once, to try a workflow out
    #[arg(long)]
    fast: bool,
    /// Also count this person as an author, who cannot approve where authors are excluded; repeatable
    #[arg(long = "for", value_name = "NAME")]
    authors: Vec<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    context.check_writable()?;
    // A mistake in any source's settings is refused before a run starts.
    context.sources()?;
    let is_name = || {
        context
            .local
            .engine
            .catalog()
            .and_then(|catalog| catalog.file(&args.file.to_string_lossy()))
            .is_ok()
    };
    let start = Start {
        by_name: !args.file.is_file() && is_name(),
        file: args.file,
        dir: context.cwd.clone(),
        params: json_argument("--params", args.params, Code::InvalidParams)?,
        correlation_id: args.correlation_id,
        no_agents: args.no_agents,
        fast: args.fast,
        authors: args.authors,
        ..Start::default()
    };
    #[cfg(not(feature = "temporal-sdk"))]
    if context
        .spec_of_destination()?
        .is_some_and(|spec| spec.kind == crate::config::SourceKind::Temporal)
    {
        return Err(super::worker::needs_sdk());
    }
    let source = context.destination()?;
    let run = source.start(start).await?;
    report::warn_about_new_run(&run);
    let run = report::follow_and_print(context, source.as_ref(), run).await;
    if context.flags.detach && !run.status.finished() {
        return Ok(Exit::Done);
    }
    Ok(Exit::for_run(run.status))
}
