//! Gets the attention of a person who is not looking at the console: through the terminal's title,
//! the bell, a desktop notification, or their own command.

use std::collections::HashSet;

use serde_json::json;

use crate::console::effect::{AlertKind, Effect, Notification, TerminalEffect};
use crate::console::item::{Item, ListedGate};
use crate::console::state::App;
use crate::console::view::View;
use crate::model::text;

impl App {
    /// Shows in the terminal's title how many gates need this user.
    pub(super) fn update_title(&mut self) {
        let count = self.lists[View::Inbox]
            .live_gates()
            .filter(needs_me)
            .count();
        if self.alerts.count_in_title == Some(count) {
            return;
        }
        self.alerts.count_in_title = Some(count);
        let title = match count {
            0 => "holdpoint".into(),
            _ => format!("({count}) holdpoint"),
        };
        self.ask_terminal(TerminalEffect::SetTitle(title));
    }

    /// Call this before `fresh` replaces the outdated rows. A gate counts as new when it first
    /// needs this user, which may be long after it opened: when its agent gives up, for example.
    pub(super) fn alert_new_gates(
        &mut self,
        is_outdated: impl Fn(&ListedGate) -> bool,
        fresh: &[Item],
    ) {
        if !self.alerts.any_enabled() {
            return;
        }
        let known: HashSet<_> = self.lists[View::Inbox]
            .live_gates()
            .filter(|gate| is_outdated(gate) && needs_me(gate))
            .map(|gate| &gate.row.gate_id)
            .collect();
        let new: Vec<_> = fresh
            .iter()
            .filter_map(Item::as_gate)
            .filter(|gate| needs_me(gate) && !known.contains(&gate.row.gate_id))
            .collect();
        let effects = self.alert_effects(AlertKind::NewGate, &new);
        self.effects.extend(effects);
    }

    pub(super) fn alert_nearly_due(&mut self) {
        if !self.alerts.any_enabled() {
            return;
        }
        let now = self.now;
        let horizon = now.plus(self.alerts.due_within);
        let reported = &mut self.alerts.reported_due;
        reported.retain(|(_, due_at)| *due_at > now);
        let mut to_report = Vec::new();
        for gate in self.lists[View::Inbox].live_gates().filter(needs_me) {
            let Some(due) = &gate.row.due else {
                continue;
            };
            let is_nearly_due = now < due.at && due.at <= horizon;
            if is_nearly_due && reported.insert((gate.key(), due.at)) {
                to_report.push(gate);
            }
        }
        let effects = self.alert_effects(AlertKind::NearlyDue, &to_report);
        self.effects.extend(effects);
    }

    /// The bell rings once and the desktop gets one message, however many gates there are. The
    /// user's command is called for each gate.
    fn alert_effects(&self, kind: AlertKind, gates: &[ListedGate]) -> Vec<Effect> {
        let (event, lead) = match kind {
            AlertKind::NewGate => ("new_gate", "Waiting for you"),
            AlertKind::NearlyDue => ("nearly_due", "Nearly due"),
        };
        let message = match gates {
            [] => return Vec::new(),
            [only] => format!("{lead}: {}", only.row.title),
            many => format!("{lead}: {}", text::count(many.len(), "gate")),
        };
        let mut effects = Vec::new();
        if self.alerts.bell {
            effects.push(Effect::Terminal(TerminalEffect::Bell));
        }
        if self.alerts.desktop {
            effects.push(Effect::Terminal(TerminalEffect::DesktopNotification(
                message,
            )));
        }
        if self.alerts.command {
            for ListedGate { source, row } in gates {
                let payload = json!({
                    "event": event,
                    "text": format!("{lead}: {}", row.title),
                    "source": self.sources[*source].name,
                    "gate_id": row.gate_id,
                    "run_id": row.run_id,
                    "workflow": row.workflow,
                    "kind": row.kind,
                    "title": row.title,
                    "due": row.due,
                });
                effects.push(Effect::Notify(Notification { kind, payload }));
            }
        }
        effects
    }
}

fn needs_me(gate: &ListedGate) -> bool {
    gate.row.needs_me()
}
