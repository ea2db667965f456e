//! Compiles a template to minijinja's instructions, and runs them.
//!
//! We work with instructions so that `operators` can rewrite them, and so that `check` can see
//! which variables a template reads.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions};
use minijinja::value::Rest;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

use super::undefined::{Undefined, is_missing};
use super::variables::Group;
use super::{bounds, filters, json, number, operators, predicates, stock};
use crate::model::{Code, limits};

const TEMPLATE_NAME: &str = "<template>";

pub struct Compiled<'a> {
    source: &'a str,
    instructions: Vec<Instruction<'a>>,
}

impl<'a> Compiled<'a> {
    /// Compiles text with tags in it, for [`Compiled::render`].
    pub fn template(source: &'a str) -> Result<Self, Error> {
        bounds::check_source(source, false)?;
        let syntax_tree = machinery::parse(source, TEMPLATE_NAME, Default::default())?;
        let mut generator = CodeGenerator::new(TEMPLATE_NAME, source);
        generator.compile_stmt(&syntax_tree);
        Ok(Self::new(source, generator))
    }

    /// Compiles the inside of one `{{ }}`, for [`Compiled::evaluate`].
    pub fn expression(source: &'a str) -> Result<Self, Error> {
        bounds::check_source(source, true)?;
        let syntax_tree = machinery::parse_expr(source)?;
        let mut generator = CodeGenerator::new(TEMPLATE_NAME, source);
        generator.compile_expr(&syntax_tree);
        Ok(Self::new(source, generator))
    }

    fn new(source: &'a str, generator: CodeGenerator<'a>) -> Self {
        let (generated, _blocks) = generator.finish();
        let instructions = (0..).map_while(|index| generated.get(index).cloned());
        Self {
            source,
            instructions: instructions.collect(),
        }
    }

    /// The path of each variable that it reads, other than those that it sets itself.
    pub fn variables(&self) -> Vec<Vec<String>> {
        let mut locals = HashSet::from(["loop"]);
        for instruction in &self.instructions {
            if let Instruction::StoreLocal(name) = instruction {
                locals.insert(name);
            }
        }
        let mut paths = Vec::new();
        for (index, instruction) in self.instructions.iter().enumerate() {
            if let Instruction::Lookup(root) = instruction
                && !locals.contains(root)
            {
                paths.push(variable_path(root, &self.instructions[index + 1..]));
            }
        }
        paths
    }

    /// Whether it does nothing but print text, constants and variables.
    pub fn only_prints(&self) -> bool {
        use Instruction::{Emit, EmitRaw, GetAttr, GetItem, Lookup};
        let is_plain = |instruction: &Instruction| match instruction {
            Emit | EmitRaw(_) | Lookup(_) | GetAttr(_) | GetItem => true,
            // A list among the constants may stand for a huge one, as `[0] * 99999999` does.
            Instruction::LoadConst(value) => value.as_object().is_none(),
            _ => false,
        };
        self.instructions.iter().all(is_plain)
    }

    /// The value of an expression, or `None` if it is undefined.
    pub fn evaluate(
        &self,
        values: &Arc<Group>,
        undefined: Undefined,
    ) -> Result<Option<serde_json::Value>, Error> {
        let result = self.run(
            environment(undefined),
            values,
            undefined,
            &mut String::new(),
        )?;
        json::to_json(&result.unwrap_or_default())
    }

    /// A missing variable is printed as `placeholder`. With no placeholder, it is an error.
    pub fn render(
        &self,
        values: &Arc<Group>,
        undefined: Undefined,
        placeholder: Option<&'static str>,
    ) -> Result<String, Error> {
        let mut environment = environment(undefined);
        let bytes_written = AtomicUsize::new(0);
        environment.set_formatter(move |output, _, value| {
            let text = if is_missing(value) {
                placeholder.ok_or(ErrorKind::UndefinedError)?.into()
            } else {
                json::to_text(&json::to_json(value)?.unwrap_or_default())
            };
            let earlier_bytes = bytes_written.fetch_add(text.len(), Ordering::Relaxed);
            if earlier_bytes + text.len() > limits::VALUE_BYTES {
                return Err(bounds::result_too_large());
            }
            Ok(output.write_str(&text)?)
        });
        let mut text = String::new();
        self.run(environment, values, undefined, &mut text)?;
        Ok(text)
    }

    /// A template writes to `text`, and an expression returns its value.
    fn run(
        &self,
        environment: Environment<'a>,
        values: &Arc<Group>,
        undefined: Undefined,
        text: &mut String,
    ) -> Result<Option<Value>, Error> {
        let instructions = self.rewrite_operators(undefined);
        let no_blocks = BTreeMap::new();
        let mut output = machinery::make_string_output(text);
        let (result, _state) = machinery::eval(
            &environment,
            &instructions,
            Value::from_dyn_object(values.clone()),
            &no_blocks,
            &mut output,
            AutoEscape::None,
        )?;
        Ok(result)
    }

    fn rewrite_operators(&self, undefined: Undefined) -> Instructions<'a> {
        let mut rewritten = Vec::new();
        // Rewriting adds instructions, so jumps must be corrected. This maps old index to new.
        let mut new_indexes = Vec::new();
        for instruction in &self.instructions {
            new_indexes.push(rewritten.len() as u32);
            rewritten.extend(operators::rewrite(instruction.clone(), undefined));
        }
        // A jump may also lead just past the end.
        new_indexes.push(rewritten.len() as u32);

        let mut instructions = Instructions::new(TEMPLATE_NAME, self.source);
        for mut instruction in rewritten {
            if let Instruction::Jump(target)
            | Instruction::JumpIfFalse(target)
            | Instruction::JumpIfFalseOrPop(target)
            | Instruction::JumpIfTrueOrPop(target)
            | Instruction::Iterate(target) = &mut instruction
            {
                *target = new_indexes[*target as usize];
            }
            instructions.add(instruction);
        }
        instructions
    }
}

pub fn describe_error(error: &Error) -> String {
    if let Some(limit) = bounds::describe_limit(error) {
        return format!("{}: {limit}", Code::TooLarge);
    }
    match error.detail() {
        Some(detail) => format!("{}: {detail}", error.kind()),
        None => error.kind().to_string(),
    }
}

/// `root`, followed by each constant key that the instructions after it look up.
fn variable_path(root: &str, mut following: &[Instruction]) -> Vec<String> {
    let mut path = vec![root.to_owned()];
    while let Some((key, rest)) = split_constant_key(following) {
        path.push(key.into());
        following = rest;
    }
    path
}

/// If the instructions start with `.key` or `['key']`: that key, and the instructions after it.
fn split_constant_key<'a, 'source>(
    instructions: &'a [Instruction<'source>],
) -> Option<(&'a str, &'a [Instruction<'source>])> {
    use Instruction::{GetAttr, GetItem, LoadConst};
    match instructions {
        [GetAttr(key), rest @ ..] => Some((key, rest)),
        [LoadConst(key), GetItem, rest @ ..] => Some((key.as_str()?, rest)),
        _ => None,
    }
}

/// minijinja, with all of our changes.
fn environment(undefined: Undefined) -> Environment<'static> {
    let mut environment = stock::environment(undefined.behavior());
    filters::register(&mut environment);
    predicates::register(&mut environment);
    operators::register(&mut environment);
    environment.add_function("range", range);
    environment
}

/// Jinja's `range`, which here accepts spelled numbers too.
fn range(args: Rest<Value>) -> Result<Value, Error> {
    let args: Vec<_> = args.iter().map(number::ordinary).collect();
    let stock_range = Value::from_function(minijinja::functions::range);
    let range = stock_range.call(&mut stock::LENIENT.empty_state(), &args);
    // minijinja has no kind of error for this, so only its message tells.
    range.map_err(|error| match error.detail() {
        Some("range has too many elements") => bounds::too_large("a range", "100,000 numbers"),
        _ => error,
    })
}
