//! Styles named for their meaning. Only this file and `themes/` know any colour.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::model::{Code, Refusal, Result, text};
use crate::{config, files};

crate::model::words! {
    Tone {
        Text = "text", Muted = "muted", Strong = "strong", Emphasis = "emphasis", Heading = "heading", Label = "label",
        Border = "border", Focus = "focus", Brand = "brand", Tab = "tab", Selected = "selected", Cursor = "cursor",
        Match = "match", Key = "key", Good = "good", Warn = "warn", Bad = "bad",
        Approval = "approval", Input = "input", Agent = "agent", Timer = "timer",
        Added = "added", Removed = "removed", Hunk = "hunk", Code = "code", Link = "link",
        Keyword = "keyword", String = "string", Number = "number", Comment = "comment", Function = "function", Type = "type",
        Red = "red", Green = "green", Yellow = "yellow", Blue = "blue", Magenta = "magenta", Cyan = "cyan",
        BoldRed = "bold-red", BoldGreen = "bold-green", BoldYellow = "bold-yellow",
        BoldBlue = "bold-blue", BoldMagenta = "bold-magenta", BoldCyan = "bold-cyan",
    }
}

macro_rules! built_in {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../themes/", $name, ".toml")))),+] };
}

const BUILT_IN: &[(&str, &str)] = built_in!(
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

pub const DEFAULT: &str = BUILT_IN[0].0;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ThemeFile {
    palette: BTreeMap<String, String>,
    styles: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Theme(Vec<Style>);

impl Theme {
    /// The user's `themes/NAME.toml`, or else a built-in one.
    pub fn load(name: &str) -> Result<Self> {
        let own = config::dir()
            .map(|dir| dir.join(format!("themes/{name}.toml")))
            .filter(|file| file.exists());
        match own {
            Some(file) => Self::parse(&files::read_text(&file)?, &file.display().to_string()),
            None => Self::built_in(name),
        }
    }

    pub fn built_in(name: &str) -> Result<Self> {
        let (_, text) = BUILT_IN
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let message = format!(
                    "there is no theme `{name}`; {}",
                    text::suggest(name, &Self::names())
                );
                Refusal::new(
                    Code::InvalidConfig,
                    message,
                    "Your own themes go in themes/ beside config.toml.",
                )
            })?;
        Self::parse(text, name)
    }

    pub fn names() -> Vec<String> {
        let own = config::dir()
            .and_then(|dir| std::fs::read_dir(dir.join("themes")).ok())
            .into_iter()
            .flatten()
            .flatten();
        let own = own.filter_map(|entry| {
            Some(
                entry
                    .file_name()
                    .to_str()?
                    .strip_suffix(".toml")?
                    .to_owned(),
            )
        });
        let mut names: Vec<String> = BUILT_IN
            .iter()
            .map(|(name, _)| (*name).into())
            .chain(own)
            .collect();
        names.sort();
        names.dedup();
        names
    }

    /// For `NO_COLOR`: weight and reverse video only.
    pub fn colourless() -> Result<Self> {
        Ok(Self(
            Self::built_in(DEFAULT)?
                .0
                .into_iter()
                .map(|style| Style {
                    fg: None,
                    bg: None,
                    ..style
                })
                .collect(),
        ))
    }

    pub fn style(&self, tone: Tone) -> Style {
        self.0[tone as usize]
    }

    fn parse(text: &str, name: &str) -> Result<Self> {
        let base: ThemeFile = files::parse_toml(BUILT_IN[0].1, DEFAULT)?;
        let own: ThemeFile = files::parse_toml(text, name)?;
        let invalid = |why| {
            Refusal::new(
                Code::InvalidConfig,
                format!("{name}: {why}"),
                "docs/console.md describes theme files.",
            )
        };
        let mut styles = vec![Style::new(); Tone::WORDS.len()];
        for (tone, style) in base.styles.iter().chain(&own.styles) {
            let unknown = |_| {
                invalid(format!(
                    "unknown style `{tone}`; {}",
                    text::suggest(tone, Tone::WORDS)
                ))
            };
            styles[tone.parse::<Tone>().map_err(unknown)? as usize] =
                parse_style(style, &own.palette).map_err(invalid)?;
        }
        Ok(Self(styles))
    }
}

fn parse_style(text: &str, palette: &BTreeMap<String, String>) -> Result<Style, String> {
    let colour = |word: &str| {
        let word = palette.get(word).map_or(word, String::as_str);
        word.parse::<Color>()
            .map_err(|_| format!("`{word}` is not a colour"))
    };
    let (mut style, mut words) = (Style::new(), text.split_whitespace());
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
        for (name, _) in &BUILT_IN[1..] {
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
