use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use jiff::Timestamp;
use serde_json::json;

use super::context::block_on;
use super::output::{Output, STRONG, paint, style_of};
use super::show::attempt_row;
use super::{Context, Reported, own_listener, usage};
use crate::admin::Running;
use crate::admin::control::Client;
use crate::admin::ops::{Detail, List, Server, Show, Status as StatusOp, TestAlert};
use crate::chores::State;
use crate::model::{ALERT_SOURCE, Delivery, Filter, Request, SAMPLE_HEADER, Status, printable, random};
use crate::provider::Signing;

/// How long to wait for hookbox's answer, and then for the application's.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How many events of a batch are followed.
const FOLLOWED: usize = 20;
/// Among how many of the source's next events they are looked for, since its provider may be sending too.
const LOOKED_AT: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// A source, or hookbox for a test alert
    source: String,
    /// The body, or - for standard input [default: the provider's sample]
    file: Option<PathBuf>,
    /// The token to present, if the configuration has only its digest
    #[arg(long, value_name = "T")]
    token: Option<String>,
    /// A header to send, in place of the sample's; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = parse_header)]
    headers: Vec<(HeaderName, HeaderValue)>,
}

fn parse_header(line: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let parse = |(name, value): (&str, &str)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?));
    let header = line.split_once(':').and_then(parse).ok_or("write it like 'X-GitHub-Event: push'")?;
    let is_own = [CONTENT_LENGTH, TRANSFER_ENCODING].contains(&header.0);
    if is_own { Err("hookbox sets this header itself; leave it out") } else { Ok(header) }
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<()> {
    let (client, now, out) = (context.client()?, context.clock.now(), &mut context.out);
    let filter = Filter { sources: vec![args.source.clone()], ..Filter::default() };
    let list = |newest_first, cursor, limit| client.call(List { filter: filter.clone(), newest_first, cursor, limit });
    let is_alert = args.source == ALERT_SOURCE;
    if !is_alert {
        client.config.endpoint(&args.source).map_err(usage)?;
    } else if args.file.is_some() || !args.headers.is_empty() {
        return Err(usage("a test alert takes no file and no header; run `hookbox send hookbox`"));
    }
    let body = args.file.as_deref().map(read_file).transpose()?;
    let server = own_listener::require(client.call(Server)?, &client)?;
    let before = list(true, None, 1)?.events.pop().map(|event| event.seq);
    let (status, answer) = match is_alert {
        true => client.call(TestAlert).map(|()| (StatusCode::OK, "a test alert is stored".to_owned()))?,
        false => post(&client, &server, &args, body, now)?,
    };

    let mut events = Vec::new();
    if !out.is_json {
        writeln!(out, "{} {status}  {}", paint(STRONG, "hookbox:"), printable(&answer))?;
        out.flush()?;
    }
    if status.is_success() {
        let deadline = Instant::now() + TIMEOUT;
        for event in list(false, before, LOOKED_AT)?.events {
            let headers =
                || client.call(Show { event: event.seq.to_string(), body_limit: 0 }).map(|it| it.request.headers);
            if events.len() < FOLLOWED && (is_alert || headers()?.iter().any(|(name, _)| name == SAMPLE_HEADER)) {
                events.push(follow(&client, event.seq, deadline)?);
            }
        }
    }
    if out.is_json {
        out.json(&json!({ "status": status.as_u16(), "answer": answer, "events": events }))?;
    } else {
        events.iter().try_for_each(|event| print(out, event))?;
    }
    if !status.is_success() {
        let mut refusals = client.call(StatusOp)?.snapshot.refusals.into_iter();
        let refusal = refusals.find(|it| it.source.as_deref() == Some(&args.source));
        bail!("hookbox refused it: {}", refusal.map_or_else(|| status.to_string(), |refusal| refusal.cause));
    }
    let has_failed = |it: &Delivery| it.status == Status::Dead || (it.status == Status::Pending && it.attempts > 0);
    if events.iter().flat_map(|detail| &detail.event.deliveries).any(has_failed) {
        Err(Reported.into())
    } else {
        Ok(())
    }
}

/// Posts as the source's provider would. Returns hookbox's answer.
fn post(
    client: &Client,
    server: &Running,
    args: &Args,
    body: Option<Vec<u8>>,
    now: Timestamp,
) -> anyhow::Result<(StatusCode, String)> {
    let (_, endpoint) = client.config.endpoint(&args.source).map_err(usage)?;
    let (provider, credentials) = (&endpoint.provider, client.config.credentials(&args.source)?);
    let address = own_listener::reachable(server.listen);
    let local = format!("{}://{address}{}", server.scheme(), endpoint.path);
    let (url, unique) = (endpoint.public_url().unwrap_or_else(|| local.clone()), hex::encode(random::<8>()));
    let request = provider.compose(&credentials, body.map(Into::into), &url, now, &unique, args.token.as_deref());
    // A proxy may strip a prefix of the public URL, so the path is the source's own.
    let path = endpoint.path.clone() + if url.ends_with('/') { "/" } else { "" };
    let mut request = Request { path, ..request.map_err(usage)? };
    request.headers.insert(SAMPLE_HEADER, 1.into());
    request.headers.insert(HOST, address.to_string().try_into()?);
    let own_headers = HeaderMap::from_iter(args.headers.iter().cloned());
    request.headers.extend(own_headers.clone());
    if !own_headers.is_empty() && args.token.is_none() {
        // A signature may cover them. One that is itself among them stays as it was typed.
        provider
            .sign(&credentials, &mut request, &Signing { url: &url, now, narrowed: false, id: &unique })
            .map_err(usage)?;
        request.headers.extend(own_headers);
    }
    request.headers.insert(CONTENT_LENGTH, request.body.len().into());
    let answered = block_on(own_listener::post(server, request, TIMEOUT))?;
    answered.with_context(|| format!("cannot post to {local}; see `hookbox status`"))
}

/// A file, or standard input for `-`.
pub fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut piped = Vec::new();
    let read = if path == Path::new("-") { io::stdin().read_to_end(&mut piped).map(|_| piped) } else { fs::read(path) };
    read.map_err(|error| usage(format!("cannot read {}: {error}", path.display())))
}

/// Waits until every destination that can be tried has been.
fn follow(client: &Client, seq: u64, deadline: Instant) -> anyhow::Result<Detail> {
    loop {
        let detail = client.call(Show { event: seq.to_string(), body_limit: 0 })?;
        let destinations = client.call(StatusOp)?.snapshot.destinations;
        let is_held = |name: &str| {
            let delay = client.config.destinations.get(name).and_then(|it| it.delay);
            delay.is_some_and(|delay| delay >= TIMEOUT)
                || destinations.iter().any(|it| *it.name == *name && (it.down || it.paused || it.state == State::Away))
        };
        let is_undecided = detail.event.status == Status::Pending && detail.event.deliveries.is_empty();
        let mut untried = detail.event.deliveries.iter().filter(|it| it.status == Status::Pending && it.attempts == 0);
        if (untried.all(|it| is_held(&it.destination)) && !is_undecided) || Instant::now() > deadline {
            return Ok(detail);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn print(out: &mut Output, Detail { event, attempts, .. }: &Detail) -> io::Result<()> {
    let status = paint(style_of(event.status), event.status);
    writeln!(out, "{} {status}  {}", paint(STRONG, format!("event {}:", event.seq)), printable(&event.key))?;
    for name in event.deliveries.iter().map(|delivery| &delivery.destination) {
        let row = match attempts.iter().rfind(|attempt| attempt.destination == *name) {
            Some(attempt) => format!("  {name}{}", attempt_row(out, attempt)),
            None => format!("  {name} has not answered yet; `hookbox status` says why"),
        };
        out.table([row])?;
    }
    Ok(())
}
