use super::Context;
use super::output::{ACCENT, FAINT, paint};
use crate::admin::ops::States;
use crate::model::{State, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Only this source's states
    source: Option<String>,
}

pub fn run(Args { source }: Args, context: &mut Context) -> anyhow::Result<()> {
    let (client, out) = (context.tolerant_client()?, &mut context.out);
    let mut cursor = Some(0);
    while cursor.is_some() {
        let states;
        (states, cursor) = client.call(States { source: source.clone(), cursor })?;
        if out.is_json {
            states.iter().try_for_each(|state| out.json(state))?;
            continue;
        }
        let row = |State { source, slot, updated_at, value, .. }: &State| {
            format!(
                "{}\t{}\t{}\t{}",
                paint(FAINT, out.time(*updated_at)),
                paint(ACCENT, source),
                printable(slot),
                printable(value)
            )
        };
        let rows: Vec<_> = states.iter().map(row).collect();
        out.table(rows)?;
    }
    Ok(())
}
