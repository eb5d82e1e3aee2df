//! What hookbox 0.1.0 stored opens whole.

use std::fs;
use std::path::Path;

use crate::support::format_1::{self, assert_includes, contents, expected, installed};
use crate::support::*;

fn schema(database: &Path) -> Vec<(String, Option<String>)> {
    let db = rusqlite::Connection::open(database).unwrap();
    assert_eq!(db.query_one("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    let pragmas = "SELECT 'version', user_version || '' FROM pragma_user_version
                   UNION ALL SELECT 'vacuum', auto_vacuum || '' FROM pragma_auto_vacuum";
    let mut rows = db.prepare(&format!("SELECT name, sql FROM sqlite_schema UNION ALL {pragmas} ORDER BY 1")).unwrap();
    rows.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_command_upgrades_it_to_what_a_new_database_is_and_loses_nothing() {
    let old = installed(&App::away());
    assert_includes(&contents(&old), &expected());
    let mut new = Hookbox::start(SHOP);
    new.stop();
    assert_eq!(schema(&old.database()), schema(&new.database()));
}

#[test]
fn a_server_upgrades_it_and_carries_on_where_the_old_one_stopped() {
    let app = App::start();
    let mut hookbox = installed(&app);
    hookbox.serve();
    let (found, expected) = (contents(&hookbox), expected());
    for (found, expected) in rows(&found["events"]).iter().zip(rows(&expected["events"])) {
        assert_eq!(
            [&found["seq"], &found["id"], &found["bytes"]],
            [&expected["seq"], &expected["id"], &expected["bytes"]]
        );
        if !["in-flight", "discarded-in-flight", "retrying", "behind", "orphan"].contains(&&*text(&expected["key"])) {
            assert_includes(found, expected);
        }
    }
    assert_eq!(fate(&hookbox.show("in-flight")), "dead (unknown) after 1");
    for key in ["pruned", "delivered", "waiting"] {
        assert_eq!(hookbox.event(key)["new"], 0, "{key}");
    }

    ["resume paused", "resume presence", "replay rejected"].iter().for_each(|it| _ = hookbox.ok(it));
    // Its retry may be due already.
    hookbox.run("replay --status pending --destination slow");
    let sent = app.wait_for(7);
    let to = |target: &str| Vec::from_iter(sent.iter().filter(|got| got.target == target).map(Received::key));
    assert_eq!((to("/slow"), to("/app")), (vec!["retrying", "behind"], vec!["rejected"]));
    assert_eq!((sorted(to("/paused")), to("/presence").len()), (vec!["replaying", "waiting"], 1));
    assert_eq!(to("/accounts"), ["orphan"], "its source is back");
    hookbox.settled();
    assert_eq!(app.count(), 7);
    hookbox.event("new");
    assert!(hookbox.show("new")["seq"].as_u64() > rows(&expected["events"]).last().unwrap()["seq"].as_u64());
}

#[test]
fn restore_takes_it_and_leaves_the_backup_as_it_was() {
    let hookbox = format_1::prepare(&App::away());
    fs::copy(format_1::database(), hookbox.path("old.db")).unwrap();
    hookbox.ok("restore old.db");
    assert!(fs::read(hookbox.path("old.db")).unwrap() == fs::read(format_1::database()).unwrap());
    let (found, expected) = (contents(&hookbox), expected());
    assert_eq!(column(rows(&found["events"]), "bytes"), column(rows(&expected["events"]), "bytes"));
    let pairs = rows(&found["events"]).iter().zip(rows(&expected["events"]));
    for (found, expected) in pairs.filter(|(_, it)| ["delivered", "unrouted"].contains(&&*text(&it["status"]))) {
        assert_includes(found, expected);
    }
    assert_eq!(fate(&hookbox.show("waiting")), "dead (unknown) after 1");
}

#[test]
fn check_says_what_the_upgrade_will_take_and_leaves_it_undone() {
    let hookbox = installed(&App::away());
    hookbox.run("check").mentions(&["next start upgrades the database", "disk space"]);
    assert!(schema(&hookbox.database()).contains(&("version".into(), Some("1".into()))));
}
