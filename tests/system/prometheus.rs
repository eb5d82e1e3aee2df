//! Prometheus's own checker judges the metrics and the example rules.

use std::process::Command;

use crate::shell::sh;
use crate::support::*;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/prometheus-alerts.yml");

#[test]
fn promtool_accepts_the_metrics_and_rules_that_use_only_those_metrics() {
    let app = App::scripted([200, 500, 400].map(Answer::Status));
    let hookbox =
        Hookbox::start(&format!("[admin]\nlisten = '127.0.0.1:0'\n{}{}", shop_to(&app, ""), source("stripe")));
    hookbox.events(["a", "a", "b"]);
    hookbox.send(&Request::post("/hooks/stripe", "{}"));
    hookbox.settled();
    let metrics = Request::get("/metrics").send_to(hookbox.admin_addr()).unwrap().text();
    hookbox.write("metrics", &metrics);
    sh(&hookbox.path(""), "promtool check metrics < metrics").finish().exits(0);
    Process::spawn(Command::new("promtool").args(["check", "rules", RULES])).finish().exits(0);

    let rules = std::fs::read_to_string(RULES).unwrap();
    let words = rules.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let used: Vec<&str> = words.filter(|word| word.starts_with("hookbox_")).collect();
    assert!(!used.is_empty());
    for name in used {
        assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "no metric is called {name}");
    }
}

#[test]
fn the_first_burst_of_503s_fires_its_rule() {
    let hookbox = Hookbox::start(&(admin() + SHOP));
    let series = r#"hookbox_requests_total{source="shop",result="unavailable"}"#;
    let metrics = hookbox.ask(Request::get("/metrics")).text();
    let before = metrics.lines().find_map(|line| line.strip_prefix(series)).map_or("_", str::trim);
    let case = json!({
        "interval": "1m",
        "input_series": [{ "series": series, "values": format!("{before} {before} 40x5") }],
        "promql_expr_test": [{
            "expr": r#"count(ALERTS{alertname="HookboxCannotStore",alertstate="firing"})"#,
            "eval_time": "5m",
            "exp_samples": [{ "labels": "{}", "value": 1 }],
        }],
    });
    hookbox.write("test.yml", json!({ "rule_files": [RULES], "tests": [case] }).to_string());
    sh(&hookbox.path(""), "promtool test rules test.yml").finish().exits(0);
}
