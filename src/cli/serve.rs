use std::io::{self, Write};

use super::Context;
use super::init::Starter;
use super::output::{Output, WARY, paint};
use crate::admin::Running;
use crate::config::Settings;
use crate::server;

pub fn run(context: &mut Context) -> anyhow::Result<()> {
    let starter =
        context.find_config().is_none().then(|| Starter::write(Default::default(), &context.new_config_path()));
    let starter = starter.transpose()?;
    server::start_logging(context.out.is_json);
    server::run(context.config()?, context.clock, async |settings, running| {
        if let Some(starter) = starter {
            let _ = welcome(&mut context.out, &starter, settings, running).await;
        }
    })
}

async fn welcome(out: &mut Output, starter: &Starter, settings: &Settings, running: Running) -> io::Result<()> {
    let (path, curl) = (settings.config.path().display(), starter.curl(running.listen).unwrap_or_default());
    if out.is_json {
        return out.json(&serde_json::json!({ "config": path.to_string(), "curl": curl })).and_then(|()| out.flush());
    }
    writeln!(out, "\nThere was no configuration, so hookbox wrote {path}. Store your first event:\n\n  {curl}\n")?;
    for transport in settings.transports.values() {
        if transport.check().await.is_err() {
            let text = format!("Nothing is listening at {} yet.", starter.forward);
            writeln!(
                out,
                "{} Events wait until your application is, or change `url` in that file.",
                paint(WARY, text)
            )?;
        }
    }
    writeln!(out, "Watch events with `hookbox tail` (from a checkout: `cargo run --release -- tail`).\n")?;
    out.flush()
}
