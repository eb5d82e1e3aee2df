use std::io::Write;

use super::Context;
use super::filters::Filters;
use super::lines::Lines;
use super::output::{FAINT, paint};
use crate::admin::control::Client;
use crate::admin::ops::{Line, List};
use crate::model::{Event, Filter};

const ON_A_TERMINAL: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// Only the latest N [default: 50 on a terminal, all when piped]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<()> {
    let (filter, client, out) = (args.filters.read(context)?, context.tolerant_client()?, &mut context.out);
    let limit = args.limit.or(out.is_terminal.then_some(ON_A_TERMINAL));
    let (mut lines, mut count) = (Lines::new(&client.config), 0);
    oldest_first(&client, &filter, limit, u64::MAX, |events| {
        count += events.len();
        match out.is_json {
            true => events.iter().try_for_each(|event| out.json(event)),
            false => lines.print(out, &events.into_iter().map(Line::Event).collect::<Vec<_>>()),
        }
    })?;
    let remark = match count {
        0 if filter.is_empty() => "No events yet. Try `hookbox send SOURCE`.",
        0 => "No event matches.",
        ON_A_TERMINAL if args.limit.is_none() => "These are the latest 50. See more with --limit, or through a pipe.",
        _ => return Ok(()),
    };
    if out.is_terminal {
        out.flush()?;
        writeln!(anstream::stderr(), "{}", paint(FAINT, remark))?;
    }
    Ok(())
}

/// Gives `print` the events up to the seq `through`, a page at a time: the latest `limit`, or all.
pub fn oldest_first(
    client: &Client,
    filter: &Filter,
    limit: Option<usize>,
    through: u64,
    mut print: impl FnMut(Vec<Event>) -> std::io::Result<()>,
) -> anyhow::Result<()> {
    let newest_first = limit.is_some();
    let mut cursor = Some(if newest_first { through.saturating_add(1) } else { 0 });
    let mut latest = Vec::new();
    while cursor.is_some() && limit != Some(latest.len()) {
        let limit = limit.map_or(usize::MAX, |limit| limit - latest.len());
        let mut page = client.call(List { filter: filter.clone(), newest_first, cursor, limit })?;
        cursor = page.next.filter(|next| *next <= through);
        page.events.retain(|event| event.seq <= through);
        if newest_first { latest.extend(page.events) } else { print(page.events)? }
    }
    latest.reverse();
    Ok(print(latest)?)
}
