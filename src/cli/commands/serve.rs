//! `holdpoint serve`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde_json::json;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::Result;
use crate::notifications::Target;
use crate::server::{self, Listener, Settings, TlsFiles};
use crate::signals::{SignalKind, listen};

#[derive(clap::Args)]
pub struct Args {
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
    /// How many requests a second each token may make
    #[arg(long, value_name = "N", default_value_t = server::REQUESTS_PER_SECOND)]
    rate_limit: NonZeroU32,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    context.check_writable()?;
    context.check_local_only("serve")?;
    // Found now, while someone is watching.
    Target::load_all(context.local.engine.store.project())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let tls = args.tls_cert.zip(args.tls_key);
    let settings = Settings {
        listen: args.listen,
        tls: tls.map(|(certificate, key)| TlsFiles { certificate, key }),
        allow_plain_http: args.allow_plain_http,
    };
    let listener = Listener::bind(settings).await?;

    let store = &context.local.engine.store;
    // Read in a write transaction, so that a store which cannot be written is refused now.
    let tokens = store.write(|tx| tx.tokens())?;
    if tokens.iter().all(|token| token.revoked_at.is_some()) {
        output::note("Nobody has a token yet. Make one with `holdpoint token add NAME`.");
    }
    if context.flags.json {
        output::json(&json!({"url": listener.url}));
    } else {
        let project = store.project().display();
        output::line(&format!("Serving {project} at {}", listener.url));
    }

    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    server::serve(
        context.local.clone(),
        listener,
        args.rate_limit,
        output::note,
        stop,
    )
    .await?;
    Ok(Exit::Done)
}
