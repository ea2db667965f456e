//! What keys and pasted text do to a form.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::field::{Field, Kind};
use super::{Form, builder};
use crate::console::text::Direction;

/// A key, and what it does.
type KeyHint = (&'static str, &'static str);

impl Form {
    /// Whether Enter starts a new line in the focused field. Confirming then takes Ctrl-S.
    pub fn wants_enter(&self) -> bool {
        let input = self.focused_field().and_then(Field::text_input);
        input.is_some_and(|input| input.multiline)
    }

    pub fn key_hints(&self) -> Vec<KeyHint> {
        let mut hints = Vec::new();
        if self.focusable_paths().len() > 1 {
            hints.push(("tab", "next"));
        }
        hints.extend(self.hint_for_focused_field());
        hints
    }

    fn hint_for_focused_field(&self) -> Option<KeyHint> {
        let path = self.focused();
        let field = self.field(&path)?;
        match &field.kind {
            Kind::Choice { .. } => Some(("← →", "choose")),
            Kind::Checklist(_) => Some(("← → space", "tick")),
            Kind::Checkbox(_) => Some(("space", "tick")),
            Kind::Object(_) | Kind::Tuple(_) if field.is_empty() => Some(("space", "include")),
            Kind::Object(_) | Kind::Tuple(_) => Some(("space", "leave out")),
            Kind::Text(_) if self.enclosing_item(&path).is_some() => Some(("ctrl-x", "remove")),
            Kind::Text(_) if !field.is_masked() => Some(("ctrl-e", "editor")),
            _ => None,
        }
    }

    pub fn handle_key(&mut self, key: KeyEvent) {
        let path = self.focused();
        self.focus.clone_from(&path);
        self.notice = None;
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        if control && key.code == KeyCode::Char('r') {
            self.toggle_json_view();
        } else if control && key.code == KeyCode::Char('x') {
            self.remove_item(&path);
        } else if self.send_key_to_field(&path, key) {
            self.after_edit(&path);
        } else if matches!(key.code, KeyCode::Tab | KeyCode::Down) {
            self.step_focus(Direction::Forward);
        } else if matches!(key.code, KeyCode::BackTab | KeyCode::Up) {
            self.step_focus(Direction::Backward);
        }
    }

    /// In a field with options, the text is taken as an option's name.
    pub fn paste(&mut self, text: &str) {
        let path = self.focused();
        self.focus.clone_from(&path);
        let Some(field) = self.field_mut(&path) else {
            return;
        };
        match &mut field.kind {
            Kind::Text(_) => {
                field.edit_text(|editor| editor.insert(text));
            }
            Kind::Choice { choice, .. } => choice.set_typed(text.trim()),
            Kind::Checklist(checklist) => checklist.set_typed(text.trim()),
            _ => return,
        }
        self.after_edit(&path);
    }

    /// Goes round at the ends.
    fn step_focus(&mut self, direction: Direction) {
        let mut paths = self.focusable_paths();
        if direction == Direction::Backward {
            paths.reverse();
        }
        let current = paths.iter().position(|path| *path == self.focus);
        let next = current.and_then(|index| paths.get(index + 1));
        if let Some(next) = next.or(paths.first()) {
            self.move_focus(next.clone());
        }
    }

    /// False if the key means nothing to the field.
    fn send_key_to_field(&mut self, path: &[usize], key: KeyEvent) -> bool {
        let Some(field) = self.field_mut(path) else {
            return false;
        };
        if let Some(was_handled) = field.edit_text(|editor| editor.handle_multiline_key(key)) {
            return was_handled;
        }
        if key
            .modifiers
            .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT)
        {
            return false;
        }
        let toggles = matches!(
            key.code,
            KeyCode::Char(' ') | KeyCode::Left | KeyCode::Right
        );
        let adds = matches!(key.code, KeyCode::Char(' ' | '+'));
        match &mut field.kind {
            Kind::Choice { choice, .. } => return choice.handle_key(key.code),
            Kind::Checklist(checklist) => return checklist.handle_key(key.code),
            Kind::Checkbox(checked) if toggles => *checked = !*checked,
            Kind::Object(_) | Kind::Tuple(_) if toggles => {
                field.included = field.included.map(|included| !included);
            }
            Kind::AddItem if adds => self.add_item(&path[..path.len() - 1]),
            _ => return false,
        }
        true
    }

    /// The new item takes the position of the row that adds one, and so it takes the focus too.
    fn add_item(&mut self, list_path: &[usize]) {
        let Some(list) = self.field_mut(list_path) else {
            return;
        };
        let item = builder::new_list_item(list);
        if let Kind::List(items) = &mut list.kind {
            items.insert(items.len() - 1, item);
        }
    }

    /// The path of the innermost list item that `path` is in.
    fn enclosing_item<'a>(&self, path: &'a [usize]) -> Option<&'a [usize]> {
        for depth in (1..path.len()).rev() {
            if let Some(parent) = self.field(&path[..depth])
                && let Kind::List(items) = &parent.kind
            {
                let is_add_row = path[depth] + 1 >= items.len();
                if !is_add_row {
                    return Some(&path[..=depth]);
                }
            }
        }
        None
    }

    fn remove_item(&mut self, path: &[usize]) {
        let Some(item_path) = self.enclosing_item(path) else {
            return;
        };
        let Some((index, list_path)) = item_path.split_last() else {
            return;
        };
        if let Some(list) = self.field_mut(list_path)
            && let Kind::List(items) = &mut list.kind
        {
            items.remove(*index);
            for (index, item) in items.iter_mut().enumerate() {
                item.label = builder::item_label(index);
            }
        }
        self.focus = item_path.to_vec();
        self.after_edit(list_path);
    }
}
