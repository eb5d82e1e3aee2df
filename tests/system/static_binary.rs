//! The binary needs no library, not even to look up a name.

use std::fs;
use std::process::Command;

use crate::shell::in_private_network;
use crate::support::*;

#[test]
fn it_delivers_to_named_hosts_from_a_root_that_has_no_libraries() {
    in_private_network(|| {
        let app = App::start();
        let to = |name, host| destination(name, "shop", &format!("http://{host}:{}/", app.addr().port()), "");
        let mut hookbox = Hookbox::new(&format!("{SHOP}{}{}", to("a", "localhost"), to("b", "app.test")));
        fs::create_dir(hookbox.path("etc")).unwrap();
        hookbox.write("etc/hosts", "127.0.0.1 app.test\n");
        // Modules that it would have to load, and must not try to.
        hookbox.write("etc/nsswitch.conf", "hosts: myhostname [UNAVAIL=return] files\n");
        // Another process does the copy, so that no child of this one can hold the file open for writing.
        Process::spawn(Command::new("cp").arg(BINARY).arg(hookbox.path("hookbox"))).finish().exits(0);
        // Random bytes, with no /dev.
        Process::spawn(Command::new("chroot").arg(hookbox.path("")).args(["/hookbox", "token"])).finish().exits(0);
        hookbox.serve_as(Command::new("chroot").arg(hookbox.path("")).args(["/hookbox", "serve"]));
        hookbox.event("a");
        app.wait_for(2);
    });
}
