//! The report as a terminal table and as Markdown.

use std::collections::BTreeMap;

use super::{Cell, Line, NO_SLOWER_TEXT, Report, figure};
use crate::{
    contest::{Column, Outcome, Role},
    rows,
};

const MISSING: &str = "-";
const LONGEST_REASON: usize = 200;

fn cell_text(cell: &Cell, column: &Column) -> String {
    match (&cell.outcome, column.role) {
        (Outcome::Failed(_), _) => "FAILED".into(),
        // The driver has no such operation, so there is nothing to compare.
        (Outcome::Unsupported(_), Role::Driver) => MISSING.into(),
        (Outcome::Unsupported(_), _) => "unsupp.".into(),
        _ => cell.value.map_or(MISSING.into(), figure),
    }
}

fn verdict(line: &Line) -> &'static str {
    match line.met {
        None => MISSING,
        Some(true) => "yes",
        Some(false) if line.is_tie && line.target.as_deref() == Some(NO_SLOWER_TEXT) => "tie",
        Some(false) => "NO",
    }
}

impl Report {
    fn labels(&self) -> Vec<String> {
        let labels = self.columns.iter().map(|column| column.label.as_str());
        labels
            .chain(["speedup", "/driver", "target", "met"])
            .map(String::from)
            .collect()
    }

    fn fields(&self, line: &Line) -> Vec<String> {
        let cells = line
            .cells
            .iter()
            .zip(&self.columns)
            .map(|(cell, column)| cell_text(cell, column));
        cells
            .chain([
                line.speedup
                    .map_or(MISSING.into(), |ratio| figure(ratio) + "x"),
                line.over_driver.map_or(MISSING.into(), figure),
                line.target.clone().unwrap_or(MISSING.into()),
                verdict(line).into(),
            ])
            .collect()
    }

    fn legend(&self) -> String {
        let columns = self
            .columns
            .iter()
            .map(|column| format!("{}: {}; ", column.label, column.meaning));
        columns.collect::<String>()
            + "speedup: the peer's time over ours; /driver: ours over the driver's."
    }

    pub fn heading(&self) -> String {
        let labels = aligned("row", &self.labels());
        format!(
            "{}\n{}\n{}\n\n{labels}\n",
            self.hardware(),
            self.method(),
            self.legend()
        )
    }

    pub(super) fn terminal_line(&self, line: &Line) -> String {
        aligned(&line.name, &self.fields(line))
    }

    pub(super) fn headline_text(&self) -> Option<String> {
        let mean = figure(self.headline?);
        let measured = self.headline_speedups().count();
        let defined = rows::all().iter().filter(|row| row.in_headline).count();
        Some(format!(
            "Geometric mean speedup: {mean}x over {measured} of {defined} rows (core, without fills and allocations)."
        ))
    }

    fn verdicts(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.headline_text());
        let [met, tied, missed, unknown] = ["yes", "tie", "NO", MISSING].map(|wanted| {
            let judged = self.rows.iter().filter(|line| line.target.is_some());
            judged.filter(|line| verdict(line) == wanted).count()
        });
        lines.push(format!(
            "Targets: {met} met, {tied} tied, {missed} missed, {unknown} not judged."
        ));

        for (is_tie, heading) in [(false, "Slower than"), (true, "Within noise of")] {
            let behind = self.rows.iter().filter(|line| {
                line.speedup.is_some_and(|ratio| ratio < 1.0) && line.is_tie == is_tie
            });
            let names: Vec<_> = behind.map(|line| line.name.as_str()).collect();
            if !names.is_empty() {
                lines.push(format!("{heading} the peer: {}.", names.join(", ")));
            }
        }

        let mut failures = BTreeMap::<_, Vec<_>>::new();
        for (line, column, reason) in self.failures() {
            failures
                .entry((&column.label, reason))
                .or_default()
                .push(&line.name);
        }
        lines.extend(failures.iter().map(|((label, reason), rows)| {
            let more = if rows.len() > 1 {
                format!(" and {} more", rows.len() - 1)
            } else {
                String::new()
            };
            format!(
                "{label} failed {}{more}: {reason:.LONGEST_REASON$}",
                rows[0]
            )
        }));
        lines
    }

    pub fn summary(&self) -> String {
        format!("\n{}\n", self.verdicts().join("\n"))
    }

    pub(super) fn markdown(&self) -> String {
        let row =
            |first: &str, fields: Vec<String>| format!("| {first} | {} |\n", fields.join(" | "));
        let mut text = format!(
            "{}.\n\n{} {}\n\n",
            self.hardware(),
            self.method(),
            self.legend()
        );
        text += &row("workload", self.labels());
        text += &format!("|---|{}---|---|\n", "--:|".repeat(self.columns.len() + 2));
        text.extend(
            self.rows
                .iter()
                .map(|line| row(&line.title, self.fields(line))),
        );
        text.extend(self.verdicts().iter().map(|line| format!("\n{line}\n")));
        text
    }
}

fn aligned(name: &str, fields: &[String]) -> String {
    let [figures @ .., target, met] = fields else {
        return name.into();
    };
    let figures: String = figures
        .iter()
        .map(|figure| format!(" {figure:>7}"))
        .collect();
    format!("{name:<24}{figures}  {target:<15} {met}")
}
