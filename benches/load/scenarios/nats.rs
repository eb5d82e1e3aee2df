//! Delivery into a JetStream stream on a single local server, with file storage.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_nats::jetstream::{self, stream};
use tokio::net::TcpStream;

use super::Bench;
use super::features::compare_delivered;
use crate::events;
use crate::hookbox::github;
use crate::measure::{Figures, Meter, rate};
use crate::process::Process;
use crate::sender::send;
use crate::server::{folder, free_address};
use crate::upstream::LONGEST_WAIT;

pub async fn run(bench: &mut Bench) -> Result<()> {
    let (address, folder) = (free_address()?, folder()?);
    let mut command = Command::new("nats-server");
    command.args(["--jetstream", "--addr", "127.0.0.1", "--port", &address.port().to_string()]);
    command.arg("--store_dir").arg(folder.path());
    let is_listening = async || TcpStream::connect(address).await.is_ok();
    let _nats = Process::start(&mut command, &folder.path().join("nats.log"), is_listening).await?;

    let config = stream::Config { name: "hooks".into(), subjects: vec!["hooks.>".into()], ..Default::default() };
    let mut stream = jetstream::new(async_nats::connect(address.to_string()).await?).create_stream(config).await?;
    let tables = format!(
        "{}[destinations.bus]
         sources = ['bench']
         nats = 'nats://{address}'
         subject = 'hooks.{{source}}'",
        github()
    );
    let hookbox = bench.start(&tables).await?;

    // Subscribing would cost NATS more than storing does, so the stream's own count is polled.
    let meter = Meter::start(&hookbox);
    let sent = send(&hookbox.endpoint, bench.load(), events::standard()).await?;
    let (acknowledged, mut stored, mut last_change) = (sent.events.len(), 0, Instant::now());
    while stored < acknowledged && last_change.elapsed() < LONGEST_WAIT {
        tokio::time::sleep(Duration::from_millis(10)).await;
        let count = usize::try_from(stream.info().await?.state.messages)?;
        if count != stored {
            (stored, last_change) = (count, Instant::now());
        }
    }
    let figures = Figures {
        delivered: Some(rate(stored, last_change - sent.started)),
        mismatch: (stored != acknowledged).then(|| format!("the stream holds {stored} of {acknowledged} events")),
        ..meter.figures(&sent)
    };
    compare_delivered(bench, &figures, "deliver", 1.0, "Into NATS JetStream, against HTTP");
    Ok(())
}
