//! Writes the OpenAPI document.

use axum::http::Method;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::model::permissions::Scope;
use crate::source::wire;

/// What the document says about one endpoint.
pub struct Description {
    pub method: Method,
    pub path: String,
    pub summary: &'static str,
    /// `None` if it needs no token.
    pub scope: Option<Scope>,
    /// Adds what the endpoint takes and returns to its operation object.
    pub add_types: fn(&mut SchemaGenerator, &mut Value),
}

pub fn document(endpoints: impl Iterator<Item = Description>) -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut schemas = settings.into_generator();
    let refusal = json!({
        "description": "A refusal",
        "content": {"application/json": {"schema": schemas.subschema_for::<wire::Refused>()}},
    });
    let mut paths = json!({});
    for endpoint in endpoints {
        let method = endpoint.method.as_str().to_lowercase();
        let mut operation = json!({
            "operationId": operation_id(&method, &endpoint.path),
            "summary": endpoint.summary,
            "security": [],
            "parameters": [],
            "responses": {"200": {"description": "Done"}, "default": refusal},
        });
        add_path_parameters(&mut operation, &endpoint.path);
        if let Some(scope) = endpoint.scope {
            operation["security"] = json!([{"token": [scope]}]);
            let meaning = "Act as this assistant, with no more than it may do.";
            add_header(&mut operation, "Holdpoint-Assistant", meaning);
        }
        (endpoint.add_types)(&mut schemas, &mut operation);
        paths[&endpoint.path][method] = operation;
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "holdpoint", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

/// Such as `post_gates_id_ask_again`.
fn operation_id(method: &str, path: &str) -> String {
    let path = path.replace(['{', '}'], "").replace(['/', '-', '.'], "_");
    format!("{method}{path}")
}

fn add_path_parameters(operation: &mut Value, path: &str) {
    for segment in path.split('/') {
        if let Some(rest) = segment.strip_prefix('{')
            && let Some(name) = rest.strip_suffix('}')
        {
            let parameter = json!({
                "name": name,
                "in": "path",
                "required": true,
                "schema": {"type": "string"},
            });
            add_parameter(operation, parameter);
        }
    }
}

pub fn add_header(operation: &mut Value, name: &str, description: &str) {
    let parameter = json!({
        "name": name,
        "in": "header",
        "description": description,
        "schema": {"type": "string"},
    });
    add_parameter(operation, parameter);
}

/// Adds a query parameter for each property of an object's schema.
pub fn add_query_parameters(operation: &mut Value, object: &Value) {
    let Some(properties) = object["properties"].as_object() else {
        return;
    };
    let required = object["required"].as_array().cloned().unwrap_or_default();
    for (name, schema) in properties {
        let parameter = json!({
            "name": name,
            "in": "query",
            "required": required.contains(&json!(name)),
            "schema": schema,
        });
        add_parameter(operation, parameter);
    }
}

fn add_parameter(operation: &mut Value, parameter: Value) {
    if let Some(parameters) = operation["parameters"].as_array_mut() {
        parameters.push(parameter);
    }
}
