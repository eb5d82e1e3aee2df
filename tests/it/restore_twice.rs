//! One backup, restored more than once.

use crate::support::*;

#[test]
fn a_letter_that_was_replayed_after_the_backup_stays_unknown() {
    let app = App::scripted([Answer::Status(422), Answer::Status(200)]);
    let mut hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("paid");
    hookbox.settled();
    hookbox.ok("backup backup.db");
    hookbox.ok("replay --dead");
    assert_eq!(fate(&hookbox.settled()[0]), "delivered after 1");
    hookbox.stop();
    for _ in 0..2 {
        hookbox.ok("restore backup.db");
        assert_eq!(fate(&hookbox.list("")[0]), "dead (unknown) after 1");
    }
}
