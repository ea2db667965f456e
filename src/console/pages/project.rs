//! The pages of a workflow, an agent profile and a rule.

use jiff::tz::TimeZone;
use serde_json::Value;

use super::{MAX_VALUE_LINES, heading, status_tone};
use crate::console::text::Line;
use crate::console::text::tree::tree;
use crate::console::theme::Tone;
use crate::model::text::capitalise;
use crate::model::{AgentProfile, Rule, RuleAnswer, Run, Time, Trigger, Usage, WorkflowInfo};

const FACT_COLUMN: usize = 9;

pub fn workflow_state(workflow: &WorkflowInfo) -> Line {
    let tone = match (workflow.enabled, workflow.problems.is_empty()) {
        (false, _) => Tone::Warn,
        (true, false) => Tone::Bad,
        (true, true) => Tone::Good,
    };
    Line::new(workflow.state(), tone)
}

pub fn agent_state(profile: &AgentProfile) -> Line {
    Line::new(
        profile.state(),
        if profile.ready { Tone::Good } else { Tone::Bad },
    )
}

/// All that goes above the workflow's map.
pub fn workflow(
    workflow: &WorkflowInfo,
    last_runs: &[Run],
    now: Time,
    zone: &TimeZone,
) -> Vec<Line> {
    let about = workflow.description.as_deref().unwrap_or_default();
    let mut out = vec![
        Line::new(&workflow.file, Tone::Label)
            .with("  ", Tone::Text)
            .with(about.trim(), Tone::Text),
    ];
    if let Some(disabled) = &workflow.disabled {
        let since = disabled.at.min(now).relative(now);
        out.push(Line::new(
            format!("{}, {since}", capitalise(&disabled.describe())),
            Tone::Warn,
        ));
    }
    for (problems, sign, tone) in [
        (&workflow.problems, "✗ ", Tone::Bad),
        (&workflow.warnings, "! ", Tone::Warn),
    ] {
        for problem in problems {
            out.push(
                Line::new(sign, tone)
                    .hang()
                    .with(problem.with_position(&workflow.file), Tone::Text),
            );
        }
    }
    if !workflow.triggers.is_empty() {
        heading(&mut out, "Triggers");
        if let Some(title) = out.last_mut() {
            title.push("  they fire while `holdpoint serve` runs", Tone::Muted);
        }
        out.extend(
            workflow
                .triggers
                .iter()
                .map(|trigger| trigger_line(trigger, now, zone)),
        );
    }
    if !last_runs.is_empty() {
        heading(&mut out, "Last runs");
        out.extend(last_runs.iter().map(|run| run_line(run, now)));
    }
    if !workflow.steps.is_empty() {
        heading(&mut out, "Map");
    }
    out
}

fn trigger_line(trigger: &Trigger, now: Time, zone: &TimeZone) -> Line {
    let mut line = Line::indent(2).hang().with(&trigger.on, Tone::Text);
    if let Some(next) = trigger.next {
        line.push(
            &format!("  next {}, {}", next.clock(now, zone), next.relative(now)),
            Tone::Muted,
        );
    }
    if let Some(last) = trigger.last {
        line.push(&format!("  last {}", last.relative(now)), Tone::Muted);
    }
    line
}

fn run_line(run: &Run, now: Time) -> Line {
    Line::new(format!("  {:<11}", run.status), status_tone(run.status))
        .hang()
        .with(run.headline(), Tone::Text)
        .with(
            format!("  {}", run.started_at.min(now).relative(now)),
            Tone::Muted,
        )
}

pub fn agent(profile: &AgentProfile) -> Vec<Line> {
    let mut out = vec![match &profile.reason {
        Some(reason) => Line::new("Not ready: ", Tone::Bad).with(reason, Tone::Text),
        None => Line::new("Ready", Tone::Good),
    }];

    out.push(match profile.gates.as_slice() {
        [] => fact(
            "answers",
            "no gate, unless someone names it when asking again",
        ),
        gates => fact("answers", &gates.join(", ")),
    });
    out.push(if profile.usage == Usage::default() {
        fact("spent", "nothing yet")
    } else {
        fact("spent", &profile.usage.describe())
    });
    match &profile.settings {
        Some(settings) if settings.is_empty() => {}
        Some(settings) => {
            heading(&mut out, "Settings");
            out.extend(tree(&Value::Object(settings.clone()), 2, MAX_VALUE_LINES));
        }
        None => {
            out.extend(
                profile
                    .provider
                    .as_ref()
                    .map(|provider| fact("provider", provider)),
            );
            out.extend(profile.model.as_ref().map(|model| fact("model", model)));
        }
    }
    out
}

pub fn rule_answer(rule: &Rule) -> Line {
    let tone = match rule.terms.answer {
        RuleAnswer::Allow => Tone::Good,
        RuleAnswer::Deny => Tone::Bad,
    };
    Line::new(rule.terms.answer.word(), tone)
}

pub fn rule(rule: &Rule, now: Time, zone: &TimeZone) -> Vec<Line> {
    let terms = &rule.terms;
    let until = terms.until.map(|until| until.clock(now, zone));
    let added = format!("by {}, {}", rule.by, rule.at.min(now).relative(now));
    let mut out = vec![
        rule_answer(rule)
            .pad(FACT_COLUMN)
            .hang()
            .with(terms.subject(), Tone::Code),
        fact("where", &terms.place()),
        fact("until", until.as_deref().unwrap_or("it is removed")),
        fact("added", &added),
    ];
    out.extend(terms.comment.as_ref().map(|comment| fact("why", comment)));
    out.push(fact("id", &rule.id));
    out
}

fn fact(label: &str, value: &str) -> Line {
    Line::new(label, Tone::Label)
        .pad(FACT_COLUMN)
        .hang()
        .with(value, Tone::Text)
}
