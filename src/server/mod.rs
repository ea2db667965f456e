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
mod metrics;
mod notifier;
mod openapi;
mod request;
mod response;
mod routes;
mod shared_inbox;
mod state;
mod traffic;

use std::num::NonZeroU32;
use std::sync::Arc;

pub use self::listen::{Listener, Settings, TlsFiles};
use self::state::Server;
use crate::model::Result;
use crate::source::Local;

/// For each token. 100 consoles that share one make a few hundred requests a second on a busy store.
pub const REQUESTS_PER_SECOND: NonZeroU32 = NonZeroU32::new(2_000).unwrap();

/// Serves until `stop`, then lets requests finish. Runs go on in their own drivers either way.
pub async fn serve(
    local: Local,
    listener: Listener,
    requests_per_second: NonZeroU32,
    log: fn(&str),
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let server = Arc::new(Server::new(local, requests_per_second, log).await?);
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
