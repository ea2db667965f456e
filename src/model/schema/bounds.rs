//! Keeps a schema from taking more stack, time or memory than a value of its size should.

use std::collections::HashMap;

use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::resolve;
use crate::model::{Result, limits};

/// The validator recurses through each link of a chain, at each of a value's 64 levels.
const LONGEST_CHAIN: usize = 100;
/// In a value with more parts than this, only the first fault is looked for.
const MOST_PARTS_FOR_ALL_FAULTS: usize = 100_000;
/// Alternatives are explained in full down to this depth, however many there are.
const ALWAYS_EXPLAINED_DEPTH: u32 = 8;

/// Refuses a schema in which too many `$ref`, `allOf` and the like lead from one to the next, with
/// no step into the value between them.
pub fn check_bounds(schema: &Value) -> Result<()> {
    let mut chains = Chains {
        root: schema,
        lengths: HashMap::new(),
        searched: HashMap::new(),
    };
    for part in parts(schema) {
        if chains.length_from(part, 0).is_none() {
            let what = "a chain of subschemas, joined by `$ref`, `allOf` and the like,";
            return Err(limits::too_large(what, "100"));
        }
    }
    Ok(())
}

struct Chains<'a> {
    root: &'a Value,
    /// Of the longest chain that begins at each subschema seen so far.
    lengths: HashMap<*const Value, usize>,
    /// Where each reference that is more than a JSON Pointer leads.
    searched: HashMap<&'a str, Option<&'a Value>>,
}

impl<'a> Chains<'a> {
    /// `None` if that is too long, after the `before` links that have led here.
    fn length_from(&mut self, schema: &'a Value, before: usize) -> Option<usize> {
        if !schema.is_object() {
            return Some(0);
        }
        let key = std::ptr::from_ref(schema);
        let length = match self.lengths.get(&key) {
            Some(length) => *length,
            None if before > LONGEST_CHAIN => return None,
            None => {
                // A chain that comes back here goes no further.
                self.lengths.insert(key, 0);
                let mut longest = 0;
                for next in self.links(schema)? {
                    longest = longest.max(1 + self.length_from(next, before + 1)?);
                }
                self.lengths.insert(key, longest);
                longest
            }
        };
        (before + length <= LONGEST_CHAIN).then_some(length)
    }

    /// The subschemas that apply to the same value as `schema`. `None` if there have been too many
    /// references that take a search, or that only the validator can follow.
    fn links(&mut self, schema: &'a Value) -> Option<Vec<&'a Value>> {
        let mut links = resolve::branches(schema);
        links.extend(["not", "if"].iter().filter_map(|key| schema.get(key)));
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            let Some(reference) = schema[keyword].as_str() else {
                continue;
            };
            let root = self.root;
            let search = || resolve::resolve(root, reference);
            let direct = reference.starts_with("#/").then(search).flatten();
            links.extend(direct.or_else(|| *self.searched.entry(reference).or_insert_with(search)));
        }
        (self.searched.len() <= LONGEST_CHAIN).then_some(links)
    }
}

/// As many of a value's faults as can be found at a cost in proportion to its size, or `None` if
/// not even one can.
///
/// The validator gathers every fault before it gives any, and under `anyOf` or `oneOf` it does so
/// for every alternative, again at each level of a recursive schema.
pub fn affordable_errors<'a>(
    validator: &'a Validator,
    schema: &Value,
    value: &'a Value,
) -> Option<impl Iterator<Item = ValidationError<'a>> + use<'a>> {
    let alternatives = |part: &Value| {
        let counts = ["anyOf", "oneOf"].map(|keyword| resolve::items(&part[keyword]).len());
        counts.into_iter().sum::<usize>()
    };
    let most_alternatives = parts(schema).map(alternatives).max().unwrap_or(0);
    let is_large = parts(value).nth(MOST_PARTS_FOR_ALL_FAULTS).is_some();
    let depth = depth(value);
    let has_too_many_ways = depth > ALWAYS_EXPLAINED_DEPTH
        && parts(schema).any(|part| part.get("$ref").is_some())
        && most_alternatives.saturating_pow(depth) > MOST_PARTS_FOR_ALL_FAULTS;
    if has_too_many_ways || (is_large && most_alternatives > 0) {
        return None;
    }
    let errors = if is_large {
        Vec::from_iter(validator.validate(value).err())
    } else {
        validator.iter_errors(value).collect()
    };
    Some(errors.into_iter())
}

/// `value`, and everything inside it.
fn parts(value: &Value) -> impl Iterator<Item = &Value> {
    let mut stack = vec![value];
    std::iter::from_fn(move || {
        let part = stack.pop()?;
        stack.extend(resolve::contents(part));
        Some(part)
    })
}

fn depth(value: &Value) -> u32 {
    let inner = resolve::contents(value).into_iter().map(depth).max();
    inner.map_or(0, |inner| inner + 1)
}
