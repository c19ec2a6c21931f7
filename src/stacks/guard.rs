//! The owner's cfn-guard rules, run by the owner's `cfn-guard` program in a process of its own.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::json::{list, text};
use super::resolve::Resources;
use crate::findings::{Finding, Risk};
use crate::value::Value;
use crate::wire::Params;

/// The `[guard]` table of the config file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guard {
    /// The `cfn-guard` program
    pub program: PathBuf,
    /// A file of its rules, or a folder of them
    pub rules: PathBuf,
}

const TIME_LIMIT: Duration = Duration::from_secs(10);
const OUTPUT_LIMIT: u64 = 16 << 20;
/// What `cfn-guard validate` exits with when a rule fails.
const RULE_FAILED: i32 = 19;

static TURNS: Semaphore = Semaphore::const_new(4);

impl Guard {
    /// It is given the resolved resources, so that a parameter cannot carry a value past a rule.
    pub(super) async fn check(&self, mut template: Params, resources: &Resources) -> Vec<Finding> {
        let resolved = resources.iter().map(|(id, resource)| {
            let mut whole = resource.attributes.clone();
            whole.insert("Type".into(), resource.kind.as_str().into());
            whole.insert("Properties".into(), resource.properties.clone().into());
            (id.clone(), Value::from(whole))
        });
        template.insert("Resources".into(), resolved.collect());
        let broken = tokio::time::timeout(TIME_LIMIT, self.broken_rules(Value::from(template).to_string())).await;
        match broken.unwrap_or_else(|_| Err(format!("it took over {TIME_LIMIT:?}"))) {
            Ok(rules) => {
                let finding = |rule| Finding::new(Risk::BreaksGuardRule, format!("it breaks the rule {rule:?}"));
                rules.iter().map(finding).collect()
            }
            Err(why) => vec![Finding::new(Risk::Uninspected, format!("cfn-guard gave no verdict: {why}"))],
        }
    }

    /// Only their names: cfn-guard's messages quote the template's values.
    async fn broken_rules(&self, template: String) -> Result<Vec<String>, String> {
        let _turn = TURNS.acquire().await;
        let mut command = Command::new(&self.program);
        command.args(["validate", "--structured", "--output-format", "json", "--show-summary", "none", "--rules"]);
        command.arg(&self.rules).env_clear().kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(|error| format!("it did not start: {error}"))?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("it has no pipes")?;
        let mut printed = Vec::new();
        let write = async move { input.write_all(template.as_bytes()).await };
        let read = async { output.take(OUTPUT_LIMIT).read_to_end(&mut printed).await };
        let (written, _) = tokio::join!(write, read);
        let status = child.wait().await.map_err(|error| error.to_string())?;

        let reports: Vec<Value> = serde_json::from_slice(&printed).unwrap_or_default();
        let failures = reports.iter().flat_map(|report| list(report, "not_compliant"));
        let broken: Vec<_> = failures.map(|it| text(it.get("Rule").unwrap_or(it), "name").to_owned()).collect();
        let applied = |report: &Value| ["compliant", "not_applicable"].iter().any(|key| !list(report, key).is_empty());
        match status.code() {
            Some(0) if written.is_ok() && broken.is_empty() && reports.iter().any(applied) => Ok(broken),
            Some(0) => Err("it ran no rule".into()),
            Some(RULE_FAILED) if !broken.is_empty() => Ok(broken),
            _ => Err(status.to_string()),
        }
    }
}
