//! Telling a person who is not looking: the terminal's title, the bell, the desktop and their own command.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::json;

use super::{App, Item, View};
use crate::config::Notify;
use crate::console::event::{Effect, OnTerminal};
use crate::model::{Code, GateId, GateRow, Refusal, Result, Time, text, time};

#[derive(Default)]
pub struct Alerts {
    bell: bool,
    desktop: bool,
    command: bool,
    due_within: Duration,
    /// Gates already called nearly due, with the due time that they had then.
    warned: HashSet<(usize, GateId, Time)>,
    pending: Option<usize>,
}

impl Alerts {
    pub fn new(notify: &Notify) -> Result<Self> {
        let due_within = time::parse_duration(notify.due_within.as_deref().unwrap_or("10m"))
            .map_err(|why| {
                Refusal::new(
                    Code::InvalidConfig,
                    format!("due_within in config.toml: {why}"),
                    "Correct it and try again.",
                )
            })?;
        Ok(Self {
            bell: notify.bell,
            desktop: notify.desktop,
            command: notify.command.is_some(),
            due_within,
            ..Self::default()
        })
    }

    fn wanted(&self) -> bool {
        self.bell || self.desktop || self.command
    }
}

fn mine(item: &Item) -> Option<(usize, &GateRow)> {
    Some((item.source, item.as_gate().filter(|row| row.needs_me())?))
}

impl App {
    pub(super) fn set_title(&mut self) {
        let pending = self.list_of(View::Inbox).live().filter_map(mine).count();
        if self.alerts.pending.replace(pending) != Some(pending) {
            let title = if pending == 0 {
                "holdpoint".into()
            } else {
                format!("({pending}) holdpoint")
            };
            self.effects
                .push(Effect::Terminal(OnTerminal::Title(title)));
        }
    }

    /// A gate is new when it first needs this person, which may be when its agent gives up.
    pub(super) fn alert_new(&mut self, covered: impl Fn(&Item) -> bool, fresh: &[Item]) {
        if self.alerts.wanted() {
            let known: HashSet<_> = self
                .list_of(View::Inbox)
                .live()
                .filter(|item| covered(item))
                .filter_map(mine)
                .map(|(_, row)| &row.gate_id)
                .collect();
            let new: Vec<_> = fresh
                .iter()
                .filter_map(mine)
                .filter(|(_, row)| !known.contains(&row.gate_id))
                .collect();
            let effects = self.alert("new_gate", "Waiting for you", &new);
            self.effects.extend(effects);
        }
    }

    pub(super) fn alert_nearly_due(&mut self) {
        if !self.alerts.wanted() {
            return;
        }
        let (now, horizon) = (self.now, self.now.plus(self.alerts.due_within));
        self.alerts.warned.retain(|(_, _, due)| *due > now);
        let soon = self.lists[View::Inbox as usize]
            .live()
            .filter_map(mine)
            .filter(|(source, row)| {
                let due = row
                    .due
                    .as_ref()
                    .filter(|due| now < due.at && due.at <= horizon);
                due.is_some_and(|due| {
                    self.alerts
                        .warned
                        .insert((*source, row.gate_id.clone(), due.at))
                })
            });
        let soon: Vec<_> = soon.collect();
        let effects = self.alert("nearly_due", "Nearly due", &soon);
        self.effects.extend(effects);
    }

    /// One ring and one message however many gates there are; the command hears of each.
    fn alert(&self, event: &str, lead: &str, rows: &[(usize, &GateRow)]) -> Vec<Effect> {
        let message = match rows {
            [] => return Vec::new(),
            [(_, only)] => format!("{lead}: {}", only.title),
            many => format!("{lead}: {}", text::count(many.len(), "gate")),
        };
        let on_terminal = [
            self.alerts.bell.then_some(OnTerminal::Bell),
            self.alerts.desktop.then_some(OnTerminal::Desktop(message)),
        ];
        let commands = rows
            .iter()
            .filter(|_| self.alerts.command)
            .map(|(source, row)| {
                Effect::Notify(json!({
                    "event": event,
                    "text": format!("{lead}: {}", row.title),
                    "source": self.sources[*source].name,
                    "gate_id": row.gate_id,
                    "run_id": row.run_id,
                    "workflow": row.workflow,
                    "kind": row.kind,
                    "title": row.title,
                    "due": row.due,
                }))
            });
        on_terminal
            .into_iter()
            .flatten()
            .map(Effect::Terminal)
            .chain(commands)
            .collect()
    }
}
