//! A terminal console for workflow runs that wait on a person.
//!
//! The product's promises are its command line, JSON, MCP tools and HTTP routes, so this library
//! offers only the program itself.

mod agent;
mod cli;
mod config;
mod console;
mod diagnostics;
mod engine;
mod files;
mod hook;
mod machine;
mod mcp;
mod model;
mod net;
mod notifications;
mod notify_command;
mod outside;
#[cfg(test)]
mod parser_tests;
mod server;
mod signals;
mod source;
mod store;
#[cfg(feature = "temporal-sdk")]
mod worker;
mod workflow;

pub use cli::main;

/// Makes a store of invented runs, for `examples/fill.rs` and the benchmarks. `progress` hears how
/// many are done.
#[doc(hidden)]
pub fn fill(
    store: &std::path::Path,
    runs: usize,
    gates: usize,
    progress: impl FnMut(usize),
) -> Result<(), String> {
    let store = store::Store::at(
        std::path::absolute(store).map_err(|error| error.to_string())?,
        false,
    );
    engine::Engine::new(store)
        .and_then(|engine| engine.fill_with_samples(runs, gates, progress))
        .map_err(|refusal| refusal.message)
}
