//! The HTTP door: `holdpoint serve`. It verifies who is calling and checks their token's scopes.
//! Every other rule is the engine's.
//!
//! Start at [`routes`], which lists every endpoint and its handler.

mod background;
mod body;
mod call;
mod caller;
mod change_feed;
mod connection;
mod endpoint;
mod handlers;
mod idempotency;
mod list_queue;
mod listen;
mod openapi;
mod request;
mod response;
mod routes;
mod state;

use std::sync::Arc;

pub use self::listen::{Listener, Settings, TlsFiles};
use self::state::Server;
use crate::model::Result;
use crate::source::Local;

/// Serves until `stop`, then lets requests finish. Runs go on in their own drivers either way.
pub async fn serve(
    local: Local,
    listener: Listener,
    log: fn(&str),
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let server = Arc::new(Server::new(local, log).await?);
    let router = endpoint::router(routes::table(), &server);
    let work_until_stopped = async {
        tokio::select! {
            () = stop => {}
            () = background::run(&server) => {}
        }
        server.stop();
    };
    let accept = connection::accept(&server, listener, router);
    tokio::join!(work_until_stopped, accept);
    Ok(())
}
