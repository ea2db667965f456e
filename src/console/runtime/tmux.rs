//! Reaches the real terminal from inside tmux, which by default keeps a program's clipboard and
//! notification codes to itself.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Keys wait for the copy, so a tmux that hangs is given up on.
const COPY_TIMEOUT: Duration = Duration::from_secs(2);

pub fn is_inside() -> bool {
    std::env::var_os("TMUX").is_some_and(|value| !value.is_empty())
}

/// Has tmux itself set the clipboard. Returns whether it did.
pub async fn copy(text: &str) -> bool {
    let copied = tokio::time::timeout(COPY_TIMEOUT, load_buffer(text)).await;
    matches!(copied, Ok(Ok(true)))
}

async fn load_buffer(text: &str) -> io::Result<bool> {
    let mut tmux = Command::new("tmux")
        .args(["load-buffer", "-w", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut stdin) = tmux.stdin.take() {
        stdin.write_all(text.as_bytes()).await?;
    }
    Ok(tmux.wait().await?.success())
}

/// Wraps escape codes so that tmux sends them on, which it does under `allow-passthrough on`.
pub fn pass_through(codes: &str) -> String {
    format!("\x1bPtmux;{}\x1b\\", codes.replace('\x1b', "\x1b\x1b"))
}
