//! The installed units, sandbox and all.

use std::net::SocketAddr;

use crate::acme::{DOMAIN, PEBBLE, Pebble};
use crate::machine::Machine;
use crate::shell::{in_private_network, sh};
use crate::support::*;

const AS_NOBODY: &str = "setpriv --reuid=nobody --regid=nogroup --clear-groups";

fn installed() -> Machine {
    let machine = Machine::boot();
    machine.ok("dpkg -i /mnt/*.deb");
    machine
}

fn loopback(port: u16) -> SocketAddr {
    ([127, 0, 0, 1], port).into()
}

#[test]
fn the_service_is_confined_and_commands_under_sudo_leave_it_working() {
    in_private_network(|| {
        let (machine, app) = (installed(), App::start());
        assert_eq!(machine.run("systemd-analyze verify hookbox.service hookbox.socket").exits(0).all(), "");
        machine.ok("systemd-analyze security --offline=true --threshold=16 /usr/lib/systemd/system/hookbox.service");
        let process = machine.ok("cat /proc/$(systemctl show --value -p MainPID hookbox)/status");
        assert_mentions(&process, &["NoNewPrivs:\t1", "CapEff:\t0000000000000400", "Seccomp:\t2"]);

        machine.ok(&format!("hookbox init --provider github --forward {}", app.url("/")));
        machine.ok(&format!(
            "echo {} >/etc/hookbox/own.secret; sed -i s/github.secret/own.secret/ /etc/hookbox/*.toml",
            sign::SECRET
        ));
        let closed = machine.ok("chmod 600 /etc/hookbox/own.secret; hookbox check; chmod 644 /etc/hookbox/own.secret");
        assert_mentions(&closed, &["the service may not be able to read /etc/hookbox/own.secret"]);
        assert!(!machine.ok("hookbox check").contains("warning"));
        machine.run(&format!("{AS_NOBODY} cat /etc/hookbox/own.secret")).exits(1);
        for command in ["tail", "replay 1", "status", "init --config /etc/hookbox/hookbox.toml"] {
            assert!(!machine.run(&format!("{AS_NOBODY} hookbox {command}")).mentions(&["sudo"]).status.success());
        }

        // With no server, and at first no database, root's commands make every file themselves.
        machine.ok("systemctl stop hookbox.socket; rm /var/lib/hookbox/*; hookbox pause app; hookbox resume app");
        machine.ok("systemctl start hookbox");
        assert_eq!(sign::github("a", "{}").send_to(loopback(8080)).unwrap().status, 200);
        app.wait_for(1);
        machine.ok("hookbox backup /root/backup.db; systemctl stop hookbox.socket");
        machine.ok(
            "hookbox restore /root/backup.db --yes; hookbox replay a --yes; timeout 1 hookbox tail || [ $? = 124 ]",
        );
        assert_eq!(machine.ok("find /var/lib/hookbox ! -user hookbox -o -perm /077"), "");
        machine.ok("systemctl start hookbox");
        assert_eq!(app.request(2).header("Hookbox-Replay"), "1");

        // A frozen server is found by the watchdog, here an impatient one, and replaced.
        drop_in(&machine, "hookbox.service", "[Service]\nWatchdogSec=3s\nTimeoutAbortSec=1s");
        machine.ok("systemctl restart hookbox; systemctl kill --signal=STOP hookbox");
        assert_eq!(sign::github("b", "{}").send_to(loopback(8080)).unwrap().status, 200);
        assert_mentions(&machine.ok("journalctl -u hookbox"), &["watchdog timeout"]);
    });
}

#[test]
fn it_gets_a_certificate_on_port_443_with_and_without_the_socket_unit() {
    in_private_network(|| {
        let machine = installed();
        Pebble::prepare(machine.shared.path());
        let pebble = Pebble::start(machine.shared.path(), 443, 86_400);
        machine.ok("cp /mnt/pebble-ca.pem /etc/hookbox");
        machine.run("hookbox init --domain https://example.test").exits(2).mentions(&["no scheme"]);
        let steps = machine.ok(&format!("hookbox init --provider github --domain {DOMAIN}"));
        let start = "systemctl daemon-reload && systemctl restart hookbox.socket";
        assert_mentions(&steps.replace("sudo ", ""), &[start, &format!("https://{DOMAIN}/hooks/github")]);
        // Before anything reads it, the configuration is pointed at pebble.
        machine.ok(&format!(
            "cd /etc/hookbox; echo {} >github.secret
            sed -i \"s#^acme = {{#& {PEBBLE},#\" hookbox.toml; grep -q localhost:14000 hookbox.toml",
            sign::SECRET
        ));
        machine.ok(start);
        let post = |key| sign::github(key, "{}").send_securely(loopback(443), DOMAIN, &pebble.root);
        assert_eq!(wait_for("it has a certificate", || post("a").ok()).status, 200);
        assert!(!machine.run("hookbox status").stdout.contains("is in use"));
        assert_mentions(&machine.ok("hookbox send github"), &["200 OK"]);

        machine.ok("systemctl mask --now hookbox.socket; systemctl restart hookbox");
        machine.run("systemctl is-active hookbox.socket").exits(3);
        assert_eq!(post("b").unwrap().status, 200);
    });
}

#[test]
fn a_drop_in_opens_the_sandbox_to_a_database_and_a_socket_elsewhere() {
    in_private_network(|| {
        let machine = installed();
        let app = App::start_unix(&machine.shared.path().join("app.sock"));
        machine.ok("groupadd shop; install -d -m 2770 -g shop /srv/shop; cd /srv/shop
            sqlite3 shop.db 'CREATE TABLE seen (key)'; chmod 660 shop.db
            echo 'INSERT INTO seen VALUES (:key)' >/etc/hookbox/seen.sql");
        let group = machine.ok("getent group shop | cut -d: -f3");
        let open = format!("chgrp {group} . app.sock; chmod 750 .; chmod 660 app.sock");
        sh(machine.shared.path(), &open).finish().exits(0);
        let database = "[destinations.db]\nsources = ['shop']\nsqlite = '/srv/shop/shop.db'\nscript = 'seen.sql'\n";
        let socket = destination("app", "shop", "http://app/", "unix_socket = '/mnt/app.sock'");
        machine.configure(&format!("{SHOP}{database}{socket}"));
        machine.ok("systemctl restart hookbox");
        assert_eq!(shop_event("a").send_to(loopback(8080)).unwrap().status, 200);
        eventually("both are down", || machine.run("hookbox status").stdout.matches("destination.down").count() == 2);

        drop_in(&machine, "hookbox.service", "[Service]\nSupplementaryGroups=shop\nReadWritePaths=/srv/shop");
        machine.ok("systemctl restart hookbox");
        assert_eq!(app.request(1).key(), "a");
        eventually("the row is written", || {
            machine.run("sqlite3 /srv/shop/shop.db 'SELECT key FROM seen'").stdout == "a\n"
        });
    });
}

/// What `systemctl edit` does.
fn drop_in(machine: &Machine, unit: &str, lines: &str) {
    let folder = format!("/etc/systemd/system/{unit}.d");
    machine.ok(&format!("mkdir -p {folder}; echo '{lines}' >{folder}/override.conf; systemctl daemon-reload"));
}
