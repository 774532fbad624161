//! The JSON Schema of a policy file, for editors.

use crate::policy::value::Shape;
use crate::policy::{Arity, KEYS, Key};
use serde_json::{Value, json};

pub fn schema() -> Value {
    let section = || json!({ "type": "object", "additionalProperties": false, "properties": {} });
    let mut root = section();
    root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    root["title"] = json!("boxrun policy");
    let top = &mut root["properties"];
    top["extends"] = json!({
        "description": "The profiles that this one adds to. Profiles only.",
        "type": ["string", "array"],
        "items": { "type": "string" },
    });
    top["profile"] = json!({
        "description": "The default profile. The user's config and a project's file only.",
        "type": "string",
    });
    for key in KEYS {
        match key.name.split_once('.') {
            Some((table, name)) => {
                if top[table].is_null() {
                    top[table] = section();
                }
                top[table]["properties"][name] = property(key);
            }
            None => top[key.name] = property(key),
        }
    }
    root
}

fn property(key: &Key) -> Value {
    let one = match key.shape {
        Shape::Text => json!({ "type": "string", "minLength": 1 }),
        Shape::Number => json!({ "type": ["integer", "string"], "minimum": 1 }),
        Shape::Choice(names) => json!({ "enum": names }),
        Shape::Switch => json!({ "type": "boolean" }),
        Shape::Words => json!({ "type": "array", "items": { "type": "string" } }),
        Shape::Pair => json!({ "type": "object", "additionalProperties": { "type": "string" } }),
    };
    let is_list = key.arity == Arity::Many && key.shape != Shape::Pair;
    let mut property = if is_list { json!({ "type": "array", "items": one }) } else { one };
    property["description"] = json!(key.doc.trim());
    property
}
