//! The `crosswire` command.

// The standard macros panic when their reader has left.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod console;
mod doctor;
mod embed;
mod generate;
#[cfg(feature = "hub")]
mod hub;
mod model;
mod needs;
mod outputs;
mod progress;
mod session;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use console::note;

/// Runs models on Vulkan and CUDA as one graph.
#[derive(Parser)]
#[command(name = "crosswire", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Report what Vulkan and CUDA offer, try them together, and say what is missing
    Doctor,
    /// Embed images with a DINOv2 model
    Embed(embed::Arguments),
    /// Continue prompts with a language model, which may be larger than the GPU's memory
    Generate(generate::Arguments),
}

fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(usage) => {
            // There is nowhere left to report a failure to print.
            let _ = usage.print();
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    match run(arguments.command) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads our output, `head` for one, has all they want.
        Err(error) if error.downcast_ref().is_some_and(console::is_closed) => ExitCode::SUCCESS,
        Err(error) => {
            note!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Doctor => doctor::run(),
        Command::Embed(arguments) => embed::run(&arguments),
        Command::Generate(arguments) => generate::run(&arguments),
    }
}
