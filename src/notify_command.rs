//! Runs a user's command with a notification on its stdin, for the console and for the server.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;

const TIMEOUT: Duration = Duration::from_secs(30);

/// What it prints is thrown away, since that may hold an address that is secret.
pub async fn run(argv: &[String], folder: &Path, line: &str) -> io::Result<()> {
    let (program, args) = argv.split_first().ok_or(ErrorKind::InvalidInput)?;
    let mut child = tokio::process::Command::new(program)
        .args(args)
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;
    let group = child.id().and_then(|id| Pid::from_raw(id as i32));
    let finish = async {
        if let Some(mut stdin) = child.stdin.take() {
            // A command need not read its input.
            let _ = stdin.write_all(format!("{line}\n").as_bytes()).await;
        }
        child.wait().await
    };
    match tokio::time::timeout(TIMEOUT, finish).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(status) => Err(io::Error::other(status?.to_string())),
        Err(elapsed) => {
            let _ = group.map(|group| kill_process_group(group, Signal::KILL));
            Err(elapsed.into())
        }
    }
}
