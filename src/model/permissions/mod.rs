//! Who may do what. Every door and the machine ask here, and hold no such rule of their own.

mod actors;
#[cfg(test)]
mod tests;
mod tokens;

pub use actors::*;
pub use tokens::*;
