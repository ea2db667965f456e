//! Reads the keys of a `gate` step.

use super::field::Field;
use super::policy;
use super::reader::Reader;
use super::targets::Targets;
use crate::model::{GateKind, RunStatus, Time, text, time};
use crate::workflow::definition::{GateStep, Target};
use crate::workflow::template;

pub fn read(reader: &mut Reader, step: &Field, targets: &Targets) -> GateStep {
    let kind = read_kind(reader, &step.get("gate"));
    if step.has_key("policy") && !step.get("policy").has_value() {
        let message = "`policy` is empty, so anyone could approve; fill it in, or remove it";
        reader.error_at_key(&step.get("policy"), message);
    }

    let is_timer = kind == GateKind::Timer;
    let after = step.get(if is_timer { "for" } else { "timeout" });
    let until = step.get("until");
    if is_timer && after.has_value() == until.has_value() {
        let message = "a timer needs exactly one of `for: 30s` or `until: TIMESTAMP`";
        reader.error_at_value(&step.get("gate"), message);
    }

    let on_reject = targets.read(reader, &step.get("on_reject"));
    let on_reject = on_reject.unwrap_or(Target::End(RunStatus::Rejected));
    let on_timeout = targets.read(reader, &step.get("on_timeout"));
    GateStep {
        kind,
        title: reader.template(&step.get("title")),
        artifacts: read_artifacts(reader, &step.get("artifacts"), kind),
        answer: reader.schema_with_templates(&step.get("answer")),
        policy: policy::read(reader, &step.get("policy")),
        after: read_literal_or_template(reader, &after, time::parse_duration),
        until: read_literal_or_template(reader, &until, str::parse::<Time>),
        agent: reader.text(&step.get("agent")),
        on_reject,
        on_timeout: on_timeout.unwrap_or(on_reject),
    }
}

fn read_kind(reader: &mut Reader, field: &Field) -> GateKind {
    if !field.has_value() {
        let message = "`gate` needs a kind: approval, input, agent or timer";
        reader.error_at_key(field, message);
    }
    let kind = reader.parse_with(field, |word| {
        word.parse().map_err(|_| {
            let suggestion = text::suggest(word, GateKind::WORDS);
            format!("`{word}` is not a kind of gate; {suggestion}")
        })
    });
    kind.unwrap_or_default()
}

fn read_artifacts(reader: &mut Reader, field: &Field, kind: GateKind) -> Vec<String> {
    if kind == GateKind::Agent && field.has_value() {
        let message = "an agent is not given `artifacts`, only a person is; \
                       put what it must read under `with`";
        reader.warn_at_key(field, message);
    }
    let paths = field.items();
    paths
        .iter()
        .filter_map(|path| reader.template(path))
        .collect()
}

/// Literal text is checked with `parse` now. A template can only be checked when the gate opens.
fn read_literal_or_template<T>(
    reader: &mut Reader,
    field: &Field,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Option<String> {
    let text = reader.template(field)?;
    if !template::is_template(&text)
        && let Err(message) = parse(&text)
    {
        reader.error_at_value(field, message);
    }
    Some(text)
}
