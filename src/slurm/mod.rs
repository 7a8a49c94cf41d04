//! Working with a live Slurm: the epilog, and finding a job by its id. It only calls the stages.

mod account;
mod answer;
mod check;
mod command;
mod epilog;
mod fan_out;
mod job;
mod kernel;
mod logs;
mod lookup;
pub mod node;
mod pattern;
mod search;
mod settings;

pub use account::{account_name, own_uid};
pub use check::check;
pub use command::Programs;
pub use epilog::{Request, WORKER, say, supervise, work};
pub use fan_out::as_lines;
pub use lookup::{add_stacks, has_ended, look_up, named_here};

/// The job that this process runs in.
pub fn own_job() -> Option<String> {
    variable("SLURM_JOB_ID")
}

fn now() -> i64 {
    chrono::Utc::now().timestamp()
}

/// A variable of the environment, unless it is empty.
fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}
