use std::time::Duration;

use anyhow::{Context as _, ensure};
use serde_json::json;

use super::context::block_on;
use super::{Context, own_listener};
use crate::admin::ops::Server;
use crate::model::Request;
use crate::store::DataDir;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Asks for `/healthz`, where there is no `curl` to do that. Unlike `status`, it minds no destination's trouble.
pub fn run(context: &mut Context) -> anyhow::Result<()> {
    const STOPPED: &str = "the server is not running";
    let client = context.reach()?;
    // `DataDir::new` would create it.
    ensure!(client.config.data_dir.exists(), STOPPED);
    // With no server to ask, `call` would open the database, and keep a starting server waiting.
    DataDir::new(&client.config.data_dir)?.connect().context(STOPPED)?;
    let server = client.call(Server)?.context(STOPPED)?;
    let request = Request { path: "/healthz".into(), ..Request::default() };
    let (status, _) = block_on(own_listener::post(&server, request, TIMEOUT))??;
    ensure!(status.is_success(), "the server answers {status}; `hookbox status` says why");
    Ok(context.out.report(&json!({ "status": "ok" }), "The server takes webhooks.")?)
}
