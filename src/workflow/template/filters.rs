//! Jinja's filters, as in `x | sort`, adapted to spelled numbers and missing variables.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value};

use super::undefined::{is_missing, is_strict};
use super::{coerce, number, stock};

/// One use of a filter in a template.
struct FilterCall<'a> {
    state: &'a State<'a, 'a>,
    filter: &'static str,
    /// The value to filter, and then the filter's arguments.
    args: Vec<Value>,
}

/// Prepares a call's arguments, and passes it on to minijinja's own filter.
type Wrapper = fn(FilterCall) -> Result<Value, Error>;

/// Each wrapper, and the filters that go through it. Other filters are used unchanged.
const WRAPPERS: &[(Wrapper, &[&str])] = &[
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
    (sorting, &["dictsort", "max", "min", "sort", "unique"]),
    (group_by, &["groupby"]),
    (with_numeric_arguments, &["batch", "indent", "slice"]),
    (join, &["join"]),
    (format, &["format"]),
    (to_json, &["tojson"]),
];

pub fn register(environment: &mut Environment<'static>) {
    for (wrapper, filters) in WRAPPERS {
        for filter in *filters {
            let wrapped = move |state: &State, value: Value, rest: Rest<ValueOrKwargs>| {
                let mut args = vec![value];
                args.extend(rest.0.into_iter().map(Value::from));
                wrapper(FilterCall {
                    state,
                    filter,
                    args,
                })
            };
            environment.add_filter(*filter, wrapped);
        }
    }
}

impl FilterCall<'_> {
    fn run_stock_filter(&self) -> Result<Value, Error> {
        let environment = if is_strict(self.state) {
            &stock::STRICT
        } else {
            &stock::LENIENT
        };
        environment
            .empty_state()
            .apply_filter(self.filter, &self.args)
    }
}

fn on_text(mut call: FilterCall) -> Result<Value, Error> {
    // In a strict template a missing value stays missing, for `default` to replace or a test to
    // refuse. Elsewhere it counts as empty text.
    if is_strict(call.state) && is_missing(&call.args[0]) {
        return Ok(Value::UNDEFINED);
    }
    call.args[0] = coerce::printable(&call.args[0]);
    call.run_stock_filter()
}

fn on_numbers(mut call: FilterCall) -> Result<Value, Error> {
    let operand = number::for_arithmetic(&call.args[0]);
    call.args[0] = coerce::map_numbers(call.state, &operand, &number::ordinary)?;
    with_numeric_arguments(call)
}

fn with_numeric_arguments(mut call: FilterCall) -> Result<Value, Error> {
    for arg in &mut call.args[1..] {
        *arg = number::ordinary(arg);
    }
    call.run_stock_filter()
}

fn sorting(mut call: FilterCall) -> Result<Value, Error> {
    let any_spelled = Cell::new(false);
    let sortable = coerce::map_numbers(call.state, &call.args[0], &|number| {
        if number::is_spelled(number) {
            any_spelled.set(true);
        }
        number::to_sortable(number)
    })?;
    // Convert only when needed: a spelled number sorts after text, and an ordinary one before it.
    if !any_spelled.get() {
        return call.run_stock_filter();
    }
    call.args[0] = sortable;
    let sorted = call.run_stock_filter()?;
    coerce::map_numbers(call.state, &sorted, &number::from_sortable)
}

/// Unlike [`sorting`], it leaves the result alone: copying a group would lose its attributes.
fn group_by(mut call: FilterCall) -> Result<Value, Error> {
    call.args[0] = coerce::map_numbers(call.state, &call.args[0], &number::to_sortable)?;
    call.run_stock_filter()
}

/// If any item is missing, so is the joined text.
fn join(mut call: FilterCall) -> Result<Value, Error> {
    if matches!(call.args[0].kind(), ValueKind::Seq | ValueKind::Iterable) {
        let mut items = Vec::new();
        for item in call.args[0].try_iter()? {
            call.state.consume_fuel(1)?;
            items.push(item);
        }
        if items.iter().any(is_missing) {
            return Ok(Value::UNDEFINED);
        }
        call.args[0] = items.iter().map(coerce::printable).collect();
    }
    call.run_stock_filter()
}

/// `%s` should print a number as it is spelled, but `%.2f` accepts only an ordinary number. So each
/// spelled number is tried in turn, and kept if the format accepts it.
fn format(mut call: FilterCall) -> Result<Value, Error> {
    if call.args.iter().any(is_missing) {
        return Ok(Value::UNDEFINED);
    }
    let originals = call.args.clone();
    call.args = originals.iter().map(number::ordinary).collect();
    for (index, original) in originals.into_iter().enumerate() {
        if number::is_spelled(&original) {
            let ordinary = std::mem::replace(&mut call.args[index], original);
            if call.run_stock_filter().is_err() {
                call.args[index] = ordinary;
            }
        }
    }
    call.run_stock_filter()
}

/// minijinja would write a spelled number as a JSON string. So each is put between two markers,
/// and afterwards the markers are removed along with the quotes around them.
fn to_json(mut call: FilterCall) -> Result<Value, Error> {
    // Random, so that no text in the value can contain it.
    let marker = format!("#{:x}#", RandomState::new().hash_one(0));
    let add_markers = |number: &Value| {
        if number::is_spelled(number) {
            Value::from(format!("{marker}{number}{marker}"))
        } else {
            number.clone()
        }
    };
    call.args[0] = coerce::map_numbers(call.state, &call.args[0], &add_markers)?;
    let marked = call.run_stock_filter()?.to_string();
    let json = marked
        .replace(&format!("\"{marker}"), "")
        .replace(&format!("{marker}\""), "");
    Ok(Value::from(json))
}
