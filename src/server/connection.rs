//! Accepts connections, and drops those that stall.

use std::io::{ErrorKind, Result};
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::listen::Listener;
use super::state::Server;
use hyper::Request;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};

/// Under the usual limit of 1,024 descriptors, this leaves room for bodies and the store's own files.
const MAX_CONNECTIONS: usize = 768;
const DESCRIPTORS: u64 = 2_048;
/// The time allowed for a TLS handshake, for a request's headers, and for an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(15);
const BUFFER_BYTES: usize = 64 << 10;
/// How long a client may take none of what we are sending it.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a closing connection's unread bytes are read and thrown away.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long requests have to finish once the server is told to stop.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves connections until the server stops.
pub async fn accept(server: &Arc<Server>, listener: Listener, router: Router) {
    raise_descriptor_limit();
    let mut tcp = listener.tcp;
    let mut connections = JoinSet::new();
    loop {
        let has_room = connections.len() < MAX_CONNECTIONS;
        let (socket, _) = tokio::select! {
            // axum's `accept` waits out errors such as having no descriptor left.
            accepted = axum::serve::Listener::accept(&mut tcp), if has_room => accepted,
            Some(_) = connections.join_next() => continue,
            () = server.stopped() => break,
        };
        let tls = listener.tls.clone();
        connections.spawn(serve_socket(server.clone(), socket, tls, router.clone()));
    }
    // Refuse new connections while the open ones finish.
    drop(tcp);
    let all_closed = async { while connections.join_next().await.is_some() {} };
    let _ = timeout(SHUTDOWN_TIMEOUT, all_closed).await;
}

/// A long reply waits for its client in a file, so each connection may need a second descriptor.
fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = DESCRIPTORS.min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        // The server works under the old limit too.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

async fn serve_socket(
    server: Arc<Server>,
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
) -> Result<()> {
    socket.set_nodelay(true)?;
    let address = socket.peer_addr()?.ip();
    let socket = TimedSocket {
        socket,
        write_deadline: None,
    };
    match tls {
        Some(tls) => {
            let encrypted = timeout(HEADER_TIMEOUT, tls.accept(socket)).await??;
            serve_http(&server, encrypted, address, router).await
        }
        None => serve_http(&server, socket, address, router).await,
    }
}

async fn serve_http(
    server: &Server,
    mut io: impl AsyncRead + AsyncWrite + Unpin,
    address: IpAddr,
    router: Router,
) -> Result<()> {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(BUFFER_BYTES);
    // The connection borrows `io` until the end of this block.
    {
        let router = TowerToHyperService::new(router);
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(address);
            router.call(request)
        });
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut io), service));
        tokio::select! {
            _ = connection.as_mut() => {}
            () = server.stopped() => {
                connection.as_mut().graceful_shutdown();
                return connection.await.map_err(std::io::Error::other);
            }
        }
    }
    timeout(DRAIN_TIMEOUT, drain(io)).await?
}

/// Reads whatever the client is still sending. Closing with a body unread would reset the
/// connection, and the client would never see why its request was refused.
async fn drain(mut io: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
    let _ = io.shutdown().await;
    tokio::io::copy(&mut io, &mut tokio::io::sink()).await?;
    Ok(())
}

/// A socket whose writes fail once the other end has taken nothing for [`WRITE_TIMEOUT`].
struct TimedSocket {
    socket: TcpStream,
    /// Set while a write is waiting.
    write_deadline: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for TimedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for TimedSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(context, bytes);
        if written.is_ready() {
            self.write_deadline = None;
            return written;
        }
        let new_deadline = || Box::pin(sleep(WRITE_TIMEOUT));
        let deadline = self.write_deadline.get_or_insert_with(new_deadline);
        ready!(deadline.as_mut().poll(context));
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
