//! `holdpoint backup`.

use std::path::PathBuf;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Result, text};

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder; to restore, put it in place of .holdpoint
    dir: PathBuf,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    context.check_local_only("backup")?;
    let store = &context.local.engine.store;
    let backup = store.back_up(&context.cwd.join(&args.dir))?;
    if context.flags.json {
        output::json(&backup);
    } else {
        let runs = text::count(backup.runs, "run");
        let files = text::count(backup.files, "file");
        let size = text::size(backup.bytes);
        let dir = args.dir.display();
        output::line(&format!("Backed up {runs} and {files} ({size}) in {dir}."));
        for path in &backup.left_out {
            output::line(&format!("Left out {path}, which you may not read."));
        }
    }
    Ok(Exit::Done)
}
