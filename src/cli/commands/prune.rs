//! `holdpoint prune`.

use std::time::{Duration, Instant};

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::engine::PruneOptions;
use crate::model::{Code, Refusal, Result, text, time};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// How long ago a run must have ended, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    older_than: Duration,
    /// Only count what would go
    #[arg(long)]
    dry_run: bool,
    /// Leave their lines in the audit
    #[arg(long)]
    keep_audit: bool,
    /// Rewrite a large database from an older release so that it can shrink; writers wait meanwhile
    #[arg(long, conflicts_with = "dry_run")]
    rebuild: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let dry_run = args.dry_run;
    let options = PruneOptions {
        age: args.older_than,
        dry_run,
        keep_audit: args.keep_audit,
        rebuild: args.rebuild,
    };
    if !dry_run {
        context.check_writable()?;
    }
    if context.names_other_source() {
        let message = "only the local store can be pruned";
        let hint = "Leave out --source. To prune a server's store, run this on the server.";
        return Err(Refusal::new(Code::NotOffered, message, hint));
    }
    let mut last_report = Instant::now();
    let report_progress = move |runs| {
        if last_report.elapsed() >= PROGRESS_EVERY {
            output::note(&format!("{} so far", text::count(runs, "run")));
            last_report = Instant::now();
        }
    };
    let pruned = context
        .local
        .run_blocking(move |engine, who| engine.prune(who, options, report_progress))
        .await?;
    if context.flags.json {
        output::json(&pruned);
        return Ok(Exit::Done);
    }

    let removed = if dry_run { "Would remove" } else { "Removed" };
    let runs = text::count(pruned.runs, "run");
    let artifacts = text::count(pruned.artifacts, "artifact");
    let size = text::size(pruned.artifact_bytes);
    output::line(&format!("{removed} {runs} and {artifacts} ({size})."));
    if pruned.database_bytes > 0 {
        output::line(&format!(
            "The database has shrunk by {}.",
            text::size(pruned.database_bytes)
        ));
    }
    if pruned.chains_kept > 0 {
        let chains = text::count(pruned.chains_kept, "chain");
        output::line(&format!(
            "Kept {chains} with a recent or unfinished attempt."
        ));
    }
    for warning in &pruned.warnings {
        output::note(&format!("warning: {warning}"));
    }
    Ok(Exit::Done)
}
