//! What a row is and how rows are chosen. To add one, write its function in a module here and
//! list it in `table.rs` or `features.rs`.

mod allocation;
mod arguments;
mod features;
mod host;
mod launches;
mod native;
mod recordings;
mod table;
mod transfers;

use anyhow::{Result, ensure};
use serde::Serialize;
pub use table::all;

use crate::worker::Bench;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    /// The workloads behind the headline.
    Core,
    /// Loops and programs shaped like real ones.
    Loops,
    /// Overhead above the driver's plain launch.
    Driver,
    Cmdbuf,
    CmdbufLarge,
    Scale,
    Copies,
    Features,
    Idle,
    Soak,
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Loops => "loops",
            Self::Driver => "driver",
            Self::Cmdbuf => "cmdbuf",
            Self::CmdbufLarge => "cmdbuf-large",
            Self::Scale => "scale",
            Self::Copies => "copies",
            Self::Features => "features",
            Self::Idle => "idle",
            Self::Soak => "soak",
        }
    }

    /// Slow groups run only when they, or their rows, are named in full.
    fn is_slow(self) -> bool {
        matches!(self, Self::CmdbufLarge | Self::Soak)
    }
}

#[derive(Clone, Debug)]
pub enum Target {
    /// The peer takes at least this many times as long.
    Faster(f64),
    /// At most this many times the raw driver's time.
    NearDriver(f64),
    /// At most `FLAT` times our own time in an earlier, smaller row.
    Flat(String),
    AtMost(f64),
}

pub const NO_SLOWER: Target = Target::Faster(1.0);
pub const FLAT: f64 = 1.5;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Microseconds,
    PercentOfCore,
    /// Growth since the warm-up, so the largest sample counts and not the median.
    KibGrown,
}

pub type Workload = Box<dyn Fn(&Bench) -> Result<()>>;

pub enum Work {
    Api(Workload),
    /// The workload of the same name in `sycl/workloads.cpp`.
    Sycl,
}

pub struct Row {
    pub group: Group,
    pub name: String,
    pub title: String,
    pub work: Work,
    /// What the raw driver does instead, where the row's floor is a simpler workload.
    pub driver_work: Option<Workload>,
    pub target: Option<Target>,
    pub in_headline: bool,
    pub ours_only: bool,
    pub unit: Unit,
}

impl Row {
    fn target(&mut self, target: Target) -> &mut Self {
        self.target = Some(target);
        self
    }

    fn driver(
        &mut self,
        instead: &str,
        work: impl Fn(&Bench) -> Result<()> + 'static,
    ) -> &mut Self {
        self.title = format!("{} (driver: {instead})", self.title);
        self.driver_work = Some(Box::new(work));
        self
    }

    fn outside_headline(&mut self) -> &mut Self {
        self.in_headline = false;
        self
    }

    fn ours_only(&mut self, unit: Unit) -> &mut Self {
        (self.ours_only, self.unit) = (true, unit);
        self
    }
}

/// The rows that any filter names, in table order. A filter is a group, else a row, else part of
/// the names of some rows.
pub fn select(filters: &[String]) -> Result<Vec<Row>> {
    let rows = all();
    let mut chosen = vec![false; rows.len()];
    for filter in filters {
        let filter = filter.trim().to_lowercase();
        let exact = |row: &Row| row.group.name() == filter || row.name == filter;
        let loose =
            |row: &Row| !row.group.is_slow() && (filter == "all" || row.name.contains(&filter));
        let matches: &dyn Fn(&Row) -> bool = if rows.iter().any(exact) {
            &exact
        } else {
            &loose
        };
        ensure!(
            rows.iter().any(matches),
            "no group or row matches `{filter}`; see `--list all cmdbuf-large soak`"
        );
        rows.iter()
            .zip(&mut chosen)
            .for_each(|(row, chosen)| *chosen |= matches(row));
    }
    Ok(rows
        .into_iter()
        .zip(chosen)
        .filter_map(|(row, chosen)| chosen.then_some(row))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(filter: &str) -> Vec<String> {
        select(&[filter.into()])
            .unwrap()
            .into_iter()
            .map(|row| row.name)
            .collect()
    }

    #[test]
    fn filters_prefer_whole_names_and_leave_slow_rows_out() {
        assert_eq!(names(" Launch "), ["launch"]);
        assert_eq!(names("replay-"), ["replay-1k", "replay-10"]);
        assert_eq!(names("soak"), ["host-memory"]);
        assert!(!names("all").contains(&"host-memory".into()));
        assert!(select(&["no-such-row".into()]).is_err());
    }

    #[test]
    fn names_are_unique_and_flat_targets_look_back() {
        let mut seen = std::collections::HashSet::new();
        for row in all() {
            if let Some(Target::Flat(base)) = &row.target {
                assert!(seen.contains(base), "{} needs {base}", row.name);
            }
            assert!(
                seen.insert(row.name.clone()),
                "{} is listed twice",
                row.name
            );
        }
    }
}
