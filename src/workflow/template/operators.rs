//! Jinja's operators, such as `+`, `==` and `in`, adapted to spelled numbers and missing variables.
//!
//! minijinja has no hook for operators. So [`rewrite`] changes a template's compiled instructions:
//! before each operator it puts a call to a function here, which converts the operands.

use minijinja::machinery::Instruction;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, State, Value};

use super::undefined::{Undefined, is_missing, is_strict};
use super::{bounds, coerce, number, predicates};

// The names of our functions. Each has a space in it, so that no template can call or shadow one.
const ARITHMETIC: &str = "to calculate";
const EQUALITY: &str = "to equate";
const ORDERING: &str = "to order";
const MEMBERSHIP: &str = "to find";
const INDEXING: &str = "to look up";
const SLICING: &str = "to slice";
const NEGATION: &str = "to negate";
const CONCATENATION: &str = "join text";
const BOUNDS: &str = "check bounds";
const COLLECTING: &str = "collect items";

/// Tells minijinja to look a filter up by its name.
const NOT_CACHED: u8 = u8::MAX;

/// Adds the functions that rewritten instructions call.
pub fn register(environment: &mut Environment<'static>) {
    environment.add_function(ARITHMETIC, arithmetic_operands);
    environment.add_function(EQUALITY, equality_operands);
    environment.add_function(ORDERING, ordering_operands);
    environment.add_function(MEMBERSHIP, membership_operands);
    environment.add_function(INDEXING, indexing_operands);
    environment.add_function(SLICING, slicing_operands);
    environment.add_function(NEGATION, number::for_arithmetic);
    environment.add_function(CONCATENATION, concatenate);
    environment.add_function(BOUNDS, bounds::checked);
    environment.add_function(COLLECTING, bounds::collected);
}

/// The instructions to run in place of `instruction`.
pub fn rewrite(instruction: Instruction<'_>, undefined: Undefined) -> Vec<Instruction<'_>> {
    use Instruction::*;
    let convert_operands = |function| vec![CallFunction(function, Some(2)), UnpackList(2)];
    // In strict mode `missing.key | default(1)` would fail at `.key`, before it reaches `default`.
    // So the key is looked up in an empty list instead, which gives another undefined value.
    let default_to_empty = || {
        let empty = Value::from(Vec::<Value>::new());
        vec![
            LoadConst(empty),
            ApplyFilter("default", Some(2), NOT_CACHED),
        ]
    };
    let strict = undefined == Undefined::Strict;
    let mut instructions = match instruction {
        StringConcat => return vec![CallFunction(CONCATENATION, Some(2))],
        // Each of these puts values inside another, which a loop could do without end.
        BuildList(Some(_))
        | BuildTuple(_)
        | BuildMap(_)
        | CallFunction("dict" | "namespace", _)
        | ApplyFilter("batch" | "slice" | "groupby" | "items" | "dictsort" | "zip", ..) => {
            return vec![instruction, CallFunction(BOUNDS, Some(1))];
        }
        Add | Sub | Mul | Div | IntDiv | Rem | Pow => convert_operands(ARITHMETIC),
        Eq | Ne => convert_operands(EQUALITY),
        Lt | Lte | Gt | Gte | CompareAndPreserve(_) => convert_operands(ORDERING),
        In => convert_operands(MEMBERSHIP),
        Neg => vec![CallFunction(NEGATION, Some(1))],
        GetAttr(_) if strict => default_to_empty(),
        GetItem if strict => {
            // The key is on top of the stack, and the collection is under it.
            let mut instructions = vec![Swap];
            instructions.extend(default_to_empty());
            instructions.push(Swap);
            instructions.extend(convert_operands(INDEXING));
            instructions
        }
        GetItem => convert_operands(INDEXING),
        Slice => vec![CallFunction(SLICING, Some(4)), UnpackList(4)],
        // Given no test, these filters would treat a missing value as false. Give them ours.
        ApplyFilter(name @ ("select" | "reject"), Some(count @ 1), cache)
        | ApplyFilter(name @ ("selectattr" | "rejectattr"), Some(count @ 2), cache) => {
            return vec![
                LoadConst(predicates::IS_TRUTHY.into()),
                ApplyFilter(name, Some(count + 1), cache),
            ];
        }
        _ => Vec::new(),
    };
    let may_be_lazy = matches!(
        instruction,
        Mul | Slice | ApplyFilter("reverse" | "chain", ..)
    );
    // One large item can appear in the result any number of times.
    let repeats_items = matches!(instruction, Mul | ApplyFilter("chain", ..));
    instructions.push(instruction);
    if may_be_lazy {
        instructions.push(CallFunction(COLLECTING, Some(1)));
    }
    if repeats_items {
        instructions.push(CallFunction(BOUNDS, Some(1)));
    }
    instructions
}

/// Orders two operands for `UnpackList`, which leaves a list's first item on top of the stack.
fn operands(left: Value, right: Value) -> Vec<Value> {
    vec![right, left]
}

fn arithmetic_operands(state: &State, left: &Value, right: &Value) -> Result<Vec<Value>, Error> {
    let (left, right) = if number::is_number(left) || number::is_number(right) {
        (number::for_arithmetic(left), number::for_arithmetic(right))
    } else {
        (left.clone(), right.clone())
    };
    bounds::check_list_arithmetic(state, &left, &right)?;
    Ok(operands(left, right))
}

fn equality_operands(state: &State, left: &Value, right: &Value) -> Result<Vec<Value>, Error> {
    if number::same_number(left, right) {
        return Ok(operands(left.clone(), left.clone()));
    }
    comparable_operands(state, left, right)
}

fn ordering_operands(state: &State, left: &Value, right: &Value) -> Result<Vec<Value>, Error> {
    let new_left = number::for_ordering(left, right);
    let new_right = number::for_ordering(right, left);
    comparable_operands(state, &new_left, &new_right)
}

fn membership_operands(
    state: &State,
    item: &Value,
    collection: &Value,
) -> Result<Vec<Value>, Error> {
    let item = coerce::matching_member(item, collection);
    match collection.kind() {
        // A key, or a part of some text, is looked for as it is spelled.
        ValueKind::Map | ValueKind::String => Ok(operands(item, collection.clone())),
        _ => comparable_operands(state, &item, collection),
    }
}

/// Both operands, with every number in them made ordinary.
fn comparable_operands(state: &State, left: &Value, right: &Value) -> Result<Vec<Value>, Error> {
    let left = coerce::map_numbers(state, left, &number::ordinary)?;
    let right = coerce::map_numbers(state, right, &number::ordinary)?;
    Ok(operands(left, right))
}

fn indexing_operands(collection: &Value, key: &Value) -> Vec<Value> {
    let key = if collection.kind() == ValueKind::Map && number::is_number(key) {
        coerce::matching_member(key, collection)
    } else {
        number::ordinary(key)
    };
    operands(collection.clone(), key)
}

/// The result is in reverse order, for the same reason as in [`operands`].
fn slicing_operands(value: &Value, start: &Value, stop: &Value, step: &Value) -> Vec<Value> {
    // A commit id may be all digits, and `commit[:7]` must still work.
    let value = if number::is_number(value) {
        Value::from(value.to_string())
    } else {
        value.clone()
    };
    vec![
        number::ordinary(step),
        number::ordinary(stop),
        number::ordinary(start),
        value,
    ]
}

/// `left ~ right`. If either is missing, so is the result. Otherwise `'builds/' ~ steps.typo` would
/// quietly be `builds/`.
fn concatenate(state: &State, left: &Value, right: &Value) -> Result<Value, Error> {
    for part in [left, right]
        .into_iter()
        .filter(|part| part.as_str().is_none())
    {
        bounds::checked(state, part.clone())?;
    }
    let text = format!("{}{}", coerce::printable(left), coerce::printable(right));
    let has_missing_part = is_missing(left) || is_missing(right);
    // In a lenient template, `name ~ ''` is the way to say that empty text is fine.
    let asks_for_empty = text.is_empty() && !is_strict(state);
    if has_missing_part && !asks_for_empty {
        Ok(Value::UNDEFINED)
    } else {
        Ok(Value::from(text))
    }
}
