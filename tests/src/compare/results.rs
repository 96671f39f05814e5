//! The figures of a comparison, as a table and as a chart.

use std::collections::{BTreeMap, BTreeSet};

use super::systems::System;

/// For each row, each system's runs in ascending order.
#[derive(Default)]
pub struct Results(BTreeMap<String, BTreeMap<System, Vec<f64>>>);

/// The rows to draw, by how their names start.
const CHARTED: [&str; 5] = [
    "Direct, 1 in flight: CPU",
    "Direct, 16 in flight: CPU",
    "Direct at 1,000 a second: p99",
    "Group of 1,000: deliveries",
    "Idle connection",
];

/// To three digits.
fn short(value: f64) -> String {
    match value {
        10_000.0.. => format!("{:.0}k", value / 1000.0),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

fn median(runs: &[f64]) -> f64 {
    runs[runs.len() / 2]
}

impl Results {
    pub fn record(&mut self, row: &str, system: System, value: f64) {
        let runs = self.0.entry(row.to_owned()).or_default().entry(system).or_default();
        runs.push(value);
        runs.sort_by(f64::total_cmp);
    }

    /// In Markdown: the median, and in brackets the lowest and the highest.
    pub fn table(&self) -> String {
        let systems = BTreeSet::from_iter(self.0.values().flat_map(BTreeMap::keys));
        let names: String = systems.iter().map(|system| format!(" {} |", system.name())).collect();
        let mut table = format!("| |{names}\n|---|{}\n", "--:|".repeat(systems.len()));
        for (row, figures) in &self.0 {
            let cell = |system: &&System| match figures.get(system).map(Vec::as_slice) {
                Some(runs @ [lowest, .., highest]) => {
                    format!(" {} ({}–{}) |", short(median(runs)), short(*lowest), short(*highest))
                }
                Some([only]) => format!(" {} |", short(*only)),
                _ => " |".into(),
            };
            table += &format!("| {row} |{}\n", systems.iter().map(cell).collect::<String>());
        }
        table
    }

    pub fn chart(&self) -> String {
        let (mut shapes, mut y) = (String::new(), 4);
        for (row, figures) in CHARTED.iter().filter_map(|start| self.0.iter().find(|(row, _)| row.starts_with(start))) {
            y += 26;
            shapes += &format!("<text x='10' y='{y}' font-weight='bold'>{row}</text>\n");
            let longest = figures.values().map(|runs| median(runs)).fold(0.0, f64::max);
            for (system, runs) in figures {
                y += 18;
                let (width, colour) =
                    (460.0 * median(runs) / longest, if system.is_longline() { "#0b7285" } else { "#adb5bd" });
                shapes += &format!(
                    "<text x='170' y='{y}' text-anchor='end'>{}</text><rect x='178' y='{}' width='{width:.0}' height='13' fill='{colour}'/><text x='{:.0}' y='{y}'>{}</text>\n",
                    system.name().trim_matches('`'),
                    y - 11,
                    width + 184.0,
                    short(median(runs)),
                );
            }
        }
        let svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{}' font-family='sans-serif' font-size='13'>",
            y + 14
        );
        format!("{svg}\n<rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n")
    }
}
