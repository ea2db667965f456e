//! What keys, pasted text and `$EDITOR` do to a form.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::field::{Kind, Typed};
use super::{Editor, Form, VALUE, build};
use crate::model::{Code, limits};

impl Form {
    /// Enter belongs to the field, so confirming takes Ctrl-S.
    pub fn wants_enter(&self) -> bool {
        matches!(self.field(&self.focused()).map(|field| &field.kind), Some(Kind::Text { multiline: true, .. }))
    }

    /// The keys that matter to the focused field.
    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let path = self.focused();
        let in_item = (1..path.len())
            .any(|depth| matches!(self.field(&path[..depth]).map(|field| &field.kind), Some(Kind::List(_))));
        let own = match self.field(&path).map(|field| &field.kind) {
            Some(Kind::Choice { .. }) => Some(("← →", "choose")),
            Some(Kind::Many { .. }) => Some(("← → space", "tick")),
            Some(Kind::Tick(_)) => Some(("space", "tick")),
            Some(Kind::Text { .. }) if in_item => Some(("ctrl-x", "remove")),
            Some(Kind::Text { .. }) => Some(("ctrl-e", "editor")),
            _ => None,
        };
        (self.stops().len() > 1).then_some(("tab", "next")).into_iter().chain(own).collect()
    }

    pub fn press(&mut self, key: KeyEvent) {
        let path = self.focused();
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let stops = self.stops().len().max(1);
        match key.code {
            KeyCode::Char('r') if control => self.toggle_json(),
            KeyCode::Char('x') if control => self.remove_item(&path),
            _ if self.edit(&path, key) => self.touch(&path),
            KeyCode::Tab | KeyCode::Down => self.focus = (self.focus + 1) % stops,
            KeyCode::BackTab | KeyCode::Up => self.focus = (self.focus + stops - 1) % stops,
            _ => {}
        }
    }

    /// Into a text field, or nowhere.
    pub fn paste(&mut self, text: &str) {
        let path = self.focused();
        if let Some(Kind::Text { editor, .. }) = self.field_mut(&path).map(|field| &mut field.kind) {
            editor.insert(text);
            self.touch(&path);
        }
    }

    /// The text for `$EDITOR`, and its file extension: the focused text, or else the whole value as JSON.
    pub fn for_editor(&self) -> Option<(String, &'static str)> {
        match &self.field(&self.focused())?.kind {
            Kind::Text { editor, typed: Typed::Text, .. } => Some((editor.text.clone(), ".md")),
            Kind::Text { editor, typed: Typed::Json | Typed::Any, .. } => Some((editor.text.clone(), ".json")),
            _ => {
                let value = self.parts.iter().find(|part| part.name == VALUE)?.field.value().ok()?;
                Some((value.map(|value| format!("{value:#}")).unwrap_or_default(), ".json"))
            }
        }
    }

    /// Takes back what [`Form::for_editor`] gave out. Text that is not JSON is kept, for mending.
    pub fn take_edited(&mut self, text: &str) {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let text = text.strip_suffix('\n').unwrap_or(&text);
        let path = self.focused();
        match self.field_mut(&path).map(|field| &mut field.kind) {
            Some(Kind::Text { editor, typed: Typed::Text | Typed::Json | Typed::Any, .. }) => {
                *editor = Editor::new(text)
            }
            _ => self.set_json(text, true),
        }
        self.touch(&path);
    }

    /// True if the field took the key.
    fn edit(&mut self, path: &[usize], key: KeyEvent) -> bool {
        let Some(field) = self.field_mut(path) else { return false };
        let optional = !field.required || field.blank.is_some();
        match (&mut field.kind, key.code) {
            (Kind::Text { editor, .. }, KeyCode::Enter) => editor.insert("\n"),
            (Kind::Text { editor, .. }, _) => return editor.press(key),
            _ if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => return false,
            (Kind::Tick(on), KeyCode::Char(' ') | KeyCode::Left | KeyCode::Right) => *on = !*on,
            (Kind::Choice { options, chosen }, code) if !options.is_empty() => {
                let count = options.len();
                let after = chosen.map_or(0, |n| n + 1);
                *chosen = match code {
                    KeyCode::Right | KeyCode::Char(' ') => Some(after % count),
                    KeyCode::Left => Some((chosen.unwrap_or(0) + count - 1) % count),
                    KeyCode::Backspace | KeyCode::Delete if optional => None,
                    KeyCode::Char(c) => {
                        let starts =
                            |n: &usize| options[*n].label.to_lowercase().starts_with(&c.to_lowercase().to_string());
                        (after..after + count).map(|n| n % count).find(starts).or(*chosen)
                    }
                    _ => return false,
                };
            }
            (Kind::Many { options, cursor }, KeyCode::Char(' ')) => options[*cursor].1 ^= true,
            (Kind::Many { options, cursor }, KeyCode::Right) => *cursor = (*cursor + 1) % options.len(),
            (Kind::Many { options, cursor }, KeyCode::Left) => *cursor = (*cursor + options.len() - 1) % options.len(),
            (Kind::Add(schemas), KeyCode::Char(' ' | '+')) => {
                let schemas = schemas.clone();
                if let Some(Kind::List(items)) = self.field_mut(&path[..path.len() - 1]).map(|list| &mut list.kind) {
                    items.insert(items.len() - 1, build::item(items.len(), &schemas));
                }
            }
            _ => return false,
        }
        true
    }

    /// Removes the innermost list item that holds the focus.
    fn remove_item(&mut self, path: &[usize]) {
        for depth in (1..path.len()).rev() {
            if let Some(Kind::List(items)) = self.field_mut(&path[..depth]).map(|list| &mut list.kind)
                && path[depth] + 1 < items.len()
            {
                items.remove(path[depth]);
                let count = items.len() - 1;
                items[..count].iter_mut().enumerate().for_each(|(n, item)| item.label = format!("{}.", n + 1));
                self.focus = self.stops().iter().position(|stop| stop.starts_with(&path[..=depth])).unwrap_or(0);
                return self.touch(&path[..depth]);
            }
        }
    }

    fn toggle_json(&mut self) {
        let Some(field) = self.parts.iter_mut().find(|part| part.name == VALUE).map(|part| &mut part.field) else {
            return;
        };
        match (field.value(), &field.kind) {
            (Ok(value), kind) => {
                let as_form = matches!(kind, Kind::Text { typed: Typed::Json, .. });
                self.set_json(&value.map(|value| format!("{value:#}")).unwrap_or_default(), as_form);
            }
            (Err(_), _) => drop(self.check()),
        }
    }

    fn set_json(&mut self, text: &str, as_form: bool) {
        let Some(part) = self.parts.iter_mut().find(|part| part.name == VALUE) else { return };
        let (label, required) = (part.field.label.clone(), part.field.required);
        part.field = match limits::parse_value("", text, Code::InvalidAnswer) {
            Ok(value) if as_form => build::whole(&label, &part.schema, required, Some(&value)),
            Err(_) if as_form && text.trim().is_empty() => build::whole(&label, &part.schema, required, None),
            _ => build::as_json(&label, required, None),
        };
        if let Kind::Text { editor, typed: Typed::Json, .. } = &mut part.field.kind {
            *editor = Editor::new(text);
        }
        self.focus = 0;
    }

    /// An edit answers the errors of its field and of those around it.
    fn touch(&mut self, path: &[usize]) {
        self.touched = true;
        for depth in 1..=path.len() {
            self.field_mut(&path[..depth]).into_iter().for_each(|field| field.error = None);
        }
    }
}
