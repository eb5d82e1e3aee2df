//! The flags of every command that changes or replaces something, and the question that it asks first.

use std::io::{IsTerminal, Write, stdin};

use anyhow::ensure;

#[derive(Clone, Copy, clap::Args)]
pub struct Consent {
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// Whether something would change that nobody has agreed to yet.
    pub fn is_missing(self) -> bool {
        !self.dry_run && !self.yes
    }

    /// A script is not asked: running the command is its consent.
    pub fn must_ask(self) -> bool {
        self.is_missing() && stdin().is_terminal()
    }
}

pub fn confirm(question: &str) -> anyhow::Result<()> {
    write!(anstream::stderr(), "{question} [y/N] ")?;
    let answer = stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "cancelled; nothing was changed");
    Ok(())
}
