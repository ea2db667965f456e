//! The commands that open the console.

mod demo;

use std::io::IsTerminal;

use super::{Context, Exit, output};
use crate::config::Config;
use crate::console::{self, Options};
use crate::model::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open the console on a scratch project with real runs waiting
    Demo,
}

pub async fn run(context: &Context, Command::Demo: Command) -> Result<Exit> {
    if !has_terminal() {
        return Ok(Exit::Usage);
    }
    let config = Config {
        notify: Default::default(),
        ..Config::load()?
    };
    let demo = demo::Demo::new(context)?;
    let opened = async {
        let (sources, me) = demo.stage().await?;
        console::open(Options {
            sources,
            me,
            read_only: context.flags.read_only,
            config,
        })
        .await
    };
    let opened = opened.await;
    demo.clear().await;
    opened.map(|()| Exit::Done)
}

pub async fn console(context: &Context) -> Result<Exit> {
    if !has_terminal() {
        return Ok(Exit::Usage);
    }
    let options = Options {
        sources: context.sources()?,
        me: context.who.name.clone(),
        read_only: context.flags.read_only,
        config: Config::load()?,
    };
    console::open(options).await.map(|()| Exit::Done)
}

/// Says what to use instead, if there is none.
fn has_terminal() -> bool {
    let present = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    if !present {
        output::note(
            "The console needs a terminal. In a script, list what waits with `holdpoint gates --json`\nand decide with `holdpoint answer GATE`; `holdpoint --help` has the rest.",
        );
    }
    present
}
