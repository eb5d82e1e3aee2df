use super::Context;
use crate::admin::ops::Reload;

pub fn run(context: &mut Context) -> anyhow::Result<()> {
    let reloaded = context.reach()?.call(Reload)?;
    let mut text = format!("Reloaded {}.", reloaded.config.display());
    text.extend(reloaded.unapplied.iter().map(|unapplied| format!("\n{unapplied}")));
    Ok(context.out.report(&reloaded, text)?)
}
