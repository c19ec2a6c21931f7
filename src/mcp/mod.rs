//! An MCP server for agents that have no shell. It is an ordinary client of the gateway, with an agent's key.

mod client;
mod describe;
mod present;
pub mod propose;
mod settings;

use std::fs::File;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use client::Request;
pub use client::{Client, IfHeld, Reply};
use lru::LruCache;
use parking_lot::Mutex;
use propose::Standing;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::json;
pub use settings::Settings;

use crate::action::ActionId;
use crate::wire::Params;

struct Server {
    client: Arc<Client>,
    manual: Manual,
    /// The calls to repeat, by their holds.
    held: Mutex<LruCache<ActionId, (Arc<Client>, Request)>>,
    plans: Mutex<LruCache<ActionId, Arc<Client>>>,
}

#[derive(Deserialize)]
struct Manual {
    instructions: String,
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
enum Use {
    CallAws {
        operation: String,
        #[serde(default)]
        params: Params,
        region: Option<String>,
        body: Option<String>,
        profile: Option<String>,
    },
    DescribeOperation {
        name: Option<String>,
    },
    Propose {
        calls: Option<Vec<Params>>,
        file: Option<PathBuf>,
        folder: Option<PathBuf>,
        why: Option<String>,
        profile: Option<String>,
    },
    WaitForHold {
        id: ActionId,
    },
}

/// As many as the gateway holds for one agent.
const HOLDS_KEPT: NonZero<usize> = NonZero::new(1000).unwrap();
/// A repeat begins up to this long into a wait, and is kept for up to 25 s. MCP clients give up at 60 s.
const WAIT: Duration = Duration::from_secs(20);
/// For a gateway whose `--hold-wait` makes it answer at once.
const BETWEEN_REPEATS: Duration = Duration::from_secs(2);

/// Serves on standard input and output until the client goes away.
pub async fn serve() -> Result<()> {
    let manual = toml::from_str(include_str!("tools.toml"))?;
    let (held, plans) = (LruCache::new(HOLDS_KEPT).into(), LruCache::new(HOLDS_KEPT).into());
    let server = Server { client: Client::from_environment().await?.into(), manual, held, plans };
    server.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

impl Server {
    async fn apply(&self, tool: CallToolRequestParams) -> Result<CallToolResult> {
        let reply = match serde_json::from_value(
            json!({ "name": tool.name, "arguments": tool.arguments.unwrap_or_default() }),
        )? {
            Use::DescribeOperation { name } => return Ok(result(true, describe::describe(name.as_deref())?)),
            Use::CallAws { operation, params, region, body, profile } => {
                let client = self.client(profile).await?;
                let request = client.prepare(describe::operation(&operation)?, params, region, body)?;
                self.send(&(client, request), IfHeld::Answer).await?
            }
            Use::Propose { calls, file, folder, why, profile } => {
                let text = match (calls, &file) {
                    (Some(calls), None) => serde_json::to_string(&calls)?,
                    (None, Some(file)) => propose::read(File::open(file).context("the file cannot be read")?)?,
                    _ => bail!("give either `calls` or `file`"),
                };
                let folder = folder.or_else(|| Some(file?.parent()?.to_owned())).unwrap_or_default();
                return Ok(self.told(propose::propose(&self.client(profile).await?, &text, &folder, why).await?));
            }
            Use::WaitForHold { id } => {
                let of_plan = self.plans.lock().get(&id).cloned();
                match of_plan {
                    Some(client) => return Ok(self.told(vec![(client.clone(), propose::wait(&client, id).await?)])),
                    None => self.wait(id).await?,
                }
            }
        };
        Ok(result(reply.results.is_ok(), present::reply(&reply)))
    }

    async fn client(&self, profile: Option<String>) -> Result<Arc<Client>> {
        match profile {
            Some(profile) => Ok(Client::new(Settings::load(Some(&profile)).await?)?.into()),
            None => Ok(self.client.clone()),
        }
    }

    /// A line for each plan, those that are held first.
    fn told(&self, mut plans: Vec<(Arc<Client>, Standing)>) -> CallToolResult {
        plans.sort_by_key(|(_, standing)| !matches!(standing, Standing::Held(_)));
        for (client, standing) in &plans {
            if let Standing::Held(id) = standing {
                self.plans.lock().put(*id, client.clone());
            }
        }
        let lines = Vec::from_iter(plans.iter().map(|(_, standing)| present::standing(standing)));
        result(!matches!(plans.first(), Some((_, Standing::Held(_)))), lines.join("\n"))
    }

    async fn wait(&self, id: ActionId) -> Result<Reply> {
        let request = self.held.lock().get(&id).cloned();
        let request = request.with_context(|| format!("no call that was made here is waiting under {id}"))?;
        let started = Instant::now();
        loop {
            let reply = self.send(&request, IfHeld::Wait).await?;
            if reply.hold() != Some(id) && reply.own_code() != Some("CountersignUnavailable") {
                self.held.lock().pop(&id);
            }
            if reply.hold() != Some(id) || started.elapsed() + BETWEEN_REPEATS > WAIT {
                return Ok(reply);
            }
            tokio::time::sleep(BETWEEN_REPEATS).await;
        }
    }

    async fn send(&self, call @ (client, request): &(Arc<Client>, Request), if_held: IfHeld) -> Result<Reply> {
        let reply = client.send(request, if_held).await?;
        match (reply.hold(), reply.action) {
            (Some(id), _) => drop(self.held.lock().put(id, call.clone())),
            // A wait for a hold that has been used would make the call a second time.
            (None, Some(id)) if reply.own_code() != Some("CountersignUnavailable") => drop(self.held.lock().pop(&id)),
            _ => {}
        }
        Ok(reply)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("countersign", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.manual.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.manual.tools.clone()))
    }

    async fn call_tool(
        &self,
        tool: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // Hanging up on the gateway keeps an approval from sending a call that nobody wants any more.
        let outcome = context.ct.run_until_cancelled(self.apply(tool)).await.context("it was cancelled").flatten();
        Ok(outcome.unwrap_or_else(|error| result(false, present::mistake(&error))).into())
    }
}

fn result(is_success: bool, text: String) -> CallToolResult {
    let content = vec![ContentBlock::text(text)];
    if is_success { CallToolResult::success(content) } else { CallToolResult::error(content) }
}
