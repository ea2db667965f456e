//! `holdpoint wait`.

use std::time::Duration;

use super::report;
use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::model::{Result, time};
use crate::source::wait_until;

#[derive(clap::Args)]
pub struct Args {
    run: String,
    /// Give up after this long, with exit status 4; the run goes on
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    timeout: Option<Duration>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let sources = context.sources_after_tick().await?;
    let (source, id) = sources.find_run(&args.run).await?;
    let ended = wait_until(source, source.run(&id).await?, |run| run.status.finished());
    let run = match tokio::time::timeout(args.timeout.unwrap_or(Duration::MAX), ended).await {
        Ok(ended) => ended?,
        Err(_) => source.run(&id).await?,
    };
    report::print(context, &run);
    Ok(Exit::for_run(run.status))
}
