use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::output::{BAD, GOOD, Output, heading, paint};
use super::send::read_file;
use super::{Context, Reported, saved_request, usage};
use crate::inbox::Receipt;
use crate::ingest;
use crate::model::{Item, Request, counted, printable};
use crate::provider::{Arrival, Refusal, Reply, Verdict};

#[derive(clap::Args)]
pub struct Args {
    source: String,
    /// The request line, the headers, an empty line and the body; - for standard input
    file: PathBuf,
    /// Judge its age as of this time [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
}

#[derive(Serialize)]
struct Finding {
    accepted: bool,
    reason: Option<String>,
    reply: Answer,
    events: Vec<Found>,
    /// Why the body could not be split.
    unsplit: Option<String>,
}

#[derive(Serialize)]
struct Answer {
    status: u16,
    body: String,
}

#[derive(Serialize)]
struct Found {
    key: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    entity: Option<String>,
    volatile: bool,
    slot: Option<String>,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<()> {
    let (config, at) = (context.config()?, context.time("--at", args.at.as_deref())?);
    let (_, endpoint) = config.endpoint(&args.source).map_err(usage)?;
    let credentials = config.credentials(&args.source)?;
    let saved = saved_request::parse(&read_file(&args.file)?);
    let (mut request, doubt) = saved.map_err(|message| usage(format!("{}: {message}", args.file.display())))?;
    match config.source_at(&request.path).filter(|(source, _)| *source.name == args.source) {
        Some((_, subpath)) => request.subpath = subpath.to_owned(),
        // It was captured somewhere else, and is judged as if it had come to this source.
        None => request.path.clone_from(&endpoint.path),
    }
    let url = endpoint.public_url_of(&request);
    let arrival = Arrival {
        source: &args.source,
        url: url.as_deref(),
        now: at.unwrap_or(context.clock.now()),
        max_body: config.max_body,
    };
    let receive =
        |request: &Request| match ingest::screen(endpoint, &request.method, request.body.len(), config.max_body) {
            Ok(()) => endpoint.provider.receive(&credentials, request, &arrival),
            Err(refusal) => Verdict::Refused(refusal),
        };
    let mut verdict = receive(&request);
    if matches!(verdict, Verdict::Refused(_)) && !request.headers.contains_key("content-length") {
        // With no length to go by, a final newline may be the editor's.
        let body = request.body.strip_suffix(b"\n").map(|body| body.strip_suffix(b"\r").unwrap_or(body));
        verdict =
            body.map_or(verdict, |body| receive(&Request { body: request.body.slice_ref(body), ..request.clone() }));
    }
    if let (Verdict::Refused(refusal), Some(doubt)) = (&mut verdict, doubt) {
        refusal.cause += &format!("; {doubt}");
    }
    let finding = Finding::from(verdict);
    if context.out.is_json {
        context.out.json(&finding)?
    } else {
        print(&mut context.out, &finding)?
    }
    if finding.accepted { Ok(()) } else { Err(Reported.into()) }
}

impl From<Verdict> for Finding {
    fn from(verdict: Verdict) -> Self {
        let (reason, reply, items, unsplit) = match verdict {
            Verdict::Refused(Refusal { status, cause }) => {
                (Some(cause), ingest::refusal(status, None), Vec::new(), None)
            }
            Verdict::Handshake(reply) => (None, reply, Vec::new(), None),
            Verdict::Accepted(accepted) => {
                let new = accepted.items.iter().filter(|item| item.slot.is_none()).count() as u64;
                let reply = accepted
                    .reply
                    .unwrap_or_else(|| ingest::receipt(Receipt { status: "accepted", new, duplicate: 0 }));
                (None, reply, accepted.items, accepted.unsplit)
            }
        };
        let found = |Item { key, kind, entity, slot, .. }| Found {
            key,
            kind: Some(kind).filter(|kind| !kind.is_empty()),
            entity,
            volatile: slot.is_some(),
            slot: slot.map(|slot| slot.name),
        };
        let Reply { status, body, .. } = reply;
        let reply = Answer { status: status.as_u16(), body: String::from_utf8_lossy(&body).into_owned() };
        Self { accepted: reason.is_none(), reason, reply, events: items.into_iter().map(found).collect(), unsplit }
    }
}

fn print(out: &mut Output, Finding { reason, reply, events, unsplit, .. }: &Finding) -> io::Result<()> {
    match reason {
        Some(reason) => writeln!(out, "{} {}", paint(BAD, "Refused:"), printable(reason))?,
        None if events.is_empty() => writeln!(out, "{} a handshake, with no events", paint(GOOD, "Accepted:"))?,
        None => writeln!(out, "{} {}", paint(GOOD, "Accepted:"), counted(events.len() as u64, "item"))?,
    }
    writeln!(out, "The sender would get {} {}", reply.status, printable(&reply.body))?;
    if let Some(unsplit) = unsplit {
        writeln!(out, "It stays unsplit: {}", printable(unsplit))?;
    }
    let row = |Found { key, kind, entity, slot, .. }: &Found| {
        let key = slot
            .as_ref()
            .map(|slot| format!("(volatile: {slot})"))
            .or(key.clone())
            .unwrap_or("(none: new every time)".into());
        [kind.as_deref().unwrap_or("-"), &key, entity.as_deref().unwrap_or("-")].map(printable).join("\t")
    };
    let titles = (!events.is_empty()).then(|| format!("\n{}", heading(&["TYPE", "KEY", "ENTITY"])));
    out.table(titles.into_iter().chain(events.iter().map(row)))
}
