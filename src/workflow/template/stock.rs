//! minijinja with nothing changed. Our filters and tests prepare their arguments, and then call
//! the originals here.

use std::sync::LazyLock;

use minijinja::{Environment, UndefinedBehavior};

/// How many instructions a template may run: plenty for a real one, and an end to a runaway loop.
pub const FUEL: u64 = 2_000_000;

pub static LENIENT: LazyLock<Environment> =
    LazyLock::new(|| environment(UndefinedBehavior::Chainable));
pub static STRICT: LazyLock<Environment> = LazyLock::new(|| environment(UndefinedBehavior::Strict));

pub fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(FUEL));
    environment.set_undefined_behavior(undefined);
    environment
}
