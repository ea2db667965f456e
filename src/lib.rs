//! A terminal console for workflow runs that wait on a person.
//!
//! The product's promises are its command line, JSON, MCP tools and HTTP routes, so this library
//! offers only the program itself.

mod agent;
mod cli;
mod config;
mod console;
mod engine;
mod files;
mod mcp;
mod model;
mod net;
mod server;
mod source;
mod store;
mod workflow;

pub use cli::main;
