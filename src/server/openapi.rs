//! The OpenAPI document, made from the table that also builds the router.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::route::Route;
use crate::source::wire;

pub fn document(table: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
    let refused = json!({
        "description": "A refusal",
        "content": {"application/json": {"schema": schemas.subschema_for::<wire::Refused>()}},
    });
    let mut paths = json!({});
    for route in table {
        let method = route.method.as_str().to_lowercase();
        let mut operation = json!({
            "operationId": format!("{method}{}", route.path.replace(['{', '}'], "").replace(['/', '-', '.'], "_")),
            "summary": route.summary,
            "security": Vec::from_iter(route.scope.map(|scope| json!({"token": [scope]}))),
            "parameters": [],
            "responses": {"200": {"description": "Done"}, "default": refused},
        });
        for name in route
            .path
            .split('/')
            .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
        {
            add_parameter(
                &mut operation,
                json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
            );
        }
        if route.scope.is_some() {
            add_header(
                &mut operation,
                "Holdpoint-Assistant",
                "Act as this assistant, with no more than it may do.",
            );
        }
        (route.describe)(&mut schemas, &mut operation);
        paths[route.path][method] = operation;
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

pub fn add_parameter(operation: &mut Value, parameter: Value) {
    if let Some(parameters) = operation["parameters"].as_array_mut() {
        parameters.push(parameter);
    }
}

pub fn add_header(operation: &mut Value, name: &str, description: &str) {
    add_parameter(
        operation,
        json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}}),
    );
}
