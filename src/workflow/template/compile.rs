//! Compiles a template to the engine's instructions, and runs them.
//!
//! The engine has no hook for its operators, so a call to one of our functions goes in front of each operator that
//! needs one. The same instructions tell `check` which names a template reads.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions};
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use super::{builtins, number, value};
use crate::model::limits;

const NAME: &str = "<template>";
/// Tells the engine to look a filter up by its name.
const NOT_CACHED: u8 = u8::MAX;

// Our functions. With a space in each name, no template can call or hide one.
const CALCULATE: &str = "to calculate";
const EQUATE: &str = "to equate";
const ORDER: &str = "to order";
const FIND: &str = "to find";
const LOOK_UP: &str = "to look up";
const SLICE: &str = "to slice";
const NEGATE: &str = "to negate";
const JOIN: &str = "join text";

/// What an undefined name is when it is tested or compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Undefined {
    IsFalse,
    /// Unless `is defined` or `default` asks about it.
    IsAnError,
}

pub struct Compiled<'a> {
    source: &'a str,
    instructions: Vec<Instruction<'a>>,
}

impl<'a> Compiled<'a> {
    pub fn text(source: &'a str) -> Result<Self, Error> {
        let mut generator = CodeGenerator::new(NAME, source);
        generator.compile_stmt(&machinery::parse(source, NAME, Default::default())?);
        Ok(Self::new(source, generator))
    }

    pub fn expression(source: &'a str) -> Result<Self, Error> {
        let mut generator = CodeGenerator::new(NAME, source);
        generator.compile_expr(&machinery::parse_expr(source)?);
        Ok(Self::new(source, generator))
    }

    fn new(source: &'a str, generator: CodeGenerator<'a>) -> Self {
        let (instructions, _blocks) = generator.finish();
        Self {
            source,
            instructions: (0..).map_while(|n| instructions.get(n).cloned()).collect(),
        }
    }

    /// Each name that it reads from outside itself, with the keys that follow.
    pub fn names(&self) -> Vec<Vec<String>> {
        let mut own = HashSet::from(["loop"]);
        own.extend(
            self.instructions
                .iter()
                .filter_map(|instruction| match instruction {
                    Instruction::StoreLocal(name) => Some(*name),
                    _ => None,
                }),
        );
        let mut names = Vec::new();
        for (at, instruction) in self.instructions.iter().enumerate() {
            if let Instruction::Lookup(root) = instruction
                && !own.contains(root)
            {
                names.push(path(root, &self.instructions[at + 1..]));
            }
        }
        names
    }

    /// The value of an expression. `None` is undefined.
    pub fn evaluate(
        &self,
        scope: &serde_json::Value,
        undefined: Undefined,
    ) -> Result<Option<serde_json::Value>, Error> {
        let result = self.run(environment(undefined), scope, undefined, &mut String::new())?;
        value::to_json(&result.unwrap_or_default())
    }

    /// `hole` stands in for an undefined value. With none, that is an error.
    pub fn render(
        &self,
        scope: &serde_json::Value,
        undefined: Undefined,
        hole: Option<&'static str>,
    ) -> Result<String, Error> {
        let mut environment = environment(undefined);
        let written = AtomicUsize::new(0);
        environment.set_formatter(move |out, _, printed| {
            let text = match value::to_json(printed)? {
                None if builtins::is_missing(printed) => {
                    hole.ok_or(ErrorKind::UndefinedError)?.into()
                }
                json => value::printed(&json.unwrap_or_default()),
            };
            if written.fetch_add(text.len(), Ordering::Relaxed) > limits::VALUE_BYTES {
                return Err(Error::new(
                    ErrorKind::WriteFailure,
                    "TOO_LARGE: the result is past the limit of 4 MiB",
                ));
            }
            Ok(out.write_str(&text)?)
        });
        let mut text = String::new();
        self.run(environment, scope, undefined, &mut text)?;
        Ok(text)
    }

    fn run(
        &self,
        environment: Environment<'a>,
        scope: &serde_json::Value,
        undefined: Undefined,
        text: &mut String,
    ) -> Result<Option<Value>, Error> {
        let (instructions, blocks) = (self.with_our_calls(undefined), BTreeMap::new());
        let mut out = machinery::make_string_output(text);
        let scope = value::from_json(scope);
        let (result, _state) = machinery::eval(
            &environment,
            &instructions,
            scope,
            &blocks,
            &mut out,
            AutoEscape::None,
        )?;
        Ok(result)
    }

    fn with_our_calls(&self, undefined: Undefined) -> Instructions<'a> {
        let mut all = Vec::new();
        // Where each of the old instructions now starts.
        let mut moved_to = Vec::new();
        for instruction in &self.instructions {
            moved_to.push(all.len() as u32);
            all.extend(replacement(instruction.clone(), undefined));
        }
        moved_to.push(all.len() as u32);
        let mut instructions = Instructions::new(NAME, self.source);
        for mut instruction in all {
            if let Instruction::Jump(target)
            | Instruction::JumpIfFalse(target)
            | Instruction::JumpIfFalseOrPop(target)
            | Instruction::JumpIfTrueOrPop(target)
            | Instruction::Iterate(target) = &mut instruction
            {
                *target = moved_to[*target as usize];
            }
            instructions.add(instruction);
        }
        instructions
    }
}

fn path(root: &str, mut rest: &[Instruction]) -> Vec<String> {
    let mut path = vec![root.to_owned()];
    loop {
        let (key, after) = match rest {
            [Instruction::GetAttr(key), after @ ..] => (Some(*key), after),
            [
                Instruction::LoadConst(key),
                Instruction::GetItem,
                after @ ..,
            ] => (key.as_str(), after),
            _ => (None, rest),
        };
        let Some(key) = key else { return path };
        path.push(key.into());
        rest = after;
    }
}

fn replacement(instruction: Instruction<'_>, undefined: Undefined) -> Vec<Instruction<'_>> {
    use Instruction::*;
    let operands_through = |function| vec![CallFunction(function, Some(2)), UnpackList(2)];
    // The strict engine refuses a key of something undefined, before `default` has had its say.
    let or_empty = || {
        vec![
            LoadConst(Value::from(Vec::<Value>::new())),
            ApplyFilter("default", Some(2), NOT_CACHED),
        ]
    };
    let strict = undefined == Undefined::IsAnError;
    let mut before = match instruction {
        StringConcat => return vec![CallFunction(JOIN, Some(2))],
        Add | Sub | Mul | Div | IntDiv | Rem | Pow => operands_through(CALCULATE),
        Eq | Ne => operands_through(EQUATE),
        Lt | Lte | Gt | Gte | CompareAndPreserve(_) => operands_through(ORDER),
        In => operands_through(FIND),
        Neg => vec![CallFunction(NEGATE, Some(1))],
        GetAttr(_) if strict => or_empty(),
        GetItem if strict => [
            vec![Swap],
            or_empty(),
            vec![Swap],
            operands_through(LOOK_UP),
        ]
        .concat(),
        GetItem => operands_through(LOOK_UP),
        Slice => vec![CallFunction(SLICE, Some(4)), UnpackList(4)],
        // With no test of their own, these would take a missing value for false.
        ApplyFilter(name @ ("select" | "reject"), Some(count @ 1), cache)
        | ApplyFilter(name @ ("selectattr" | "rejectattr"), Some(count @ 2), cache) => {
            return vec![
                LoadConst(builtins::IS_TRUE.into()),
                ApplyFilter(name, Some(count + 1), cache),
            ];
        }
        _ => Vec::new(),
    };
    before.push(instruction);
    before
}

fn environment<'a>(undefined: Undefined) -> Environment<'a> {
    // Unpacking puts a list's first item on top of the stack, where the right operand belongs.
    let operands = |left: Value, right: Value| vec![right, left];
    let mut environment = builtins::environment(match undefined {
        Undefined::IsFalse => UndefinedBehavior::Chainable,
        Undefined::IsAnError => UndefinedBehavior::Strict,
    });
    environment.add_function(CALCULATE, move |a: &Value, b: &Value| {
        match number::is_number(a) || number::is_number(b) {
            true => operands(number::operand(a), number::operand(b)),
            false => operands(a.clone(), b.clone()),
        }
    });
    environment.add_function(
        EQUATE,
        move |state: &State, a: &Value, b: &Value| -> Result<_, Error> {
            if number::same(a, b) {
                return Ok(operands(a.clone(), a.clone()));
            }
            Ok(operands(comparable(state, a)?, comparable(state, b)?))
        },
    );
    environment.add_function(
        ORDER,
        move |state: &State, a: &Value, b: &Value| -> Result<_, Error> {
            let (a, b) = (number::for_ordering(a, b), number::for_ordering(b, a));
            Ok(operands(comparable(state, &a)?, comparable(state, &b)?))
        },
    );
    environment.add_function(
        FIND,
        move |state: &State, item: &Value, all: &Value| -> Result<_, Error> {
            Ok(match all.kind() {
                // A key or a part of some text is looked for as it is spelled.
                ValueKind::Map | ValueKind::String => {
                    operands(builtins::as_listed(item, all), all.clone())
                }
                _ => operands(
                    comparable(state, &builtins::as_listed(item, all))?,
                    comparable(state, all)?,
                ),
            })
        },
    );
    environment.add_function(LOOK_UP, move |all: &Value, key: &Value| {
        let is_listed = all.kind() == ValueKind::Map && number::is_number(key);
        operands(
            all.clone(),
            if is_listed {
                builtins::as_listed(key, all)
            } else {
                number::ordinary(key)
            },
        )
    });
    environment.add_function(
        SLICE,
        |all: &Value, start: &Value, stop: &Value, step: &Value| {
            // A commit's id may be all digits.
            let all = if number::is_number(all) {
                Value::from(all.to_string())
            } else {
                all.clone()
            };
            vec![
                number::ordinary(step),
                number::ordinary(stop),
                number::ordinary(start),
                all,
            ]
        },
    );
    environment.add_function(NEGATE, number::operand);
    environment.add_function(JOIN, builtins::join_text);
    environment
}

fn comparable(state: &State, value: &Value) -> Result<Value, Error> {
    builtins::each_number(state, value, &number::ordinary)
}
