//! Argo CD's verdict on an object, from our health script under real Lua.

use std::process::Command;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::project;
use crate::programs::{output, tool};

/// Gives `<status>: <message>`. As in Argo CD, the script has no string library.
pub fn argocd_health(object: &Value) -> Result<String> {
    let script = project().join("deploy/argocd/health.lua");
    let program = format!(
        "local health = setfenv(assert(loadfile({})), {{obj = {}, ipairs = ipairs, pairs = pairs}})()
         print(health.status .. ': ' .. health.message)",
        text(&script.to_string_lossy()),
        literal(object),
    );
    output(Command::new(tool("lua")?).args(["-e", &program]))
}

fn literal(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(string) => text(string),
        Value::Array(items) => format!("{{{}}}", items.iter().map(literal).join(",")),
        Value::Object(fields) => {
            format!("{{{}}}", fields.iter().map(|(key, value)| format!("[{}]={}", text(key), literal(value))).join(","))
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn text(string: &str) -> String {
    format!("'{}'", string.bytes().map(|byte| format!("\\{byte:03}")).join(""))
}
