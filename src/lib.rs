//! Finds the first real fault in the logs, dumps and traces of a multi-rank job.
//!
//! ```no_run
//! let report = firstfault::analyze(&["logs/"], &firstfault::Options::default())?;
//! println!("{}", report.headline);
//! # Ok::<(), firstfault::Error>(())
//! ```

mod atomic;
mod capture;
mod choose;
mod cli;
mod compare;
mod diagnose;
mod error;
mod file_names;
mod fleet;
#[cfg(fuzzing)]
pub mod fuzzing;
mod input;
mod job;
mod model;
mod pipeline;
mod ranges;
mod read;
mod redact;
mod replay;
mod report;
mod rules;
mod show;
mod slurm;
mod units;
mod utf8;
mod watch;

#[doc(hidden)]
pub use cli::main;
pub use error::Error;
pub use input::MmapMode;
pub use model::*;
pub use pipeline::{Options, analyze};
