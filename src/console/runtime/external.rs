//! Runs the user's editor or pager on a private file. The caller must release the terminal first.

use std::io::{self, Write};

use tempfile::TempPath;

use crate::files;
use crate::model::{Code, Refusal, Result, text};

/// Returns the text as the editor left it.
pub async fn edit(text: &str, extension: &str) -> Result<String> {
    let editor = program_in("VISUAL").or_else(|| program_in("EDITOR"));
    let editor = editor.as_deref().unwrap_or("vi");
    match run_on_text(editor, text, extension).await {
        Ok(file) => files::read_text(&file),
        Err(error) => Err(failed(editor, "EDITOR", &error)),
    }
}

pub async fn page(text: &str) -> Result<()> {
    let pager = program_in("PAGER");
    let pager = pager.as_deref().unwrap_or("less");
    // A pager may pass escape codes through to the terminal.
    let clean = text::clean(text);
    match run_on_text(pager, &clean, ".txt").await {
        Ok(_) => Ok(()),
        Err(error) => Err(failed(pager, "PAGER", &error)),
    }
}

fn program_in(variable: &str) -> Option<String> {
    let program = std::env::var(variable).ok()?;
    (!program.trim().is_empty()).then_some(program)
}

/// The file is deleted when the returned path is dropped.
async fn run_on_text(program: &str, text: &str, extension: &str) -> io::Result<TempPath> {
    let mut file = tempfile::Builder::new()
        .prefix("holdpoint-")
        .suffix(extension)
        .tempfile()?;
    file.write_all(text.as_bytes())?;
    // `program` may include arguments, so a shell reads it. The path is only ever an argument.
    let status = tokio::process::Command::new("/bin/sh")
        .arg("-c")
        .arg(format!("{program} \"$1\""))
        .arg("sh")
        .arg(file.path())
        .status()
        .await?;
    if !status.success() {
        return Err(io::Error::other(status.to_string()));
    }
    Ok(file.into_temp_path())
}

fn failed(program: &str, variable: &str, error: &io::Error) -> Refusal {
    Refusal::new(
        Code::IoError,
        format!("`{program}` failed ({error})"),
        format!("Nothing was changed. Check ${variable}."),
    )
}
