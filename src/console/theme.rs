//! Styles named for their meaning. Only this file and `themes/` know any colour.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::model::{Code, Refusal, Result, text};
use crate::{config, files};

crate::model::words! {
    Tone {
        // Text and the frame round it.
        Text = "text", Muted = "muted", Strong = "strong", Emphasis = "emphasis",
        Heading = "heading", Label = "label", Border = "border", Focus = "focus", Brand = "brand",
        Tab = "tab", Selected = "selected", Cursor = "cursor", Match = "match", Key = "key",
        // Outcomes, and the kinds of gate.
        Good = "good", Warn = "warn", Bad = "bad",
        Approval = "approval", Input = "input", Agent = "agent", Timer = "timer",
        // Diffs, Markdown and source code.
        Added = "added", Removed = "removed", Hunk = "hunk", Code = "code", Link = "link",
        Keyword = "keyword", String = "string", Number = "number", Comment = "comment",
        Function = "function", Type = "type",
        // The colours that a program's output asks for.
        Red = "red", Green = "green", Yellow = "yellow",
        Blue = "blue", Magenta = "magenta", Cyan = "cyan",
        BoldRed = "bold-red", BoldGreen = "bold-green", BoldYellow = "bold-yellow",
        BoldBlue = "bold-blue", BoldMagenta = "bold-magenta", BoldCyan = "bold-cyan",
    }
}

struct BuiltIn {
    name: &'static str,
    toml: &'static str,
}

macro_rules! built_in {
    ($($name:literal),+) => {
        &[$(BuiltIn {
            name: $name,
            toml: include_str!(concat!("../../themes/", $name, ".toml")),
        }),+]
    };
}

/// The first is the default. It also supplies every style that another theme leaves out.
const BUILT_IN: &[BuiltIn] = built_in!(
    "terminal",
    "dark",
    "light",
    "high-contrast",
    "catppuccin",
    "dracula",
    "gruvbox",
    "nord",
    "solarized-light"
);

pub const DEFAULT: &str = BUILT_IN[0].name;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ThemeFile {
    palette: BTreeMap<String, String>,
    styles: BTreeMap<String, String>,
}

/// One style for each [`Tone`].
#[derive(Clone, Debug)]
pub struct Theme(Vec<Style>);

/// A word in a style that is neither an attribute nor a colour.
struct NotAColour(String);

impl Theme {
    /// Loads the user's `themes/NAME.toml` or, if there is none, the built-in theme of that name.
    pub fn load(name: &str) -> Result<Self> {
        if let Some(dir) = config::dir() {
            let file = dir.join(format!("themes/{name}.toml"));
            if file.exists() {
                return Self::parse(&files::read_text(&file)?, &file.display().to_string());
            }
        }
        Self::built_in(name)
    }

    pub fn built_in(name: &str) -> Result<Self> {
        if let Some(theme) = BUILT_IN
            .iter()
            .find(|theme| theme.name.eq_ignore_ascii_case(name))
        {
            return Self::parse(theme.toml, name);
        }
        let suggestion = text::suggest(name, &Self::names());
        Err(Refusal::new(
            Code::InvalidConfig,
            format!("there is no theme `{name}`; {suggestion}"),
            "Your own themes go in themes/ beside config.toml.",
        ))
    }

    /// The built-in themes and the user's own, sorted.
    pub fn names() -> Vec<String> {
        let mut names = user_theme_names().unwrap_or_default();
        names.extend(BUILT_IN.iter().map(|theme| theme.name.to_owned()));
        names.sort();
        names.dedup();
        names
    }

    /// For `NO_COLOR`: weight and reverse video only.
    pub fn colourless() -> Result<Self> {
        let mut theme = Self::built_in(DEFAULT)?;
        for style in &mut theme.0 {
            style.fg = None;
            style.bg = None;
        }
        Ok(theme)
    }

    pub fn style(&self, tone: Tone) -> Style {
        self.0[tone as usize]
    }

    /// `origin` names the file in error messages.
    fn parse(toml: &str, origin: &str) -> Result<Self> {
        let base: ThemeFile = files::parse_toml(BUILT_IN[0].toml, DEFAULT)?;
        let file: ThemeFile = files::parse_toml(toml, origin)?;
        let invalid = |why: String| {
            Refusal::new(
                Code::InvalidConfig,
                format!("{origin}: {why}"),
                "docs/console.md describes theme files.",
            )
        };
        let mut styles = vec![Style::new(); Tone::WORDS.len()];
        for (name, words) in base.styles.iter().chain(&file.styles) {
            let style = parse_style(words, &file.palette)
                .map_err(|NotAColour(word)| invalid(format!("`{word}` is not a colour")))?;
            let Ok(tone) = name.parse::<Tone>() else {
                let suggestion = text::suggest(name, Tone::WORDS);
                return Err(invalid(format!("unknown style `{name}`; {suggestion}")));
            };
            styles[tone as usize] = style;
        }
        Ok(Self(styles))
    }
}

fn user_theme_names() -> Option<Vec<String>> {
    let folder = config::dir()?.join("themes");
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder).ok()?.flatten() {
        if let Some(file_name) = entry.file_name().to_str()
            && let Some(name) = file_name.strip_suffix(".toml")
        {
            names.push(name.to_owned());
        }
    }
    Some(names)
}

/// Reads a style such as `bold red on #202020`. A colour may also be a name from the palette.
fn parse_style(text: &str, palette: &BTreeMap<String, String>) -> Result<Style, NotAColour> {
    let colour = |word: &str| {
        let word = palette.get(word).map_or(word, String::as_str);
        word.parse::<Color>().map_err(|_| NotAColour(word.into()))
    };
    let mut style = Style::new();
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        style = match word.to_lowercase().as_str() {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "on" => style.bg(colour(words.next().unwrap_or_default())?),
            _ => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_theme_colours_syntax_from_its_own_palette() {
        for BuiltIn { name, .. } in &BUILT_IN[1..] {
            let theme = Theme::built_in(name).unwrap();
            for tone in [
                Tone::Text,
                Tone::Keyword,
                Tone::String,
                Tone::Added,
                Tone::Comment,
                Tone::BoldRed,
            ] {
                assert!(
                    matches!(theme.style(tone).fg, Some(Color::Rgb(..))),
                    "{name} {tone}"
                );
            }
        }
    }

    #[test]
    fn the_default_theme_uses_only_the_terminals_palette() {
        let theme = Theme::built_in(DEFAULT).unwrap();
        assert!(theme.0.iter().all(|style| style.bg.is_none()
            && !matches!(style.fg, Some(Color::Rgb(..) | Color::Indexed(_)))));
    }

    #[test]
    fn a_theme_file_reads_as_saved_or_names_its_fault() {
        let theme = Theme::parse(
            "\u{feff}[styles]\r\n\r\nGood = \"Bold #00FF00\"\r\n",
            "mine",
        )
        .unwrap();
        assert_eq!(
            theme.style(Tone::Good),
            Style::new()
                .fg(Color::Rgb(0, 255, 0))
                .add_modifier(Modifier::BOLD)
        );
        assert!(
            Theme::parse("[styles]\ngod = 'red'", "mine")
                .unwrap_err()
                .message
                .contains("did you mean `good`?")
        );
        assert!(
            Theme::parse("[styles]\ngood = 'rde'", "mine")
                .unwrap_err()
                .message
                .contains("`rde` is not a colour")
        );
    }
}
