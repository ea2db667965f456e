//! The actions on a Temporal run that has nothing to do.

use serde_json::{Value, json};

use super::spec::{
    ActionSpec, Confirmed, Context, FooterRank, InvalidField, Request, Revision, Scope, Wording,
    note, warning,
};
use crate::console::form::Form;
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Action, Handler, HandlerKind, Verb};

const NOT_IDLE: &str = "this is not an idle Temporal run whose worker has said what it takes";
const NEVER_GUESSED: &str = "Temporal does not say which arguments a handler takes, so look at the workflow's code. \
                             A signal that lacks one leaves the run stuck.";
/// The names of a handler's part of a form, and of the part with its arguments.
type Parts = (&'static str, &'static str);
const SENT: Parts = ("handler", "arguments");
const APPROVE: Parts = ("approve", "approve with");
const REJECT: Parts = ("reject", "reject with");
const PENDING: &str = "pending";
const TITLE: &str = "title";

pub static SEND: ActionSpec = ActionSpec {
    name: "send",
    keys: "i",
    help: "Send a signal or an update",
    wording: Wording::new("send", "Sent to", Tone::Warn),
    verb: Verb::Send,
    not_offered: NOT_IDLE,
    scope: Scope::Run,
    revision: Revision::OfIdleRun,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Normal,
    consequences: |_| {
        explain(r#"The arguments are a JSON list: [] for none, or such as [{"approved": true}]."#)
    },
    form: |context| {
        let form = Form::default().with_required(SENT.0, "send", labels(context, false), None);
        form.with_required(SENT.1, SENT.1, json!({"type": "string"}), None)
    },
    request: |confirmed| {
        let (_, name, args) = call(&confirmed, SENT)?.unwrap_or_default();
        Ok(Request::Single(Action::Send {
            run: confirmed.run,
            name,
            args,
            seen: confirmed.seen,
        }))
    },
};

pub static MAP_WAITS: ActionSpec = ActionSpec {
    name: "map-waits",
    keys: "W",
    help: "Make gates of a workflow's waits",
    wording: Wording::new("make it a gate", "Saved a mapping for", Tone::Focus),
    verb: Verb::MapWaits,
    not_offered: NOT_IDLE,
    scope: Scope::Run,
    revision: Revision::None,
    decides_gate: false,
    advances_cursor: false,
    footer_rank: FooterRank::Normal,
    consequences: |context| {
        explain(&format!(
            r#"This saves how each idle {} is decided, in config.toml. Arguments are a JSON list, such as [] or [true, "{{{{ by }}}}", "{{{{ comment }}}}"]."#,
            context.run.workflow
        ))
    },
    form: map_form,
    request: map_request,
};

fn explain(how: &str) -> Vec<Line> {
    [note(how), vec![warning(NEVER_GUESSED)]].concat()
}

/// The schema of a choice among the run's queries, or else among its other handlers.
fn labels(context: &Context, of_queries: bool) -> Value {
    let handlers = context.run.idle.iter().flat_map(|idle| &idle.handlers);
    let chosen = handlers.filter(|handler| (handler.kind == HandlerKind::Query) == of_queries);
    json!({"enum": Vec::from_iter(chosen.map(Handler::label))})
}

fn map_form(context: &Context) -> Form {
    let mut form = Form::default()
        .with_required(APPROVE.0, APPROVE.0, labels(context, false), None)
        .with_required(APPROVE.1, APPROVE.1, json!({"type": "string"}), None)
        .with_optional(REJECT.0, REJECT.0, labels(context, false))
        .with_text(REJECT.1, REJECT.1, None);
    let queries = labels(context, true);
    if queries["enum"] != json!([]) {
        form = form.with_optional(PENDING, "what is pending", queries);
    }
    form.with_text(TITLE, TITLE, None)
}

fn map_request(confirmed: Confirmed) -> Result<Request, InvalidField> {
    let mut mapping = json!({});
    if let Some((_, query)) = confirmed
        .form
        .text(PENDING)
        .as_ref()
        .and_then(|label| label.split_once(' '))
    {
        mapping[PENDING] = query.into();
    }
    if let Some(title) = confirmed.form.text(TITLE) {
        mapping[TITLE] = title.into();
    }
    for parts in [APPROVE, REJECT] {
        if let Some((kind, name, args)) = call(&confirmed, parts)? {
            mapping[parts.0] = json!({kind: name, "args": args});
        }
    }
    Ok(Request::Single(Action::MapWaits {
        run: confirmed.run,
        mapping,
    }))
}

/// The kind and name of the handler that was chosen, and its arguments, which have to be spelled out.
fn call(
    confirmed: &Confirmed,
    (handler, part): Parts,
) -> Result<Option<(String, String, Vec<Value>)>, InvalidField> {
    let label = confirmed.form.text(handler).unwrap_or_default();
    let typed = confirmed.form.text(part).unwrap_or_default();
    let Some((kind, name)) = label.split_once(' ') else {
        let message = "choose the handler that these arguments are for".into();
        return if typed.is_empty() {
            Ok(None)
        } else {
            Err(InvalidField {
                part: handler,
                message,
            })
        };
    };
    let args = serde_json::from_str(&typed);
    let args = args.map_err(|_| InvalidField {
        part,
        message: "must be a JSON list; [] sends no argument".into(),
    })?;
    Ok(Some((kind.into(), name.into(), args)))
}
