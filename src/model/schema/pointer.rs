//! JSON Pointers, such as `/db/host`, which say where in a value a problem is.

/// The JSON Pointer to `key` inside `parent`.
pub fn pointer(parent: &str, key: &str) -> String {
    let escaped = key.replace('~', "~0").replace('/', "~1");
    format!("{parent}/{escaped}")
}

/// A JSON Pointer as a person would write it: `/db/host` is `db.host`.
pub fn field_name(pointer: &str) -> String {
    let path = pointer.strip_prefix('/').unwrap_or(pointer);
    path.replace('/', ".").replace("~1", "/").replace("~0", "~")
}
