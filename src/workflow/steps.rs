//! Reads and checks a workflow's `steps`.

use std::collections::HashMap;

use serde_json::Value;

use super::reader::{Field, Reader};
use super::{Command, GateStep, Program, Step, StepKind, Target, policy, shell, template};
use crate::model::{GateKind, RunStatus, Time, text, time};

const CLASSES: [&str; 3] = ["pure", "effect", "gate"];
const ENDS: [RunStatus; 3] = [RunStatus::Completed, RunStatus::Rejected, RunStatus::Failed];

/// Each key, and the sorts of step that take it. None listed means all.
const KEYS: &[(&str, &[&str])] = &[
    ("id", &[]),
    ("description", &[]),
    ("pure", &[]),
    ("effect", &[]),
    ("gate", &[]),
    ("with", &[]),
    ("next", &[]),
    ("route", &[]),
    ("routes", &[]),
    ("on_failure", &[]),
    ("env", &["pure", "effect"]),
    ("shell", &["pure", "effect"]),
    ("timeout", &["pure", "effect", "approval", "input", "agent"]),
    ("repeatable", &["effect"]),
    ("recover", &["effect"]),
    ("title", GateKind::WORDS),
    ("artifacts", GateKind::WORDS),
    ("answer", GateKind::WORDS),
    ("policy", GateKind::WORDS),
    ("on_reject", GateKind::WORDS),
    ("on_timeout", &["approval", "input", "agent"]),
    ("for", &["timer"]),
    ("until", &["timer"]),
    ("agent", &["agent"]),
];

struct Steps<'r> {
    reader: &'r mut Reader,
    targets: HashMap<String, Target>,
    /// The workflow's, for steps that name none.
    shell: Option<Vec<String>>,
}

pub fn read(reader: &mut Reader, field: &Field, shell: Option<Vec<String>>) -> Vec<Step> {
    if field.value.as_array().is_none_or(Vec::is_empty) {
        reader.fault(
            field,
            "a workflow needs `steps`: a list of at least one, each starting `- id: NAME`",
        );
        return Vec::new();
    }
    let fields = field.items();
    let targets = ENDS
        .iter()
        .map(|end| (end.word().into(), Target::End(*end)))
        .collect();
    let mut steps = Steps {
        reader,
        targets,
        shell,
    };
    let ids: Vec<_> = fields
        .iter()
        .enumerate()
        .map(|(index, field)| steps.declare(field, index))
        .collect();
    steps.reader.hyphenated = ids.iter().filter(|id| id.contains('-')).cloned().collect();
    let following = |index| {
        if index + 1 < fields.len() {
            Target::Step(index + 1)
        } else {
            Target::End(RunStatus::Completed)
        }
    };
    fields
        .iter()
        .zip(ids)
        .enumerate()
        .map(|(index, (field, id))| steps.step(field, id, following(index)))
        .collect()
}

impl Steps<'_> {
    fn declare(&mut self, step: &Field, index: usize) -> String {
        let field = step.get("id");
        let id = self.reader.text(&field).unwrap_or_default();
        let fault = match self.targets.get(&id) {
            _ if id.is_empty() => "this step needs an `id`".into(),
            _ if !id.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) => {
                format!("step id `{id}` may hold only letters, digits, _ and -")
            }
            Some(Target::End(_)) => format!("`{id}` ends a run, so it cannot be a step id"),
            Some(Target::Step(_)) => format!("two steps have the id `{id}`; rename one"),
            None => {
                self.targets.insert(id.clone(), Target::Step(index));
                return id;
            }
        };
        self.reader.fault(&field, fault);
        id
    }

    fn step(&mut self, field: &Field, id: String, following: Target) -> Step {
        self.reader
            .keys(field, &KEYS.iter().map(|(key, _)| *key).collect::<Vec<_>>());
        let classes: Vec<_> = CLASSES
            .into_iter()
            .filter(|class| field.value.get(class).is_some())
            .collect();
        let kind = match classes.last() {
            Some(&"gate") => StepKind::Gate(Box::new(self.gate(field))),
            class => StepKind::Command(self.command(field, &id, class.copied())),
        };
        match (classes.as_slice(), &kind) {
            ([], _) => self.reader.fault(
                field,
                format!("step `{id}` has no class; give it one of `pure`, `effect` or `gate`"),
            ),
            ([_], StepKind::Gate(gate)) => self.misplaced_keys(field, gate.kind.word()),
            ([class], _) => self.misplaced_keys(field, class),
            ([.., last], _) => {
                let message = format!(
                    "step `{id}` is both {}; a step has exactly one class",
                    text::list(&classes, "and")
                );
                self.reader.fault_key(&field.get(last), message);
            }
        }
        let (route, routes) = (field.get("route"), field.get("routes"));
        if route.given() != routes.given() {
            self.reader.fault_key(
                if route.given() { &route } else { &routes },
                "`route` and `routes` go together; add the other",
            );
        } else if route.given() && field.get("next").given() {
            self.reader.fault_key(
                &field.get("next"),
                "`route` chooses the next step, so `next` would never be used",
            );
        }
        self.reader.no_blanks(&routes);
        let routes = self.reader.entries(&routes).into_iter();
        Step {
            id,
            kind,
            with: self.reader.templates(&field.get("with")),
            next: self.target(&field.get("next")).unwrap_or(following),
            on_failure: self
                .target(&field.get("on_failure"))
                .unwrap_or(Target::End(RunStatus::Failed)),
            route: self.reader.template(&route),
            routes: routes
                .filter_map(|(label, target)| Some((label.into(), self.target(&target)?)))
                .collect(),
        }
    }

    fn misplaced_keys(&mut self, field: &Field, sort: &str) {
        for (key, sorts) in KEYS {
            if field.get(key).given() && !sorts.is_empty() && !sorts.contains(&sort) {
                let message = format!(
                    "`{key}` has no meaning on this {sort} step; it is for {} steps",
                    text::list(sorts, "and")
                );
                self.reader.fault_key(&field.get(key), message);
            }
        }
    }

    fn target(&mut self, field: &Field) -> Option<Target> {
        self.reader.parsed(field, |name| {
            self.targets.get(name).copied().ok_or_else(|| {
                let mut known: Vec<_> = self.targets.keys().collect();
                known.sort();
                format!("there is no step `{name}`; {}", text::suggest(name, &known))
            })
        })
    }

    fn command(&mut self, field: &Field, id: &str, class: Option<&str>) -> Command {
        let mut env = std::collections::BTreeMap::new();
        for (name, value) in self.reader.entries(&field.get("env")) {
            if name.is_empty() || name.contains(['=', '\0']) {
                self.reader
                    .fault_key(&value, format!("`{name}` cannot be the name of a variable"));
            }
            // A variable is text, so a number goes as the file spells it.
            let respelled = self.reader.places.respelled(&value.at).map(Value::from);
            env.insert(
                name.to_owned(),
                respelled.unwrap_or_else(|| self.reader.templates(&value)),
            );
        }
        let recover = field.get("recover");
        let program = class.map_or(Program::Argv(Vec::new()), |class| {
            self.program(&field.get(class))
        });
        let shell = shell::read(self.reader, &field.get("shell")).or_else(|| self.shell.clone());
        if let (Some(class), Program::Shell(text), None) = (class, &program, &shell) {
            shell::warn_if_it_goes_on(self.reader, &field.get(class), id, text);
        }
        Command {
            program,
            shell,
            effect: class == Some("effect"),
            env,
            timeout: self
                .reader
                .parsed(&field.get("timeout"), time::parse_duration),
            repeatable: self.reader.flag(&field.get("repeatable")),
            recover: recover.given().then(|| self.program(&recover)),
        }
    }

    fn program(&mut self, field: &Field) -> Program {
        let words = self.reader.texts(field);
        if !field.value.is_object() && words.first().is_none_or(|word| word.trim().is_empty()) {
            self.reader.fault_key(
                field,
                "this needs a command: text for `sh -c`, or a list of arguments",
            );
        }
        match field.value {
            Value::Array(_) => Program::Argv(words),
            _ => Program::Shell(words.concat()),
        }
    }

    fn gate(&mut self, field: &Field) -> GateStep {
        let class = field.get("gate");
        if !class.given() {
            self.reader.fault_key(
                &class,
                "`gate` needs a kind: approval, input, agent or timer",
            );
        }
        let kind = self.reader.parsed(&class, |word| {
            word.parse().map_err(|_| {
                format!(
                    "`{word}` is not a kind of gate; {}",
                    text::suggest(word, GateKind::WORDS)
                )
            })
        });
        if field.value.get("policy").is_some_and(Value::is_null) {
            self.reader.fault_key(
                &field.get("policy"),
                "`policy` is empty, so anyone could approve; fill it in, or remove it",
            );
        }
        let timer = kind == Some(GateKind::Timer);
        let (after, until) = (
            field.get(if timer { "for" } else { "timeout" }),
            field.get("until"),
        );
        if timer && after.given() == until.given() {
            self.reader.fault(
                &class,
                "a timer needs exactly one of `for: 30s` or `until: TIMESTAMP`",
            );
        }
        if kind == Some(GateKind::Agent) && field.get("artifacts").given() {
            let message = "an agent is not given `artifacts`, only a person is; put what it must read under `with`";
            self.reader.warn(&field.get("artifacts"), message);
        }
        let on_reject = self
            .target(&field.get("on_reject"))
            .unwrap_or(Target::End(RunStatus::Rejected));
        GateStep {
            kind: kind.unwrap_or_default(),
            title: self.reader.template(&field.get("title")),
            artifacts: field
                .get("artifacts")
                .items()
                .iter()
                .filter_map(|path| self.reader.template(path))
                .collect(),
            answer: self.reader.form(&field.get("answer")),
            policy: policy::read(self.reader, &field.get("policy")),
            after: self.checked_unless_template(&after, |text| time::parse_duration(text).err()),
            until: self.checked_unless_template(&until, |text| text.parse::<Time>().err()),
            agent: self.reader.text(&field.get("agent")),
            on_reject,
            on_timeout: self.target(&field.get("on_timeout")).unwrap_or(on_reject),
        }
    }

    fn checked_unless_template(
        &mut self,
        field: &Field,
        fault: impl Fn(&str) -> Option<String>,
    ) -> Option<String> {
        let text = self.reader.template(field)?;
        if let Some(why) = fault(&text).filter(|_| !template::is_template(&text)) {
            self.reader.fault(field, why);
        }
        Some(text)
    }
}
