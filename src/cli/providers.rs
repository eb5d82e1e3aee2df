use serde_json::json;

use super::output::heading;
use super::{Context, usage};
use crate::model::unknown_name;
use crate::provider::{self, Preset};

#[derive(clap::Args)]
pub struct Args {
    /// Print this preset, as a start for your own
    name: Option<String>,
}

pub fn run(Args { name }: Args, context: &mut Context) -> anyhow::Result<()> {
    let out = &mut context.out;
    if let Some(name) = name.map(|name| name.to_lowercase()) {
        let text = provider::preset_text(&name).ok_or_else(|| unknown(&name))?;
        return Ok(out.report(&json!({ "name": name, "preset": text }), text.trim_end())?);
    }
    let mut rows = vec![heading(&["NAME", "PROVIDER", "VERIFIED BY"])];
    for (name, preset) in provider::names().filter_map(|name| Some((name, Preset::builtin(name)?))) {
        let about = preset.about();
        if out.is_json {
            out.json(
                &json!({ "name": name, "title": about.title, "summary": about.summary, "caveats": about.caveats }),
            )?;
        }
        rows.push(format!("{name}\t{}\t{}", about.title, about.summary));
    }
    if out.is_json { Ok(()) } else { Ok(out.table(rows)?) }
}

pub fn unknown(name: &str) -> anyhow::Error {
    usage(unknown_name("provider", name, provider::names()))
}
