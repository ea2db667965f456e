//! `holdpoint` with no command, which opens the console.

use std::io::IsTerminal;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::config::Config;
use crate::console::{self, Opening, Options};
use crate::model::Result;

pub async fn run(context: &Context, opening: Option<Opening>) -> Result<Exit> {
    if !has_terminal() {
        return Ok(explain_no_terminal());
    }
    let options = Options {
        sources: context.sources_to_watch()?,
        me: context.who.name.clone(),
        read_only: context.flags.read_only,
        config: Config::load()?,
        opening,
    };
    console::open(options).await?;
    Ok(Exit::Done)
}

pub fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

pub fn explain_no_terminal() -> Exit {
    output::note(
        "The console needs a terminal. In a script, list what waits with `holdpoint gates --json`\n\
         and decide with `holdpoint answer GATE`; `holdpoint --help` has the rest.",
    );
    Exit::Usage
}
