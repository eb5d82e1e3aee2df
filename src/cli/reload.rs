use super::Context;
use crate::admin::ops::Reload;
use crate::model::counted;

pub fn run(context: &mut Context) -> anyhow::Result<()> {
    let reloaded = context.reach()?.call(Reload)?;
    let mut text = format!("Reloaded {}.", reloaded.config.display());
    text.extend(reloaded.unapplied.iter().map(|unapplied| format!("\n{unapplied}")));
    if reloaded.readmitted > 0 {
        text += &format!("\nReadmitted {} that had been refused.", counted(reloaded.readmitted, "event"));
    }
    Ok(context.out.report(&reloaded, text)?)
}
