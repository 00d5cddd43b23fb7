use anyhow::{Result, bail};

use crate::ModelArgs;

/// Serves embeddings over HTTP
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The port to listen on
    #[arg(long, value_name = "P")]
    port: u16,
}

pub fn run(args: &Args) -> Result<()> {
    bail!("this build cannot serve {} on port {}", args.model.model, args.port)
}
