//! `holdpoint mcp`.

use std::sync::Arc;
use std::time::Duration;

use crate::cli::context::{Context, is_inline_source};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::config::{Config, SourceKind, SourceSpec};
use crate::mcp;
use crate::model::{Actor, Code, Refusal, Result};
use crate::source::{LOCAL, Source};

const CLOCK_RETRY: Duration = Duration::from_secs(5);

pub async fn run(context: &Context) -> Result<Exit> {
    let mut context = context.clone();
    context.flags.sources = vec![source_for_assistants(&context.flags.sources)?];
    let settings = mcp::Settings {
        project: context.local.engine.store.project().into(),
        cwd: context.cwd.clone(),
        read_only: context.flags.read_only,
    };
    // The clock starts before the client has given its name. It acts under its own name anyway.
    tokio::spawn(keep_time(connect_as(&context, "")?));
    let connect = move |assistant: &str| connect_as(&context, assistant);
    mcp::serve(settings, Box::new(connect)).await?;
    Ok(Exit::Done)
}

/// The source as it is seen by this person's assistant.
fn connect_as(context: &Context, assistant: &str) -> Result<Arc<dyn Source>> {
    let mut context = context.clone();
    context.who.actor = Actor::Assistant;
    context.who.assistant = Some(assistant.into());
    context.local = context.local.for_caller(context.who.clone());
    Ok(context.sources()?.first().clone())
}

async fn keep_time(source: Arc<dyn Source>) {
    while let Err(refusal) = source.keep_time().await {
        output::note(&format!("warning: the clock did not tick: {refusal}"));
        tokio::time::sleep(CLOCK_RETRY).await;
    }
}

/// Checks `--source`, and returns its one value. It must be the local store or a holdpoint server:
/// any other engine would take the assistant for the person it works for, and let it approve.
fn source_for_assistants(named: &[String]) -> Result<String> {
    let hint = "Leave --source out, or name one holdpoint server.";
    let flag = match named {
        [] => LOCAL,
        [one] => one,
        _ => {
            let message = "`mcp` serves one source";
            return Err(Refusal::new(Code::InvalidConfig, message, hint));
        }
    };
    if let Some(spec) = spec_of(flag)?
        && spec.kind != SourceKind::Holdpoint
    {
        let message = format!("{} cannot tell an assistant from a person", spec.kind);
        return Err(Refusal::new(Code::NotAllowed, message, hint));
    }
    Ok(flag.into())
}

/// `None` for the local store, and for an unknown name, which connecting will refuse.
fn spec_of(flag: &str) -> Result<Option<SourceSpec>> {
    if flag == LOCAL {
        return Ok(None);
    }
    if is_inline_source(flag) {
        return SourceSpec::parse(flag).map(Some);
    }
    match Config::load()?.sources.remove(flag) {
        Some(settings) => SourceSpec::new(flag, settings).map(Some),
        None => Ok(None),
    }
}
