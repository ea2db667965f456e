//! `holdpoint completions` and `holdpoint man`. Both are made from the program's own arguments.

use std::path::PathBuf;

use clap::Command;
use clap_complete::Shell;

use crate::cli::exit::Exit;
use crate::cli::output;
use crate::model::{Refusal, Result};

pub fn completions(mut program: Command, shell: Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "holdpoint", &mut script);
    output::raw(&script);
    Exit::Done
}

/// Prints the program's page, or writes every command's page in `dir`.
pub fn man(program: Command, dir: Option<PathBuf>) -> Result<Exit> {
    if let Some(dir) = dir {
        let cannot_write = |error| Refusal::io(format_args!("write in {}", dir.display()), &error);
        std::fs::create_dir_all(&dir).map_err(cannot_write)?;
        clap_mangen::generate_to(program, &dir).map_err(cannot_write)?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(program)
            .render(&mut page)
            .map_err(|error| Refusal::io("make the page", &error))?;
        output::raw(&page);
    }
    Ok(Exit::Done)
}
