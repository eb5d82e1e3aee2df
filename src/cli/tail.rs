use std::io::{self, Write};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::filters::Filters;
use super::lines::Lines;
use super::output::{FAINT, Output, paint};
use super::{Context, list};
use crate::admin::Error;
use crate::admin::ops::{Line, Tail};

/// Between two looks, so that a busy server answers one call for many events.
const POLL_EVERY: Duration = Duration::from_millis(20);
const WHILE_STOPPED: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// How many stored events to start with [default: 10, or all with --since]
    #[arg(short = 'n', long = "lines", value_name = "N")]
    last: Option<usize>,
    /// Accepted out of habit: tail always follows
    #[arg(short, long, hide = true)]
    follow: bool,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<()> {
    let (filter, client, out) = (args.filters.read(context)?, context.tolerant_client()?, &mut context.out);
    let mut lines = Lines::new(&client.config);
    let mut print = |out: &mut Output, new: Vec<Line>| match out.is_json {
        true => new.iter().try_for_each(|line| out.json(line)).and_then(|()| out.flush()),
        false => lines.print(out, &new),
    };
    let (_, mut tail) = client.call(Tail::from_now(filter.clone()))?;
    let last = args.last.or(filter.since.is_none().then_some(10));
    list::oldest_first(&client, &filter, last, tail.seen_through(), |events| {
        print(out, events.into_iter().map(Line::Event).collect())
    })?;
    if !tail.is_live() && out.is_terminal {
        writeln!(anstream::stderr(), "{}", paint(FAINT, "No server is running; waiting for one."))?;
    }
    while !reader_has_gone() {
        match client.call(tail.clone()) {
            Ok((new, next)) => {
                print(out, new)?;
                tail = next;
            }
            Err(Error::Interrupted) => {}
            Err(error) => return Err(error.into()),
        }
        std::thread::sleep(if tail.is_live() { POLL_EVERY } else { WHILE_STOPPED });
    }
    Ok(())
}

/// Lets `tail | head` end without waiting for one more event to write.
fn reader_has_gone() -> bool {
    let stdout = io::stdout();
    poll(&mut [PollFd::new(&stdout, PollFlags::empty())], Some(&Default::default())).is_ok_and(|ready| ready > 0)
}
