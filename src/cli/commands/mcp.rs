//! `holdpoint mcp`.

use std::sync::Arc;
use std::time::Duration;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::mcp;
use crate::model::Result;
use crate::source::{LOCAL, Source};

const CLOCK_RETRY: Duration = Duration::from_secs(5);

pub async fn run(context: &Context) -> Result<Exit> {
    let source = context.source_for_assistants()?.unwrap_or(LOCAL).into();
    let mut context = context.clone();
    context.flags.sources = vec![source];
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
    Ok(context.for_assistant(assistant).sources()?.first().clone())
}

async fn keep_time(source: Arc<dyn Source>) {
    while let Err(refusal) = source.keep_time().await {
        output::note(&format!("warning: the clock did not tick: {refusal}"));
        tokio::time::sleep(CLOCK_RETRY).await;
    }
}
