//! Reads a gate's `policy`.

use std::collections::HashSet;

use super::field::Field;
use super::reader::Reader;
use crate::model::policy::{Policy, Quorum};

const KEYS: &[&str] = &[
    "roles",
    "quorum",
    "min_distinct_approvers",
    "exclude_author",
];

pub fn read(reader: &mut Reader, field: &Field) -> Option<Policy> {
    if !field.has_value() {
        return None;
    }
    reader.check_no_blank_values(field);
    reader.check_keys(field, KEYS);
    let quorum = reader.parse_with(&field.get("quorum"), parse_quorum);
    let min_approvers = reader.parse_with(&field.get("min_distinct_approvers"), |text| {
        let message = "`min_distinct_approvers` must be a number from 1 to 1000";
        parse_people_count(text).ok_or(message.into())
    });
    let mut roles = reader.text_list(&field.get("roles"));
    // A role that is listed twice counts once.
    let mut seen = HashSet::new();
    roles.retain(|role| seen.insert(role.clone()));
    Some(Policy {
        roles,
        quorum: quorum.unwrap_or_default(),
        min_distinct_approvers: min_approvers.unwrap_or(1),
        exclude_author: reader.boolean(&field.get("exclude_author")),
    })
}

fn parse_quorum(text: &str) -> Result<Quorum, String> {
    match text.to_lowercase().as_str() {
        "all" => Ok(Quorum::All),
        "any" => Ok(Quorum::Any),
        number => {
            let message = "`quorum` must be all, any, or a number of people from 1 to 1000";
            let count = parse_people_count(number).ok_or(message)?;
            Ok(Quorum::People(count))
        }
    }
}

fn parse_people_count(text: &str) -> Option<usize> {
    let count = text.parse().ok()?;
    (1..=1_000).contains(&count).then_some(count)
}
