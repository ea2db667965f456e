//! `holdpoint emit`.

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::json_argument::json_argument;
use crate::cli::output;
use crate::model::{Code, Emit, Result, text};

#[derive(clap::Args)]
pub struct Args {
    /// Where it comes from, such as github
    #[arg(value_name = "SOURCE")]
    from: String,
    /// What happened, such as push
    #[arg(value_name = "TYPE")]
    kind: String,
    /// A second event with the same source and key is dropped
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
    /// JSON, @FILE, or - for stdin
    #[arg(long, value_name = "JSON")]
    data: Option<String>,
    /// Also count this person as an author, who cannot approve where authors are excluded; repeatable
    #[arg(long = "for", value_name = "NAME")]
    authors: Vec<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let data = json_argument("--data", args.data, Code::InvalidParams)?;
    let event = Emit {
        source: args.from,
        kind: args.kind,
        key: args.key,
        data: data.unwrap_or_default(),
        authors: args.authors,
    };
    context.check_writable()?;
    let emitted = context.destination()?.emit(event).await?;

    if context.flags.json {
        output::json(&emitted);
    } else if emitted.duplicate {
        output::line("That source has used that key before, so the event was dropped.");
    } else if emitted.workflows.is_empty() {
        output::line("No trigger matches that event. `holdpoint triggers` lists them.");
    } else {
        let workflows = text::list(&emitted.workflows, "and");
        output::line(&format!(
            "Queued for `holdpoint serve` to start: {workflows}."
        ));
    }
    for fault in &emitted.warnings {
        let fault = text::one_line(fault);
        output::note(&format!(
            "warning: this file's triggers could not be read: {fault}"
        ));
    }
    Ok(Exit::Done)
}
