use super::{Context, Exit};
use crate::model::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(_context: &Context, command: Command) -> Result<Exit> {
    match command {}
}
