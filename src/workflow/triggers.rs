//! Reads a workflow's `triggers`.

use super::reader::{Field, Reader};

#[derive(Clone, Debug)]
pub enum Declared {}

pub(super) fn read(reader: &mut Reader, field: &Field) -> Vec<Declared> {
    if field.given() {
        reader.fault_key(field, "this release has no triggers");
    }
    Vec::new()
}
