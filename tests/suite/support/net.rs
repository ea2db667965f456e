use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    #[expect(deprecated, reason = "the provider that the product uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .pool_max_idle_per_host(0)
        .build()
        .unwrap()
});

/// Sends a request made from [`CLIENT`]. A body that is not JSON comes back as a string.
pub fn send(request: reqwest::RequestBuilder) -> reqwest::Result<(u16, Value)> {
    RUNTIME.block_on(async {
        let response = request.timeout(super::PATIENCE).send().await?;
        let (status, body) = (response.status().as_u16(), response.text().await?);
        Ok((
            status,
            serde_json::from_str(&body).unwrap_or(Value::String(body)),
        ))
    })
}

/// A free loopback port, with the next two free as well. It is below those that the system hands to
/// outgoing connections, one of which could take it while a slow server starts.
pub fn free_port() -> u16 {
    let is_free = |port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut candidates =
        std::iter::repeat_with(|| 12_000 + (RandomState::new().hash_one(()) % 20_000) as u16);
    candidates
        .find(|port| (*port..port + 3).all(is_free))
        .unwrap()
}

/// A scripted server on a free loopback port. Dropping it closes the port and its connections.
pub struct Fake {
    pub url: String,
    runtime: Option<Runtime>,
}

impl Fake {
    pub fn serve(routes: axum::Router) -> Self {
        Self::with_threads(routes, 1)
    }

    pub fn with_threads(routes: axum::Router, threads: usize) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, routes).await });
        Self {
            url,
            runtime: Some(runtime),
        }
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        self.runtime
            .take()
            .unwrap()
            .shutdown_timeout(Duration::from_secs(5));
    }
}

/// Where the real engines and assistants are installed.
pub fn test_cache() -> PathBuf {
    let home = std::env::var_os("HOME").map(|home| Path::new(&home).join(".cache/holdpoint"));
    let chosen = std::env::var_os("HOLDPOINT_TEST_CACHE").map(PathBuf::from);
    chosen.or(home).unwrap()
}

/// A real engine, started by `tests/engines/NAME/up.sh CACHE DATA PORT` with no runs in it.
pub struct RealEngine {
    pub url: String,
    pub port: u16,
    /// Where its programs are installed.
    pub cache: PathBuf,
    pub data: tempfile::TempDir,
    up: Command,
    child: Child,
}

impl RealEngine {
    /// Returns once `ready` holds. The first start installs the engine, which takes minutes.
    pub fn start(name: &str, env: &[(&str, &str)], ready: impl Fn(&Self) -> bool) -> Self {
        let cache = test_cache().join(name);
        let (port, data) = (free_port(), tempfile::tempdir().unwrap());
        let log = std::fs::File::create(data.path().join("up.log")).unwrap();
        let mut up = Command::new("bash");
        up.arg(format!(
            "{}/tests/engines/{name}/up.sh",
            env!("CARGO_MANIFEST_DIR")
        ))
        .arg(&cache)
        .arg(data.path());
        up.arg(port.to_string())
            .envs(env.iter().copied())
            .process_group(0);
        let child = up
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut engine = Self {
            url: format!("http://127.0.0.1:{port}"),
            port,
            cache,
            data,
            up,
            child,
        };
        engine.wait_until(ready);
        engine
    }

    /// Kills it, with no time to tidy up.
    pub fn kill(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }

    /// After [`Self::kill`], with the same data and ports.
    #[cfg(feature = "temporal-sdk")]
    pub fn start_again(&mut self, ready: impl Fn(&Self) -> bool) {
        self.child = self.up.spawn().unwrap();
        self.wait_until(ready);
    }

    fn wait_until(&mut self, ready: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !ready(self) {
            let alive = self.child.try_wait().unwrap().is_none()
                && began.elapsed() < Duration::from_secs(1_200);
            assert!(
                alive,
                "{:?} did not start:\n{}",
                self.up,
                std::fs::read_to_string(self.data.path().join("up.log")).unwrap()
            );
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

impl Drop for RealEngine {
    fn drop(&mut self) {
        self.kill();
    }
}
