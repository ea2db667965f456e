//! Where `tracing` output goes, and how much of it there is.

use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;

use crate::model::{Code, Refusal, Result};

const VARIABLE: &str = "HOLDPOINT_LOG";

/// The level that the user asked for, if any.
pub fn level() -> Result<Option<LevelFilter>> {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    let value = value.to_string_lossy();
    if value.trim().is_empty() {
        return Ok(None);
    }
    value.trim().parse().map(Some).map_err(|_| {
        let message = format!("{VARIABLE} is `{value}`, which is not a level");
        let hint = "Set it to off, error, warn, info, debug or trace.";
        Refusal::new(Code::InvalidConfig, message, hint)
    })
}

/// Writes diagnostics to stderr if the user asked for them. Otherwise a command says only what it
/// always says.
pub fn to_stderr_if_asked() -> Result<()> {
    if let Some(level) = level()? {
        // It fails only if the program that embeds this one has its own subscriber.
        let _ = tracing::subscriber::set_global_default(subscriber(level, std::io::stderr));
    }
    Ok(())
}

/// Passes on only holdpoint's own events, since libraries log headers and bodies, which hold tokens
/// and answers.
pub fn subscriber<W>(level: LevelFilter, writer: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(writer);
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(lines).with(ours)
}
