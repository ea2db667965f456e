//! Who has signed a gate, who still has to, and whether this user can.

use unicode_width::UnicodeWidthStr;

use super::decision_mark;
use crate::console::text::Line;
use crate::console::theme::Tone;
use crate::model::{Gate, GateStatus, Resolution, Verb, same_person, text};

pub const NOT_NEEDED: &str =
    "Your role has signed, so your approval is not needed. You can still reject.";

pub fn signatures(gate: &Gate, me: &str) -> Vec<Line> {
    let is_pending = gate.status == GateStatus::Pending;
    let mut lines = Vec::new();
    if let Some(policy) = &gate.policy {
        let needs = Line::new("Needs ", Tone::Heading).hang();
        lines.push(Line::default());
        lines.push(needs.with(policy.describe(), Tone::Muted));
    }

    let widest_role = gate
        .signoffs
        .iter()
        .map(|signoff| signoff.role.width())
        .max();
    let role_column = widest_role.map_or(0, |width| width + 2);
    let role = |name: &str| Line::new(format!("  {name}"), Tone::Label).pad(2 + role_column);
    for signoff in &gate.signoffs {
        for vote in &gate.resolutions {
            if signoff.signed_by.contains(&vote.by) {
                lines.push(vote_line(role(&signoff.role), vote));
            }
        }
        if is_pending && signoff.signed_by.is_empty() {
            let line = role(&signoff.role).with("○ ", Tone::Warn).hang();
            lines.push(line.with(waiting_for(&signoff.waiting_for, me), Tone::Text));
        }
    }
    for vote in &gate.resolutions {
        let has_role = gate
            .signoffs
            .iter()
            .any(|signoff| signoff.signed_by.contains(&vote.by));
        if !has_role {
            lines.push(vote_line(role(""), vote));
        }
    }
    for vote in &gate.voided {
        let line = role("").with("- ", Tone::Muted).hang();
        lines.push(line.with(format!("void: {}", vote.describe()), Tone::Muted));
    }
    let other_needs = needs_beyond_roles(gate);
    if !other_needs.is_empty() {
        let waiting = format!("waiting for {}", text::list(&other_needs, "and"));
        lines.push(role("").with("○ ", Tone::Warn).with(waiting, Tone::Text));
    }

    if is_pending {
        lines.extend(whether_i_can_sign(gate, me));
    }
    lines
}

fn vote_line(role: Line, vote: &Resolution) -> Line {
    let line = role.then(decision_mark(vote.decision)).hang();
    line.with(vote.describe(), Tone::Text)
}

/// Such as `waiting for you or bob`. The user comes first.
fn waiting_for(people: &[String], me: &str) -> String {
    let mut names = Vec::new();
    for name in people {
        if same_person(name, me) {
            names.insert(0, "you");
        } else {
            names.push(name);
        }
    }
    if names.is_empty() {
        return "waiting".into();
    }
    format!("waiting for {}", text::list(&names, "or"))
}

/// What the gate still needs and no role's line has said, such as "1 more approver".
fn needs_beyond_roles(gate: &Gate) -> Vec<&String> {
    let names_a_role = |need: &str| gate.signoffs.iter().any(|it| need.contains(&it.role));
    gate.outstanding
        .iter()
        .filter(|need| !names_a_role(need))
        .collect()
}

fn whether_i_can_sign(gate: &Gate, me: &str) -> Option<Line> {
    if let Some(why) = gate.actions.why_not(Verb::Answer) {
        // The top of the overview already says why a stuck gate cannot be signed.
        if gate.attention.is_some() {
            return None;
        }
        let lead = Line::new("  You cannot sign: ", Tone::Warn).hang();
        return Some(lead.with(why, Tone::Text));
    }
    if gate.needs_no_approval_from(me) {
        return Some(Line::new(format!("  {NOT_NEEDED}"), Tone::Muted));
    }
    let is_named_above = gate
        .signoffs
        .iter()
        .filter(|signoff| signoff.signed_by.is_empty())
        .flat_map(|signoff| &signoff.waiting_for)
        .any(|name| same_person(name, me));
    if gate.policy.is_some() && !is_named_above {
        return Some(Line::new("  You can sign.", Tone::Good));
    }
    None
}
