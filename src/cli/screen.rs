use super::{Context, Exit};
use crate::model::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(_context: &Context, command: Command) -> Result<Exit> {
    match command {}
}

pub async fn console(_context: &Context) -> Result<Exit> {
    Ok(Exit::Usage)
}
