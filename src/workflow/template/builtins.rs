//! The engine's filters and tests, taught about spelled numbers and undefined values.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use super::number;

/// Enough for any honest template, and a bound on a runaway loop.
pub const FUEL: u64 = 2_000_000;

/// The test that `select` and its kin apply when they are given none.
pub const IS_TRUE: &str = "holds";

const TESTS: &[&str] = &[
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

// The engine as it comes, for our filters and tests to call its own.
static LENIENT: LazyLock<Environment> = LazyLock::new(|| stock(UndefinedBehavior::Chainable));
static STRICT: LazyLock<Environment> = LazyLock::new(|| stock(UndefinedBehavior::Strict));

/// One call of one of the engine's own filters.
struct Call<'a> {
    state: &'a State<'a, 'a>,
    filter: &'static str,
    /// The value to filter, and then the filter's arguments.
    args: Vec<Value>,
}

type Wrapper = fn(Call) -> Result<Value, Error>;

const FILTERS: &[(Wrapper, &[&str])] = &[
    (
        on_text,
        &[
            "capitalize",
            "lower",
            "replace",
            "string",
            "title",
            "trim",
            "upper",
        ],
    ),
    (on_numbers, &["abs", "float", "int", "round", "sum"]),
    (in_order, &["dictsort", "max", "min", "sort", "unique"]),
    (grouped, &["groupby"]),
    (counted, &["batch", "indent", "slice"]),
    (joined, &["join"]),
    (formatted, &["format"]),
    (as_json, &["tojson"]),
];

fn stock(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(FUEL));
    environment.set_undefined_behavior(undefined);
    environment
}

pub fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = stock(undefined);
    for (wrapper, filters) in FILTERS {
        for filter in *filters {
            environment.add_filter(
                *filter,
                move |state: &State, value: Value, more: Rest<ValueOrKwargs>| {
                    let args = std::iter::once(value)
                        .chain(more.0.into_iter().map(Value::from))
                        .collect();
                    wrapper(Call {
                        state,
                        filter,
                        args,
                    })
                },
            );
        }
    }
    for name in TESTS {
        add_test(&mut environment, name, |args| {
            let args: Vec<_> = args.iter().map(number::ordinary).collect();
            STRICT.empty_state().perform_test(name, &args)
        });
    }
    for (name, wanted) in [
        ("eq", true),
        ("equalto", true),
        ("==", true),
        ("ne", false),
        ("!=", false),
    ] {
        add_test(&mut environment, name, move |args| match args {
            [a, b] => Ok((a == b || number::same(a, b)) == wanted),
            _ => STRICT.empty_state().perform_test(name, args),
        });
    }
    add_test(&mut environment, IS_TRUE, |args| {
        Ok(args.iter().all(Value::is_true))
    });
    environment.add_function("range", |args: Rest<Value>| {
        let args: Vec<_> = args.iter().map(number::ordinary).collect();
        Value::from_function(minijinja::functions::range).call(&mut LENIENT.empty_state(), &args)
    });
    add_test(&mut environment, "in", |args| match args {
        [item, all] => STRICT
            .empty_state()
            .perform_test("in", &[as_listed(item, all), all.clone()]),
        _ => STRICT.empty_state().perform_test("in", args),
    });
    environment
}

/// A name that has no value. `{{ 'x' if false }}` is undefined too, but on purpose, and reads as nothing.
pub fn is_missing(value: &Value) -> bool {
    value.is_undefined()
        && STRICT
            .empty_state()
            .apply_filter("string", std::slice::from_ref(value))
            .is_err()
}

/// The member of `all` that is the same number as `item`; failing that, `item`.
pub fn as_listed(item: &Value, all: &Value) -> Value {
    let members = all
        .as_object()
        .and_then(|all| all.try_iter())
        .into_iter()
        .flatten();
    members
        .take(FUEL as usize)
        .find(|member| number::same(item, member))
        .unwrap_or_else(|| item.clone())
}

/// `left ~ right`. Text made from a missing name is missing too, or `'builds/' ~ steps.typo` would be `builds/`.
pub fn join_text(state: &State, left: &Value, right: &Value) -> Value {
    let text = format!("{}{}", as_printed(left), as_printed(right));
    // Outside a route, `name ~ ''` is a way to ask for empty text.
    let is_asked_for = text.is_empty() && state.undefined_behavior() != UndefinedBehavior::Strict;
    if (is_missing(left) || is_missing(right)) && !is_asked_for {
        Value::UNDEFINED
    } else {
        Value::from(text)
    }
}

/// The engine would write `True` for a step that printed `true`, and `None` for null.
fn as_printed(value: &Value) -> Value {
    match value.kind() {
        ValueKind::Bool => Value::from(value.is_true().to_string()),
        ValueKind::None => Value::from(""),
        _ => value.clone(),
    }
}

/// Where undefined is an error, it is one for a test too. The engine lets tests pass it.
fn add_test(
    environment: &mut Environment<'static>,
    name: &'static str,
    test: impl Fn(&[Value]) -> Result<bool, Error> + Send + Sync + 'static,
) {
    environment.add_test(name, move |state: &State, args: Rest<Value>| {
        args.iter().try_for_each(|arg| refuse_missing(state, arg))?;
        test(&args)
    });
}

impl Call<'_> {
    fn apply(&self) -> Result<Value, Error> {
        let stock = if self.state.undefined_behavior() == UndefinedBehavior::Strict {
            &STRICT
        } else {
            &LENIENT
        };
        stock.empty_state().apply_filter(self.filter, &self.args)
    }

    fn each_number(&self, value: &Value, change: &dyn Fn(&Value) -> Value) -> Result<Value, Error> {
        each_number(self.state, value, change)
    }
}

/// `value` with each number in it, however deep, put through `change`. In a route, nothing in it may be missing.
pub fn each_number(
    state: &State,
    value: &Value,
    change: &dyn Fn(&Value) -> Value,
) -> Result<Value, Error> {
    state.consume_fuel(1)?;
    match value.kind() {
        _ if number::is_number(value) => Ok(change(value)),
        ValueKind::Seq | ValueKind::Iterable => value
            .try_iter()?
            .map(|item| each_number(state, &item, change))
            .collect(),
        ValueKind::Map => {
            let mut pairs = Vec::new();
            for key in value.try_iter()? {
                let item = each_number(state, &value.get_item(&key)?, change)?;
                pairs.push((key, item));
            }
            Ok(Value::from_pairs(pairs))
        }
        _ => refuse_missing(state, value).map(|()| value.clone()),
    }
}

fn refuse_missing(state: &State, value: &Value) -> Result<(), Error> {
    if state.undefined_behavior() == UndefinedBehavior::Strict && is_missing(value) {
        return Err(Error::from(ErrorKind::UndefinedError));
    }
    Ok(())
}

/// For a filter whose arguments are counts.
fn counted(mut call: Call) -> Result<Value, Error> {
    call.args[1..]
        .iter_mut()
        .for_each(|arg| *arg = number::ordinary(arg));
    call.apply()
}

/// Its groups have names of their own, which [`in_order`] would lose.
fn grouped(mut call: Call) -> Result<Value, Error> {
    call.args[0] = call.each_number(&call.args[0], &number::sortable)?;
    call.apply()
}

fn on_text(mut call: Call) -> Result<Value, Error> {
    // In a route it stays missing, for `default` to replace or a test to refuse. Elsewhere it counts as empty.
    if refuse_missing(call.state, &call.args[0]).is_err() {
        return Ok(Value::UNDEFINED);
    }
    call.args[0] = as_printed(&call.args[0]);
    call.apply()
}

fn joined(mut call: Call) -> Result<Value, Error> {
    if call.args[0].kind() == ValueKind::Seq || call.args[0].kind() == ValueKind::Iterable {
        let items = call.args[0]
            .try_iter()?
            .map(|item| call.state.consume_fuel(1).map(|()| item));
        let items = items.collect::<Result<Vec<_>, _>>()?;
        if items.iter().any(is_missing) {
            return Ok(Value::UNDEFINED);
        }
        call.args[0] = items.iter().map(as_printed).collect();
    }
    call.apply()
}

fn on_numbers(mut call: Call) -> Result<Value, Error> {
    call.args[0] = call.each_number(&number::operand(&call.args[0]), &number::ordinary)?;
    counted(call)
}

fn in_order(mut call: Call) -> Result<Value, Error> {
    let any_spelled = Cell::new(false);
    let sortable = call.each_number(&call.args[0], &|number| {
        any_spelled.set(any_spelled.get() || number::is_spelled(number));
        number::sortable(number)
    })?;
    // Left alone where possible, since the spelled form sorts after text and an ordinary number before it.
    if !any_spelled.get() {
        return call.apply();
    }
    call.args[0] = sortable;
    call.each_number(&call.apply()?, &number::simplest)
}

/// `%s` takes a number as it is spelled, and `%.2f` takes only an ordinary one.
fn formatted(mut call: Call) -> Result<Value, Error> {
    if call.args.iter().any(is_missing) {
        return Ok(Value::UNDEFINED);
    }
    let given = call.args.clone();
    call.args = given.iter().map(number::ordinary).collect();
    for (n, spelled) in given
        .into_iter()
        .enumerate()
        .filter(|(_, arg)| number::is_spelled(arg))
    {
        let ordinary = std::mem::replace(&mut call.args[n], spelled);
        if call.apply().is_err() {
            call.args[n] = ordinary;
        }
    }
    call.apply()
}

/// The engine writes a spelled number as a string, so each goes in between marks, and loses its quotes afterwards.
fn as_json(mut call: Call) -> Result<Value, Error> {
    // Random, so that no text in the value can hold it.
    let mark = format!("#{:x}#", RandomState::new().hash_one(0));
    let marked = |number: &Value| match number::is_spelled(number) {
        true => Value::from(format!("{mark}{number}{mark}")),
        false => number.clone(),
    };
    call.args[0] = call.each_number(&call.args[0], &marked)?;
    let json = call.apply()?.to_string();
    Ok(Value::from(
        json.replace(&format!("\"{mark}"), "")
            .replace(&format!("{mark}\""), ""),
    ))
}
