//! Real PostgreSQL and MariaDB servers from Debian's packages, each with a folder and a port of its own.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

/// Of the user `app`, who owns the database `shop`.
pub const PASSWORD: &str = "hunter2";
const POSTGRES_BIN: &str = "/usr/lib/postgresql/15/bin";

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Postgres,
    Mariadb,
}

/// Makes a test on each engine out of each function, which takes the engine.
macro_rules! on_each_engine {
    ($($test:ident),* $(,)?) => {
        mod postgres {
            $(#[test] fn $test() { super::$test(super::Engine::Postgres) })*
        }
        mod mariadb {
            $(#[test] fn $test() { super::$test(super::Engine::Mariadb) })*
        }
    };
}
pub(crate) use on_each_engine;

impl Engine {
    pub fn pick<T>(self, postgres: T, mariadb: T) -> T {
        if self == Self::Postgres { postgres } else { mariadb }
    }

    /// The destination's setting, the URL's scheme, the example's folder, and the account that the server runs as.
    pub fn key(self) -> &'static str {
        self.pick("postgres", "mysql")
    }
}

pub struct Database {
    pub engine: Engine,
    pub port: Port,
    process: Option<Process>,
    dir: TempDir,
}

impl Database {
    /// Running, with `schema` in the database `shop`.
    pub fn start(engine: Engine, schema: &str) -> Self {
        let mut server = Self { engine, port: Port::reserve(), process: None, dir: TempDir::new().unwrap() };
        let [user, group] = server.account();
        chown(server.dir.path(), Some(user), Some(group)).unwrap();
        server.run(
            &engine.pick(
                format!("{POSTGRES_BIN}/initdb -D data --no-sync -E UTF8 --auth-local=trust --auth-host=scram-sha-256"),
                "mariadb-install-db --no-defaults --datadir=$PWD/data --tmpdir=$PWD --skip-test-db --innodb-log-file-size=8M \
             --auth-root-authentication-method=normal"
                    .into(),
            ),
        );
        server.serve("");
        let create = engine.pick(
            format!("CREATE USER app PASSWORD '{PASSWORD}'; CREATE DATABASE shop OWNER app"),
            format!("CREATE DATABASE shop; CREATE USER app IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON shop.* TO app"),
        );
        server.client(engine.pick("postgres", "root"), engine.key(), &create).finish().exits(0);
        server.sql(schema);
        server
    }

    /// `options` go on the server's command line.
    pub fn serve(&mut self, options: &str) {
        let port = self.port.addr.port();
        let line = self.engine.pick(
            format!("{POSTGRES_BIN}/postgres -D data -h 127.0.0.1 -p {port} -k $PWD"),
            format!(
                "/usr/sbin/mariadbd --no-defaults --datadir=$PWD/data --tmpdir=$PWD --socket=$PWD/socket --bind-address=127.0.0.1 \
                 --port={port} --skip-name-resolve --character-set-server=utf8mb4 --innodb-log-file-size=8M"
            ),
        );
        let mut process = self.spawn(&format!("{line} {options}"));
        eventually("the database is ready", || {
            assert!(process.is_running(), "the database ended; .ci/run installs postgresql and mariadb-server");
            process.stderr().contains(self.engine.pick("ready to accept connections", "ready for connections"))
        });
        self.process = Some(process);
    }

    /// Ends it without a checkpoint, so that the next start has to recover.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.signal(self.engine.pick(libc::SIGQUIT, libc::SIGKILL));
            process.finish();
        }
    }

    pub fn restart(&mut self, options: &str) {
        self.crash();
        self.serve(options);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes a file that only the server's account can read.
    pub fn write(&self, name: &str, content: &str) {
        let [user, group] = self.account();
        fs::write(self.path(name), content).unwrap();
        chown(self.path(name), Some(user), Some(group)).unwrap();
        self.run(&format!("chmod 600 {name}"));
    }

    pub fn url(&self) -> String {
        self.url_at("app", self.port.addr)
    }

    pub fn url_at(&self, user: &str, addr: SocketAddr) -> String {
        format!("{}://{user}:{PASSWORD}@{addr}/shop", self.engine.key())
    }

    /// Runs statements as `app`. Returns a line for each row, with tabs between its columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        self.session(sql).finish().exits(0).stdout.lines().map(String::from).collect()
    }

    /// As [`sql`](Self::sql), without waiting for the end.
    pub fn session(&self, sql: &str) -> Process {
        self.client("app", "shop", sql)
    }

    #[track_caller]
    pub fn administer(&self, sql: &str) -> String {
        self.client(self.engine.pick("postgres", "root"), "shop", sql).finish().exits(0).stdout.trim().to_owned()
    }

    /// How many connections `app` has.
    pub fn connections(&self) -> usize {
        let from = self.engine.pick("pg_stat_activity WHERE usename", "information_schema.processlist WHERE user");
        self.administer(&format!("SELECT count(*) FROM {from} = 'app'")).parse().unwrap()
    }

    fn client(&self, user: &str, database: &str, sql: &str) -> Process {
        let input = tempfile::NamedTempFile::new().unwrap();
        fs::write(&input, sql).unwrap();
        let mut command = Command::new(self.engine.pick(format!("{POSTGRES_BIN}/psql"), "mariadb".into()));
        if self.engine == Engine::Postgres {
            command.args(["-XqAtF\t", "-vON_ERROR_STOP=1", "-p", &self.port.addr.port().to_string(), "-h"]);
            command.arg(self.dir.path()).args([database, user]);
        } else {
            command.args(["--no-defaults", "--default-character-set=utf8mb4", "-Nrn", "-u", user, "-S"]);
            command.arg(self.path("socket")).arg(database).env("MYSQL_PWD", if user == "root" { "" } else { PASSWORD });
        }
        Process::spawn_with(&mut command, |command| {
            command.stdin(input.reopen().unwrap());
        })
    }

    /// Starts a command in the server's folder, under its account.
    pub fn spawn(&self, line: &str) -> Process {
        let [user, group] = self.account();
        Process::spawn(
            Command::new("sh").arg("-c").arg(format!("exec {line}")).current_dir(&self.dir).uid(user).gid(group),
        )
    }

    fn run(&self, line: &str) {
        self.spawn(line).finish().exits(0);
    }

    fn account(&self) -> [u32; 2] {
        ["-u", "-g"].map(|which| {
            let id = Process::spawn(Command::new("id").args([which, self.engine.key()])).finish();
            id.stdout.trim().parse().expect("this test needs the packages postgresql and mariadb-server")
        })
    }

    /// A hookbox, not yet running, whose destination `wallet` runs `script` here for each event of [`SHOP`].
    pub fn hookbox(&self, script: &str, settings: &str) -> Hookbox {
        let hookbox = Hookbox::new(&self.config(&self.url(), settings));
        hookbox.write("apply.sql", script);
        hookbox
    }

    /// One attempt is allowed, so an outage that cost any would show as a dead letter.
    pub fn config(&self, url: &str, settings: &str) -> String {
        format!(
            "{SHOP}[destinations.wallet]\nsources = ['shop']\n{} = '{url}'\nscript = 'apply.sql'\n\
             retry = {{ attempts = 1 }}\n{settings}",
            self.engine.key()
        )
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // PostgreSQL's children and shared memory would outlast a SIGKILL.
        if self.process.as_mut().is_some_and(Process::is_running) {
            self.crash();
        }
    }
}

pub const NOTES: &str = "CREATE TABLE notes (note text);
    CREATE TABLE wallets (name varchar(9) PRIMARY KEY, balance int CHECK (balance < 100));
    INSERT INTO wallets VALUES ('ana', 0), ('bob', 0);";
pub const NOTE: &str = "INSERT INTO notes VALUES (:key);";

pub fn notes(database: &Database) -> Vec<String> {
    sorted(database.sql("SELECT note FROM notes"))
}

pub fn fates(hookbox: &Hookbox) -> Vec<String> {
    hookbox.settled().iter().map(fate).collect()
}
