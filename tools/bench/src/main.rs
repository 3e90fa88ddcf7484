//! Times ur-rs beside the raw driver and a peer adapter, and checks every result.
//!
//! The parent (`contest`) gives each contestant a long-lived process (`seat`, `worker`) and lets
//! them take turns at each row. A row (`rows`) is written once, against `api::Api`.

mod api;
mod contest;
mod lane;
mod options;
mod protocol;
mod report;
mod rounds;
mod rows;
mod script;
mod seat;
mod worker;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::{contest::Contest, options::Options, report::Report, worker::Assignment};

fn main() -> ExitCode {
    let result = match Assignment::of_this_process() {
        Some(assignment) => assignment.and_then(worker::serve),
        None => compare(&Options::parse()),
    };
    if let Err(error) = result {
        eprintln!("ur-bench: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn compare(options: &Options) -> Result<()> {
    let selected = rows::select(&options.filters)?;
    if options.list {
        for row in selected {
            println!("{:<13} {:<21} {}", row.group.name(), row.name, row.title);
        }
        return Ok(());
    }

    let mut contest = Contest::new(options)?;
    let hardware = contest.start()?;
    let mut report = Report::new(options, hardware, contest.columns());
    print!("{}", report.heading());
    for row in &selected {
        // Printing each row as it ends leaves a partial table if the run is cut short.
        println!("{}", report.add(row, contest.play(row)));
    }
    print!("{}", report.summary());
    if let Some(folder) = &options.out {
        report.save(folder)?;
    }
    ensure!(!report.ours_failed(), "ur-rs failed at least one row");
    Ok(())
}
