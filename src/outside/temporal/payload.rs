//! Temporal's payloads, in their long form.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::outside::json::Lenient;

/// `None` if it is encrypted, or in any other encoding than JSON.
pub fn decode(payload: &Value) -> Option<Value> {
    let bytes = |text: &Value| BASE64_STANDARD.decode(text.as_str()?).ok();
    match bytes(&payload["metadata"]["encoding"])?.as_slice() {
        b"json/plain" | b"json/protobuf" => serde_json::from_slice(&bytes(&payload["data"])?).ok(),
        b"binary/null" => Some(Value::Null),
        _ => None,
    }
}

pub fn encode(value: &Value) -> Value {
    json!({
        "metadata": {"encoding": BASE64_STANDARD.encode("json/plain")},
        "data": BASE64_STANDARD.encode(value.to_string()),
    })
}

/// Decodes one argument as itself, and several as a list.
pub fn arguments(payloads: &Value) -> Option<Value> {
    match payloads["payloads"].items() {
        [] => Some(Value::Null),
        [one] => decode(one),
        many => many.iter().map(decode).collect(),
    }
}

pub fn encode_all(arguments: &[Value]) -> Value {
    json!({"payloads": Vec::from_iter(arguments.iter().map(encode))})
}

/// `None` if any cannot be read.
pub fn decode_all(payloads: &Value) -> Option<Vec<Value>> {
    payloads["payloads"].items().iter().map(decode).collect()
}
