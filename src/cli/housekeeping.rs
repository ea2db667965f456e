//! The commands that look after the store and the installation.

use std::time::{Duration, Instant};

use clap::CommandFactory;

use super::args::Args;
use super::{Context, Exit, output};
use crate::model::{Code, Refusal, Result, text, time};
use crate::source::LOCAL;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Remove old finished runs from the local store, with their scratch folders and artifacts
    Prune {
        /// How long ago a run must have ended, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
        older_than: Duration,
        /// Only count what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Print a completion script
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page, in roff
    Man {
        /// Write it here instead, with a page for each command
        #[arg(long, value_name = "DIR")]
        dir: Option<std::path::PathBuf>,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    let mut page = Vec::new();
    match command {
        Command::Prune {
            older_than,
            dry_run,
        } => return prune(context, older_than, dry_run).await,
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Args::command(), "holdpoint", &mut page)
        }
        Command::Man { dir: None } => clap_mangen::Man::new(Args::command())
            .render(&mut page)
            .map_err(|error| Refusal::io("make the page", &error))?,
        Command::Man { dir: Some(dir) } => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Args::command(), &dir))
            .map_err(|error| Refusal::io(format_args!("write in {}", dir.display()), &error))?,
    }
    output::raw(&page);
    Ok(Exit::Done)
}

async fn prune(context: &Context, age: Duration, dry_run: bool) -> Result<Exit> {
    if !dry_run {
        context.may_write()?;
    }
    if context.flags.sources.iter().any(|source| source != LOCAL) {
        let hint = "Leave out --source. To prune a server's store, run this on the server.";
        return Err(Refusal::new(
            Code::NotOffered,
            "only the local store can be pruned",
            hint,
        ));
    }
    let mut reported = Instant::now();
    let progress = move |runs| {
        if reported.elapsed() >= PROGRESS_EVERY {
            output::note(&format!("{} so far", text::count(runs, "run")));
            reported = Instant::now();
        }
    };
    let pruned = context
        .local
        .blocking(move |engine, who| engine.prune(who, age, dry_run, progress))
        .await?;
    if context.flags.json {
        output::json(&pruned);
        return Ok(Exit::Done);
    }
    output::line(&format!(
        "{} {} and {} ({}).",
        if dry_run { "Would remove" } else { "Removed" },
        text::count(pruned.runs, "run"),
        text::count(pruned.artifacts, "artifact"),
        text::size(pruned.artifact_bytes)
    ));
    if pruned.chains_kept > 0 {
        output::line(&format!(
            "Kept {} with a recent or unfinished attempt.",
            text::count(pruned.chains_kept, "chain")
        ));
    }
    pruned
        .warnings
        .iter()
        .for_each(|warning| output::note(&format!("warning: {warning}")));
    Ok(Exit::Done)
}
