//! The HTTP door: `holdpoint serve`. It verifies who is calling, and leaves every other rule to the engine.

mod caller;
mod chores;
mod connection;
mod input;
mod listen;
mod lists;
mod openapi;
mod reading;
mod reply;
mod route;
mod routes;
mod streams;
mod writing;

use std::sync::Arc;

use tokio::sync::{Notify, watch};

pub use self::listen::{Listener, Settings};
use self::lists::Lists;
use self::streams::Feed;
use crate::model::Result;
use crate::source::Local;

/// What all requests share.
struct Server {
    local: Local,
    feed: Feed,
    lists: Lists,
    /// Rung when a delivery may have been queued.
    queued: Notify,
    stopping: watch::Sender<bool>,
    log: fn(&str),
}

impl Server {
    async fn stopped(&self) {
        drop(
            self.stopping
                .subscribe()
                .wait_for(|stopping| *stopping)
                .await,
        );
    }
}

/// Serves until `stop`, then lets requests finish. Runs go on in their own drivers either way.
pub async fn serve(
    local: Local,
    listener: Listener,
    log: fn(&str),
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let server = Arc::new(Server {
        feed: Feed::new(&local).await?,
        local,
        lists: Lists::new()?,
        queued: Notify::new(),
        stopping: watch::Sender::new(false),
        log,
    });
    let router = route::router(routes::table(), &server);
    let work = async {
        tokio::select! { () = stop => (), () = chores::run(&server) => () }
        server.stopping.send_replace(true);
    };
    tokio::join!(work, connection::accept(&server, listener, router));
    Ok(())
}
