//! The docs, checked against the presets.

use std::collections::BTreeMap;
use std::fmt::Write;

use hookbox::provider::{self, Overrides, Preset};

use crate::support::{Source, secrets};

const START: &str = "<!-- Generated from the presets: UPDATE_DOCS=1 cargo test --test providers docs -->\n";

fn tables() -> String {
    let cell = |text: &str| text.replace('<', "&lt;").replace('|', "\\|");
    let mut checks = "\n| Preset | Verified by | Signed afresh | Limits |\n|---|---|---|---|\n".to_owned();
    let mut setup = "\n## Setting up\n\n| Provider | The secret | Where the URL goes |\n|---|---|---|\n".to_owned();
    for name in provider::names() {
        let provider = Source::named(name).provider;
        let about = provider.about();
        let afresh = match (provider.resigns(), about.summary.contains("HMAC") || name == "svix") {
            (false, _) => "no",
            (true, true) => "yes",
            (true, false) if provider.needs_secret() => "token sent again",
            (true, false) => "nothing to sign",
        };
        let afresh = if name == "gitlab" { "yes, or token sent again" } else { afresh };
        writeln!(checks, "| `{name}` | {} | {afresh} | {} |", cell(&about.summary), cell(&about.caveats)).unwrap();
        let hints = [&about.secret_hint, &about.register_hint].map(|hint| cell(hint)).join(" | ");
        writeln!(setup, "| {} (`{name}`) | {hints} |", about.title).unwrap();
    }
    checks + &setup
}

#[test]
fn the_providers_tables_match_the_presets() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/providers.md");
    let page = std::fs::read_to_string(path).unwrap();
    let expected = format!("{}{START}{}", page.split_once(START).unwrap().0, tables());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &expected).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == expected, "docs/providers.md is out of date: {START}");
}

#[test]
fn the_example_providers_work() {
    #[derive(serde::Deserialize)]
    struct Example {
        providers: BTreeMap<String, Preset>,
    }
    let blocks = include_str!("../../docs/custom-providers.md").split("```toml\n").skip(1);
    let examples = blocks.map(|block| toml::from_str::<Example>(block.split_once("```").unwrap().0).unwrap());
    let keys: Vec<_> = examples
        .flat_map(|example| example.providers.into_values())
        .map(|preset| Source::new(preset, Overrides::default(), secrets(&["secret"])))
        .flat_map(|source| source.accept(&source.sample("7").unwrap()).items)
        .map(|item| item.key.or(item.slot.map(|slot| slot.name)).unwrap())
        .collect();
    assert_eq!(keys, ["7", "parcel:7:delivered", "van:1"]);
}
