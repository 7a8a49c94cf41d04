//! The command line, one file per subcommand. It only calls the stages.

mod analyze;
mod bundle;
mod collect;
mod epilog;
mod fleet;
mod inputs;
mod live;
mod manual;
mod output;
mod progress;
mod redaction;
mod rules;
mod selection;
mod show;
mod timeline;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::Error;

/// Bad usage, or nothing readable.
const TROUBLE: u8 = 2;

/// Finds the first real fault in the logs, dumps and traces of a multi-rank GPU job
#[derive(Parser)]
#[command(
    name = "firstfault",
    version,
    max_term_width = 110,
    arg_required_else_help = true,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    override_usage = "firstfault [analyze] [OPTIONS] <PATH>...\n       firstfault <COMMAND> ...",
    after_help = analyze::EXAMPLES
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    analyze: analyze::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Say which rank failed first, why, and what to do (the default)
    Analyze(analyze::Args),
    /// Show a rank's last lines, search all ranks, or list what few of them printed
    Show(show::Args),
    /// Show all ranks on the aligned clock
    Timeline(timeline::Args),
    /// Pack the report and its evidence for a ticket, redacted
    Bundle(bundle::Args),
    /// Write what some files hold as a small digest, which analyze reads in their place
    Collect(collect::Args),
    /// Wait until a running job stalls, fails or ends, and then report
    Watch(watch::Args),
    /// List, show or check the rules that recognise messages
    Rules(rules::Args),
    /// The Slurm hook: write a report beside the log of a job that failed
    Epilog(epilog::Args),
    /// Look across many jobs: causes, lost time, and hosts that keep being blamed
    Fleet(fleet::Args),
    /// Print a completion script for a shell
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    Man,
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(mistake) => return epilog::forgive(mistake),
    };
    let outcome = match cli.command.unwrap_or(Command::Analyze(cli.analyze)) {
        Command::Analyze(args) => analyze::run(&args),
        Command::Show(args) => show::run(&args),
        Command::Timeline(args) => timeline::run(&args),
        Command::Bundle(args) => bundle::run(&args),
        Command::Collect(args) => collect::run(&args),
        Command::Watch(args) => watch::run(&args),
        Command::Rules(args) => rules::run(&args),
        Command::Epilog(args) => Ok(epilog::run(&args)),
        Command::Fleet(args) => fleet::run(&args),
        Command::Completions(args) => manual::completions(&args),
        Command::Man => manual::man(),
    };
    outcome.unwrap_or_else(|error| {
        complain(error);
        ExitCode::from(TROUBLE)
    })
}

fn complain(error: Error) {
    // Wrapping would break the paths in a message, and a hook that is already set is as good.
    let _ = miette::set_hook(Box::new(|_| Box::new(miette::MietteHandlerOpts::new().wrap_lines(false).build())));
    let _ = writeln!(std::io::stderr(), "{:?}", miette::Report::new(error));
}

/// Tells the user something that is not part of the output.
fn remark(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", crate::report::printable(text));
}
