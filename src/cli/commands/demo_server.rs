//! `holdpoint demo --team`: the demo's project behind a real server, on a free port of loopback.

use std::sync::Arc;

use crate::config::{SourceKind, SourceSpec};
use crate::files;
use crate::model::permissions::Scope;
use crate::model::{Actor, Result, Who};
use crate::server::{self, Listener, Settings};
use crate::source::{self, Local, Source};

/// Gives `work` the server as a source, with a token for `me`, and serves until it is done.
pub async fn serve_while(
    local: &Local,
    me: &str,
    work: impl AsyncFnOnce(Arc<dyn Source>) -> Result<()>,
) -> Result<()> {
    let settings = Settings {
        listen: "127.0.0.1:0".into(),
        tls: None,
        allow_plain_http: false,
    };
    let listener = Listener::bind(settings).await?;
    let store = &local.engine.store;
    let scopes = vec![Scope::Decide, Scope::Start, Scope::Operate];
    let (_, secret) = store.write(|tx| tx.add_token(me, scopes, None))?;
    let token_file = store.project().join("token");
    files::replace(&token_file, &secret)?;
    let settings = [
        ("kind".into(), SourceKind::Holdpoint.to_string()),
        ("url".into(), listener.url.clone()),
        ("token_file".into(), token_file.display().to_string()),
    ];
    let source = source::connect(
        &SourceSpec::new("team", settings.into())?,
        &Who::new(me, Actor::Person),
        &local.engine,
    )?;

    let mut result = Ok(());
    let until_done = async { result = work(source).await };
    // A warning would be written over the console.
    server::serve(
        local.clone(),
        listener,
        server::REQUESTS_PER_SECOND,
        |_| {},
        until_done,
    )
    .await?;
    result
}
