//! The forms that start a run, disable a workflow, add or change an agent profile, and remove a rule.

use serde_json::{Value, json};

use super::spec::{COMMENT, Wording, note, warning};
use crate::agent::Provider;
use crate::console::form::{Form, VALUE};
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{
    AgentProfile, GateKind, ProfileEdit, Rule, RuleAnswer, Start, Switch, WorkflowInfo, text,
};

/// The names of parts of these forms.
const USE_AGENTS: &str = "use_agents";
const NAME: &str = "name";
const GATES: &str = "gates";

pub struct ProjectForm {
    pub title: String,
    pub wording: Wording,
    pub consequences: Vec<Line>,
    pub form: Form,
    /// What is sent, once the form has been filled into it.
    pub request: ProjectRequest,
}

#[derive(Clone)]
pub enum ProjectRequest {
    Start(Start),
    Switch(Switch),
    SaveProfile(ProfileEdit),
    RemoveRule(String),
}

impl ProjectForm {
    pub fn start(workflow: &WorkflowInfo) -> Self {
        let mut form = match workflow.params_schema.clone() {
            Some(schema) => Form::default().with_required(VALUE, "params", schema, None),
            None => Form::default().with_optional(VALUE, "params", Value::Bool(true)),
        };
        form = form.with_text(COMMENT, "correlation id", None);
        if workflow
            .steps
            .iter()
            .any(|step| step.kind == GateKind::Agent.word())
        {
            form = form.with_checkbox(USE_AGENTS, "let profiles answer its agent gates", true);
        }
        let mut consequences = effects_before_any_gate(workflow);
        if workflow.supersedes {
            consequences.push(warning(
                "This cancels any older run of its group that is queued or waits for an answer.",
            ));
        }
        Self {
            title: workflow.name.clone(),
            wording: Wording::new("start a run", "Started", Tone::Focus),
            consequences,
            form,
            request: ProjectRequest::Start(Start {
                file: workflow.name.clone().into(),
                by_name: true,
                ..Start::default()
            }),
        }
    }

    pub fn switch(workflow: &WorkflowInfo) -> Self {
        let (wording, consequence) = if workflow.enabled {
            (
                Wording::new("disable", "Disabled", Tone::Warn),
                "Nobody and no trigger can then start it. Its runs go on.",
            )
        } else {
            (
                Wording::new("enable", "Enabled", Tone::Good),
                "People and its triggers can then start it again.",
            )
        };
        Self {
            title: workflow.name.clone(),
            wording,
            consequences: note(consequence),
            form: Form::default().with_text(COMMENT, "why", None),
            request: ProjectRequest::Switch(Switch {
                workflow: workflow.name.clone(),
                enabled: !workflow.enabled,
                comment: None,
            }),
        }
    }

    pub fn remove_rule(rule: &Rule) -> Self {
        let consequence = match rule.terms.answer {
            RuleAnswer::Allow => "A person is then asked about such requests again.",
            RuleAnswer::Deny => "Such requests then go to a person, or to a rule that allows them.",
        };
        Self {
            title: rule.terms.describe(),
            wording: Wording::new("remove the rule", "Removed", Tone::Warn),
            consequences: note(consequence),
            form: Form::default(),
            request: ProjectRequest::RemoveRule(rule.id.clone()),
        }
    }

    /// With no profile, it adds one.
    pub fn profile(profile: Option<&AgentProfile>) -> Self {
        let mut form = Form::default();
        if profile.is_none() {
            form = form.with_required(NAME, NAME, json!({"type": "string", "minLength": 1}), None);
        }
        let settings = profile
            .and_then(|profile| profile.settings.clone())
            .map(Value::Object);
        let gates = json!(
            profile
                .map(|profile| profile.gates.clone())
                .unwrap_or_default()
        );
        let gate_list = json!({
            "type": "array",
            "items": {"type": "string", "minLength": 1},
            "description": "Each is WORKFLOW/STEP, a gate's `agent`, or `default` for all others",
        });
        let name = profile.map(|profile| profile.name.clone());
        Self {
            title: name.clone().unwrap_or_else(|| "A new agent profile".into()),
            wording: Wording::new("save the profile", "Saved", Tone::Focus),
            consequences: note("This changes holdpoint.toml, and keeps its comments."),
            form: form
                .with_required(VALUE, "settings", settings_schema(), settings.as_ref())
                .with_required(GATES, "answers", gate_list, Some(&gates)),
            request: ProjectRequest::SaveProfile(ProfileEdit {
                is_new: name.is_none(),
                name: name.unwrap_or_default(),
                settings: serde_json::Map::new(),
                gates: Vec::new(),
            }),
        }
    }
}

impl ProjectRequest {
    pub fn filled_from(mut self, form: &Form) -> Self {
        match &mut self {
            Self::Start(start) => {
                start.params = form.value(VALUE);
                start.correlation_id = form.text(COMMENT);
                start.no_agents = form.value(USE_AGENTS) == Some(Value::Bool(false));
            }
            Self::Switch(switch) => switch.comment = form.text(COMMENT),
            Self::RemoveRule(_) => {}
            Self::SaveProfile(edit) => {
                let value = |part| form.value(part).unwrap_or_default();
                edit.name = form.text(NAME).unwrap_or(edit.name.clone()).trim().into();
                edit.settings = serde_json::from_value(value(VALUE)).unwrap_or_default();
                edit.gates = serde_json::from_value(value(GATES)).unwrap_or_default();
            }
        }
        self
    }
}

/// Starting such a run is itself the decision, so the person is told.
fn effects_before_any_gate(workflow: &WorkflowInfo) -> Vec<Line> {
    let asks_someone = |kind: &str| {
        kind.parse()
            .is_ok_and(|kind: GateKind| kind != GateKind::Timer)
    };
    let first_steps = workflow
        .steps
        .iter()
        .take_while(|step| !asks_someone(&step.kind));
    let effects: Vec<_> = first_steps
        .filter(|step| step.kind == "effect")
        .map(|step| &step.id)
        .collect();
    if effects.is_empty() {
        return note(workflow.description.as_deref().unwrap_or_default().trim());
    }
    vec![warning(format!(
        "No gate comes before these effects: {}.",
        text::list(&effects, "and")
    ))]
}

fn settings_schema() -> Value {
    let text = |description: &str| json!({"type": "string", "description": description});
    let price =
        json!({"type": "number", "minimum": 0, "description": "US dollars for a million tokens"});
    json!({
        "type": "object",
        "required": ["provider"],
        "properties": {
            "provider": {"enum": Provider::WORDS},
            "model": {"type": "string"},
            "base_url": text("For a server other than the provider's own"),
            "api_key_env": text("The variable that holds the key; never the key"),
            "script": text("Needed for replay: the file to play"),
            "command": text("For claude-cli: the program to run"),
            "system": text("Added to the system prompt"),
            "input_price": price,
            "output_price": price,
        },
    })
}
