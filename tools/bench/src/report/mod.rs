//! Turns outcomes into figures, ratios and verdicts.

mod chart;
mod tables;

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::{
    contest::{Column, Outcome, Role},
    options::{Backend, Options},
    protocol::Identity,
    rounds,
    rows::{FLAT, NO_SLOWER, Row, Target, Unit},
};

const NO_SLOWER_TEXT: &str = "no slower";

#[derive(Serialize)]
pub struct Report {
    backend: Backend,
    device: String,
    driver: String,
    host: String,
    quick: bool,
    samples: usize,
    rematches: usize,
    columns: Vec<Column>,
    rows: Vec<Line>,
    /// The geometric mean of `speedup` over the headline rows that have one.
    headline: Option<f64>,
}

#[derive(Serialize)]
struct Line {
    name: String,
    group: &'static str,
    title: String,
    unit: Unit,
    in_headline: bool,
    /// One for each column.
    cells: Vec<Cell>,
    /// The peer's time over ours.
    speedup: Option<f64>,
    /// Whether a speedup below 1 is within the noise of its samples.
    is_tie: bool,
    /// Our time over the raw driver's.
    over_driver: Option<f64>,
    target: Option<String>,
    /// Unknown if the figure to compare with is missing.
    met: Option<bool>,
}

#[derive(Serialize)]
struct Cell {
    value: Option<f64>,
    outcome: Outcome,
}

impl Cell {
    fn new(outcome: Outcome, unit: Unit) -> Self {
        let samples = outcome.samples().iter().copied();
        let value = if unit == Unit::KibGrown {
            samples.max_by(f64::total_cmp)
        } else {
            rounds::median(samples)
        };
        Self { value, outcome }
    }
}

impl Report {
    pub fn new(options: &Options, hardware: Identity, columns: Vec<Column>) -> Self {
        Self {
            backend: options.backend,
            device: hardware.device,
            driver: hardware.driver,
            host: describe_host(),
            quick: options.quick,
            samples: options.samples.get(),
            rematches: options.rematches,
            columns,
            rows: Vec::new(),
            headline: None,
        }
    }

    /// Records a row, and returns its line of the printed table.
    pub fn add(&mut self, row: &Row, outcomes: Vec<Outcome>) -> String {
        let cells: Vec<_> = outcomes
            .into_iter()
            .map(|outcome| Cell::new(outcome, row.unit))
            .collect();
        fn samples(cell: Option<&Cell>) -> &[f64] {
            cell.map_or(&[], |cell| cell.outcome.samples())
        }
        let ours = self.ours(&cells);
        let [peers, drivers] =
            [Role::Peer, Role::Driver].map(|role| samples(self.cell(&cells, role)));
        let speedup = rounds::ratio(peers, samples(ours));
        let is_tie = speedup.is_some_and(|speedup| rounds::CLOSE.contains(&speedup))
            && !rounds::loses(samples(ours), peers);
        let over_driver = rounds::ratio(samples(ours), drivers);
        let (target, met) = self
            .target_of(row)
            .map(|target| self.judge(&target, ours, speedup, over_driver))
            .unzip();
        let line = Line {
            name: row.name.clone(),
            group: row.group.name(),
            title: row.title.clone(),
            unit: row.unit,
            in_headline: row.in_headline,
            cells,
            speedup,
            is_tie,
            over_driver,
            target,
            met: met.flatten(),
        };
        let text = self.terminal_line(&line);
        self.rows.push(line);
        let logs: Vec<_> = self.headline_speedups().map(f64::ln).collect();
        self.headline =
            (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp());
        text
    }

    /// The table's targets are for GPUs. On OpenCL the aim is to be no slower than the peer.
    fn target_of(&self, row: &Row) -> Option<Target> {
        match (self.backend, row.target.clone()?) {
            (Backend::Opencl, Target::Faster(_) | Target::NearDriver(_)) => Some(NO_SLOWER),
            (_, target) => Some(target),
        }
    }

    fn judge(
        &self,
        target: &Target,
        ours: Option<&Cell>,
        speedup: Option<f64>,
        over_driver: Option<f64>,
    ) -> (String, Option<bool>) {
        let value = ours.and_then(|cell| cell.value);
        let (text, met) = match *target {
            Target::Faster(factor) => {
                let text = match factor {
                    1.0 => NO_SLOWER_TEXT.into(),
                    _ => format!("{}x", (factor * 100.0).round() / 100.0),
                };
                (text, speedup.map(|speedup| speedup >= factor))
            }
            Target::NearDriver(factor) => (
                format!("{factor} of driver"),
                over_driver.map(|over| over <= factor),
            ),
            Target::Flat(ref base) => {
                let base = self.rows.iter().find(|line| line.name == *base);
                let growth = ratio(value, base.and_then(|line| self.ours(&line.cells)?.value));
                (
                    format!("flat within {FLAT}"),
                    growth.map(|growth| growth <= FLAT),
                )
            }
            Target::AtMost(limit) => (
                format!("at most {limit}"),
                value.map(|value| value <= limit),
            ),
        };
        let gave_up = ours.is_some_and(|cell| {
            matches!(cell.outcome, Outcome::Failed(_) | Outcome::Unsupported(_))
        });
        (text, met.or(gave_up.then_some(false)))
    }

    fn cell<'a>(&self, cells: &'a [Cell], role: Role) -> Option<&'a Cell> {
        cells.get(self.columns.iter().position(|column| column.role == role)?)
    }

    fn ours<'a>(&self, cells: &'a [Cell]) -> Option<&'a Cell> {
        Role::judged(|role| self.cell(cells, role))
    }

    fn headline_speedups(&self) -> impl Iterator<Item = f64> {
        self.rows
            .iter()
            .filter(|line| line.in_headline)
            .filter_map(|line| line.speedup)
    }

    fn failures(&self) -> impl Iterator<Item = (&Line, &Column, &str)> {
        self.rows.iter().flat_map(move |line| {
            line.cells
                .iter()
                .zip(&self.columns)
                .filter_map(move |(cell, column)| match &cell.outcome {
                    Outcome::Failed(reason) => Some((line, column, reason.as_str())),
                    _ => None,
                })
        })
    }

    pub fn ours_failed(&self) -> bool {
        self.failures().any(|(_, column, _)| column.role.is_ours())
    }

    fn hardware(&self) -> String {
        format!(
            "{}, driver {}; host: {}",
            self.device, self.driver, self.host
        )
    }

    fn method(&self) -> String {
        let quick = if self.quick {
            " A quick run: the figures mean nothing."
        } else {
            ""
        };
        format!(
            "Microseconds per operation, median of {} interleaved samples, or {} in a close row. \
             Ratios are taken round by round.{quick}",
            self.samples,
            self.samples * (1 + self.rematches)
        )
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        let write = || {
            fs::create_dir_all(folder)?;
            fs::write(folder.join("results.json"), json)?;
            fs::write(folder.join("results.md"), self.markdown())?;
            fs::write(folder.join("results.svg"), self.chart())
        };
        write().with_context(|| format!("writing the results to {}", folder.display()))
    }
}

fn ratio(numerator: Option<f64>, denominator: Option<f64>) -> Option<f64> {
    Some(numerator? / denominator?).filter(|ratio| ratio.is_finite() && *ratio > 0.0)
}

/// About three significant digits.
fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

fn describe_host() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!(
        "{}, {cores} cores",
        model.map_or("unknown CPU", |(_, model)| model.trim())
    )
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::rows::select;

    /// A report from (row, ours, driver, peer), where no figure stands for a failure.
    fn report(rows: &[(&str, Option<f64>, f64, f64)]) -> Report {
        let column = |role| Column {
            role,
            label: format!("{role:?}"),
            meaning: String::new(),
        };
        let hardware = Identity {
            platform: String::new(),
            device: "A <b> & c".into(),
            driver: "1".into(),
        };
        let columns = [Role::Loader, Role::Driver, Role::Peer].map(column).into();
        let mut report = Report::new(
            &Options::parse_from(["ur-bench", "--list"]),
            hardware,
            columns,
        );
        let around = |median: f64| Outcome::Samples(vec![1e9, median, 1e-9, median, median]);
        for &(name, ours, driver, peer) in rows {
            let ours = ours.map_or(Outcome::Failed("crashed".into()), around);
            report.add(
                &select(&[name.into()]).unwrap()[0],
                vec![ours, around(driver), around(peer)],
            );
        }
        report
    }

    #[test]
    fn the_headline_leaves_out_fills_allocations_and_other_groups() {
        let report = report(&[
            ("launch", Some(1.0), 4.0, 8.0),
            ("launch-event", Some(2.0), 4.0, 4.0),
            ("alloc-4k", Some(1.0), 4.0, 500.0),
            ("fill-8", Some(1.0), 4.0, 500.0),
            ("loop-five", Some(1.0), 4.0, 500.0),
        ]);
        assert!((report.headline.unwrap() - 4.0).abs() < 1e-9);
        assert!(
            report.summary().contains("over 2 of 24 rows"),
            "{}",
            report.summary()
        );
    }

    #[test]
    fn each_kind_of_target_is_judged() {
        let report = report(&[
            ("launch", Some(1.0), 4.0, 3.0),
            ("launch-event", Some(1.0), 4.0, 3.0),
            ("launch-wait", Some(10.4), 10.0, 9.0),
            ("launch-read", Some(10.6), 10.0, 20.0),
            ("queue-cycle", None, 10.0, 20.0),
            ("wait-list-10k", Some(1.0), 1.0, 1.0),
            ("wait-list-100k", Some(2.0), 9.0, 9.0),
        ]);
        let met: Vec<_> = report.rows.iter().map(|line| line.met).collect();
        assert_eq!(
            met,
            [
                Some(true),
                Some(false),
                Some(true),
                Some(false),
                Some(false),
                None,
                Some(false)
            ]
        );
        assert!(report.ours_failed());
    }

    #[test]
    fn a_device_name_stays_text_in_the_chart() {
        assert!(
            report(&[("launch", Some(1.0), 4.0, 8.0)])
                .chart()
                .contains("A &lt;b&gt; &amp; c")
        );
    }
}
