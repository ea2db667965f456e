//! Jinja's tests, as in `x is even`, adapted to spelled numbers and missing variables.

use minijinja::value::Rest;
use minijinja::{Environment, Error, State, Value};

use super::{coerce, number, stock, undefined};

/// The test that `select`, `reject` and their `attr` forms use when the template names none.
pub const IS_TRUTHY: &str = "holds";

/// Tests that only need their arguments turned into ordinary numbers.
const PLAIN_TESTS: &[&str] = &[
    "boolean",
    "divisibleby",
    "endingwith",
    "even",
    "false",
    "float",
    "ge",
    "greaterthan",
    "gt",
    "int",
    "integer",
    "iterable",
    "le",
    "lessthan",
    "lower",
    "lt",
    "mapping",
    "none",
    "number",
    "odd",
    "sameas",
    "sequence",
    "startingwith",
    "string",
    "true",
    "upper",
    "<",
    "<=",
    ">",
    ">=",
];

pub fn register(environment: &mut Environment<'static>) {
    for name in PLAIN_TESTS {
        add_test(environment, name, |args| {
            let args: Vec<_> = args.iter().map(number::ordinary).collect();
            run_stock_test(name, &args)
        });
    }
    for name in ["eq", "equalto", "=="] {
        add_test(environment, name, move |args| match args {
            [left, right] => Ok(are_equal(left, right)),
            _ => run_stock_test(name, args),
        });
    }
    for name in ["ne", "!="] {
        add_test(environment, name, move |args| match args {
            [left, right] => Ok(!are_equal(left, right)),
            _ => run_stock_test(name, args),
        });
    }
    add_test(environment, IS_TRUTHY, |args| {
        Ok(args.iter().all(Value::is_true))
    });
    add_test(environment, "in", |args| match args {
        [item, collection] => {
            let item = coerce::matching_member(item, collection);
            run_stock_test("in", &[item, collection.clone()])
        }
        _ => run_stock_test("in", args),
    });
}

/// Adds a test that refuses a missing argument in a strict template. minijinja's own would not.
fn add_test(
    environment: &mut Environment<'static>,
    name: &'static str,
    test: impl Fn(&[Value]) -> Result<bool, Error> + Send + Sync + 'static,
) {
    environment.add_test(name, move |state: &State, args: Rest<Value>| {
        for arg in args.iter() {
            undefined::check_defined(state, arg)?;
        }
        test(&args)
    });
}

fn run_stock_test(name: &str, args: &[Value]) -> Result<bool, Error> {
    stock::STRICT.empty_state().perform_test(name, args)
}

fn are_equal(left: &Value, right: &Value) -> bool {
    left == right || number::same_number(left, right)
}
