//! Accepts connections, and drops those that stall.

use std::io::{ErrorKind, Result};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep, timeout};

use super::{Listener, Server};

/// Leaves room for the store's own files under the usual limit of 1,024 descriptors.
const CONNECTIONS: usize = 768;
/// For a TLS handshake, for a request's head, and for an idle connection.
const HEAD_TIME: Duration = Duration::from_secs(15);
const BUFFER_BYTES: usize = 64 << 10;
const STALL: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(2);
const GRACE: Duration = Duration::from_secs(10);

pub async fn accept(server: &Arc<Server>, Listener { mut tcp, tls, .. }: Listener, router: Router) {
    let mut open = JoinSet::new();
    loop {
        let (socket, _) = tokio::select! {
            accepted = axum::serve::Listener::accept(&mut tcp), if open.len() < CONNECTIONS => accepted,
            Some(_) = open.join_next() => continue,
            () = server.stopped() => break,
        };
        let (server, router, tls) = (server.clone(), router.clone(), tls.clone());
        open.spawn(async move {
            socket.set_nodelay(true)?;
            let socket = Impatient {
                socket,
                stalled: None,
            };
            match tls {
                Some(tls) => {
                    converse(
                        &server,
                        timeout(HEAD_TIME, tls.accept(socket)).await??,
                        router,
                    )
                    .await
                }
                None => converse(&server, socket, router).await,
            }
        });
    }
    drop(tcp);
    drop(timeout(GRACE, async { while open.join_next().await.is_some() {} }).await);
}

async fn converse(
    server: &Server,
    mut io: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
) -> Result<()> {
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .max_buf_size(BUFFER_BYTES);
        let mut connection =
            pin!(http.serve_connection(TokioIo::new(&mut io), TowerToHyperService::new(router)));
        tokio::select! {
            _ = connection.as_mut() => {}
            () = server.stopped() => {
                connection.as_mut().graceful_shutdown();
                return connection.await.map_err(std::io::Error::other);
            }
        }
    }
    // Closing on an unread body would reset the connection, and the client would never see why it was refused.
    let linger = async {
        drop(io.shutdown().await);
        tokio::io::copy(&mut io, &mut tokio::io::sink())
            .await
            .map(drop)
    };
    timeout(LINGER, linger).await?
}

/// A socket whose writes fail once the other end has taken nothing for [`STALL`].
struct Impatient {
    socket: TcpStream,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(context, bytes);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        ready!(
            self.stalled
                .get_or_insert_with(|| Box::pin(sleep(STALL)))
                .as_mut()
                .poll(context)
        );
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
