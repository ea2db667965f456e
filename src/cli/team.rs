//! The commands for a team: `serve`, `token`, `emit` and `triggers`.

use std::path::PathBuf;

use jiff::tz::TimeZone;
use serde_json::json;

use super::moving::json_argument;
use super::{Context, Exit, output};
use crate::model::{Code, Emit, Refusal, Result, Time, text};
use crate::server::{self, Listener, Settings};
use crate::signals::{SignalKind, listen};
use crate::source::LOCAL;
use crate::store::team::{Scope, Token};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Offer this project to a team over HTTP, keeping its clock and firing its triggers
    Serve(Serve),
    /// Manage the tokens that `serve` accepts
    #[command(subcommand)]
    Token(TokenCommand),
    /// Publish an event for workflows' triggers to match
    Emit {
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
    },
    /// List triggers, with their next and last firing
    Triggers,
}

#[derive(clap::Args)]
pub struct Serve {
    /// HOST:PORT; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411")]
    listen: String,
    /// Speak TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow plain HTTP beyond loopback, where something else encrypts it
    #[arg(long, conflicts_with = "tls_cert")]
    allow_plain_http: bool,
}

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token for a person, and print it this once
    Add {
        /// The name that its holder acts under, as in [roles]
        #[arg(value_name = "NAME")]
        person: String,
        /// read, decide, start, operate or assistant; repeatable. Every token may read
        #[arg(
            long = "scope",
            value_name = "SCOPE",
            value_delimiter = ',',
            default_value = "read,decide,start,operate"
        )]
        scopes: Vec<Scope>,
    },
    /// List tokens, without their secrets
    List,
    /// Revoke one token by its id, or all of a person's by their name
    Revoke {
        #[arg(value_name = "ID|NAME")]
        which: String,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Serve(flags) => serve(context, flags).await?,
        Command::Token(command) => token(context, command)?,
        Command::Emit {
            from,
            kind,
            key,
            data,
        } => {
            let data =
                json_argument("--data", data.as_deref(), Code::InvalidParams)?.unwrap_or_default();
            emit(
                context,
                Emit {
                    source: from,
                    kind,
                    key,
                    data,
                },
            )
            .await?;
        }
        Command::Triggers => return triggers(context).await,
    }
    Ok(Exit::Done)
}

/// Or a token would be revoked in one store while its holder goes on using another.
fn only_here(context: &Context, command: &str) -> Result<()> {
    if context.flags.sources.iter().all(|source| source == LOCAL) {
        return Ok(());
    }
    let hint = "Run it on the server's machine, in its project, without --source.";
    Err(Refusal::new(
        Code::NotOffered,
        format!("`{command}` works only on a local store"),
        hint,
    ))
}

async fn serve(context: &Context, flags: Serve) -> Result<()> {
    context.may_write()?;
    only_here(context, "serve")?;
    let (mut interrupt, mut terminate) = (
        listen(SignalKind::interrupt())?,
        listen(SignalKind::terminate())?,
    );
    let tls = flags.tls_cert.zip(flags.tls_key);
    let listener = Listener::bind(Settings {
        listen: flags.listen,
        tls,
        allow_plain_http: flags.allow_plain_http,
    })
    .await?;
    let store = &context.local.engine.store;
    // A write, so that a store which takes none is refused now.
    if store
        .write(|tx| tx.tokens())?
        .iter()
        .all(|token| token.revoked_at.is_some())
    {
        output::note("Nobody has a token yet. Make one with `holdpoint token add NAME`.");
    }
    match context.flags.json {
        true => output::json(&json!({"url": listener.url})),
        false => output::line(&format!(
            "Serving {} at {}",
            store.project().display(),
            listener.url
        )),
    }
    let stop = async {
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
    };
    server::serve(context.local.clone(), listener, output::note, stop).await
}

fn token(context: &Context, command: TokenCommand) -> Result<()> {
    only_here(context, "token")?;
    let store = &context.local.engine.store;
    let tokens = match command {
        TokenCommand::List => store.read(|tx| tx.tokens())?,
        TokenCommand::Revoke { which } => store.write(|tx| tx.revoke_tokens(&which))?,
        TokenCommand::Add { person, scopes } => {
            let (token, secret) = store.write(|tx| tx.add_token(&person, scopes))?;
            if context.flags.json {
                output::json(
                    &json!({"token": secret, "id": token.id, "name": token.name, "scopes": token.scopes}),
                );
            } else {
                output::note(&format!(
                    "A token for {} ({}). It is shown only now.",
                    token.name,
                    scopes_of(&token)
                ));
                output::line(&secret);
            }
            return Ok(());
        }
    };
    match tokens.as_slice() {
        _ if context.flags.json => output::json(&tokens),
        [] => output::line("There are no tokens."),
        tokens => output::table(
            ["ID", "NAME", "SCOPES", "CREATED", "REVOKED"],
            tokens.iter().map(|token| {
                let (created, revoked) = (when(Some(token.created_at)), when(token.revoked_at));
                [
                    token.id.clone(),
                    token.name.clone(),
                    scopes_of(token),
                    created,
                    revoked,
                ]
            }),
        ),
    }
    Ok(())
}

fn scopes_of(token: &Token) -> String {
    token
        .scopes
        .iter()
        .map(|scope| scope.word())
        .collect::<Vec<_>>()
        .join(", ")
}

fn when(time: Option<Time>) -> String {
    time.map(|time| time.clock(Time::now(), &TimeZone::system()))
        .unwrap_or_default()
}

async fn emit(context: &Context, event: Emit) -> Result<()> {
    context.may_write()?;
    let emitted = context.destination()?.emit(event).await?;
    match emitted.workflows.as_slice() {
        _ if context.flags.json => output::json(&emitted),
        _ if emitted.duplicate => {
            output::line("That source has used that key before, so the event was dropped.")
        }
        [] => output::line("No trigger matches that event. `holdpoint triggers` lists them."),
        workflows => output::line(&format!(
            "Queued for `holdpoint serve` to start: {}.",
            text::list(workflows, "and")
        )),
    }
    for fault in &emitted.warnings {
        output::note(&format!(
            "warning: this file's triggers could not be read: {}",
            text::one_line(fault)
        ));
    }
    Ok(())
}

async fn triggers(context: &Context) -> Result<Exit> {
    let sources = context.sources()?;
    let (reached, mut failed) = sources.gather(|source| source.triggers()).await;
    if let Some(refusal) = failed.pop_if(|_| reached.is_empty()) {
        return Err(refusal);
    }
    let all = reached
        .iter()
        .flat_map(|(source, triggers)| triggers.iter().map(|trigger| (source.name(), trigger)));
    if context.flags.json {
        let named = all.map(|(source, trigger)| {
            let mut trigger = json!(trigger);
            trigger["source"] = source.into();
            trigger
        });
        output::json(&named.collect::<Vec<_>>());
    } else if all.clone().next().is_none() {
        output::line("No workflow declares a trigger.");
    } else {
        let rows = all.map(|(source, trigger)| {
            let source = if sources.0.len() > 1 { source } else { "" };
            let run = trigger.last_run.clone().unwrap_or_default().0;
            [
                source.into(),
                trigger.workflow.clone(),
                trigger.on.clone(),
                when(trigger.next),
                when(trigger.last),
                run,
            ]
        });
        output::table(
            ["SOURCE", "WORKFLOW", "ON", "NEXT", "LAST", "LAST RUN"],
            rows,
        );
    }
    failed.iter().for_each(output::complain);
    Ok(if failed.is_empty() {
        Exit::Done
    } else {
        Exit::Failed
    })
}
