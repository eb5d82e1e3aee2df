use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Context};

#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(Args { shell }: Args, context: &mut Context) -> anyhow::Result<()> {
    // Gathered first, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hookbox", &mut script);
    Ok(context.out.write_all(&script)?)
}
