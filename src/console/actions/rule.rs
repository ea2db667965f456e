//! The part of the approval's form that adds a standing rule.

use jiff::tz::TimeZone;
use serde_json::json;

use crate::console::form::Form;
use crate::model::rules::suggested_pattern;
use crate::model::tool_call::{PATCH_TOOL, PLAN_TOOL};
use crate::model::{Gate, RuleTerms, Time, text};

/// The name of this part of the form, and of its two fields.
pub const RULE: &str = "rule";
const SPAN: &str = "allow again";
const PATTERN: &str = "starting with";
const NO_RULE: &str = "no";
const TOOL_CELLS: usize = 24;

/// One of the choices, with the rule that it stands for.
pub struct OfferedRule {
    label: &'static str,
    terms: RuleTerms,
}

/// None unless a rule could have allowed this very request.
pub fn offered_rules(gate: &Gate, now: Time, zone: &TimeZone) -> Vec<OfferedRule> {
    let (Some(call), Some(project)) = (&gate.tool_call, &gate.project) else {
        return Vec::new();
    };
    let pattern = call.shell_command().and_then(suggested_pattern);
    // A rule for one folder never covers a Codex patch, and a plan should be read each time.
    let is_one_of_a_kind = [PATCH_TOOL, PLAN_TOOL].contains(&call.tool.as_str());
    let lacks_pattern = call.is_for_shell() && pattern.is_none();
    if gate.policy.is_some() || gate.takes_value() || is_one_of_a_kind || lacks_pattern {
        return Vec::new();
    }
    let in_project = RuleTerms {
        tool: pattern.is_none().then(|| call.tool.clone()),
        pattern,
        folder: Some(project.clone()),
        ..RuleTerms::default()
    };
    let today = RuleTerms {
        until: Some(now.end_of_day(zone)),
        ..in_project.clone()
    };
    let in_conversation = RuleTerms {
        conversation: gate.correlation_id.clone(),
        ..in_project.clone()
    };
    let offer = |label, terms| OfferedRule { label, terms };
    vec![
        offer("today in this project", today),
        offer("in this conversation", in_conversation),
        offer("always in this project", in_project),
    ]
}

/// The pattern shows only once a rule is chosen, so that the usual dialog stays short.
pub fn with_rule_fields(form: Form, offered: &[OfferedRule]) -> Form {
    let Some(first) = offered.first() else {
        return form;
    };
    let labels = offered.iter().map(|offer| offer.label);
    let choices: Vec<_> = [NO_RULE].into_iter().chain(labels).collect();
    let span = json!({"enum": choices, "default": NO_RULE});
    let mut schema = json!({"type": "object", "required": [SPAN], "properties": {SPAN: span}});
    let Some(pattern) = &first.terms.pattern else {
        let tool = first.terms.tool.as_deref().unwrap_or_default();
        schema["properties"][SPAN]["title"] =
            format!("allow any {}", text::truncate(tool, TOOL_CELLS)).into();
        return form.with_required(RULE, RULE, schema, None);
    };
    schema["if"] = json!({"properties": {SPAN: {"const": NO_RULE}}});
    schema["else"] = json!({
        "required": [PATTERN],
        "properties": {PATTERN: {"type": "string", "minLength": 1, "default": pattern}},
    });
    form.with_required(RULE, RULE, schema, None)
}

pub fn chosen_rule(form: &Form, offered: &[OfferedRule]) -> Option<RuleTerms> {
    let chosen = form.value(RULE)?;
    let offer = offered.iter().find(|offer| chosen[SPAN] == offer.label)?;
    let pattern = chosen[PATTERN]
        .as_str()
        .map(|pattern| pattern.trim().into());
    Some(RuleTerms {
        pattern,
        ..offer.terms.clone()
    })
}
