//! Reads a gate's `policy`.

use super::reader::{Field, Reader};
use crate::model::policy::{Policy, Quorum};

pub fn read(reader: &mut Reader, field: &Field) -> Option<Policy> {
    if !field.given() {
        return None;
    }
    reader.no_blanks(field);
    reader.keys(
        field,
        &[
            "roles",
            "quorum",
            "min_distinct_approvers",
            "exclude_author",
        ],
    );
    let people = |text: &str| text.parse().ok().filter(|n| (1..=1_000).contains(n));
    let quorum = reader.parsed(&field.get("quorum"), |word| {
        match word.to_lowercase().as_str() {
            "all" => Ok(Quorum::All),
            "any" => Ok(Quorum::Any),
            other => people(other)
                .map(Quorum::People)
                .ok_or("`quorum` must be all, any, or a number of people from 1 to 1000".into()),
        }
    });
    let distinct = reader.parsed(&field.get("min_distinct_approvers"), |text| {
        people(text).ok_or("`min_distinct_approvers` must be a number from 1 to 1000".into())
    });
    let mut roles = reader.texts(&field.get("roles"));
    let mut seen = std::collections::HashSet::new();
    roles.retain(|role| seen.insert(role.clone()));
    Some(Policy {
        roles,
        quorum: quorum.unwrap_or_default(),
        min_distinct_approvers: distinct.unwrap_or(1),
        exclude_author: reader.flag(&field.get("exclude_author")),
    })
}
