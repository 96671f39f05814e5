//! The CPU time and memory of server processes, from Linux's `/proc`.

use std::{fs, time::Duration};

use anyhow::ensure;

use crate::{Figures, rounded};

pub struct Meter(Vec<u32>);

impl Meter {
    pub fn new(pids: &[u32]) -> anyhow::Result<Self> {
        for pid in pids {
            ensure!(stat(*pid).is_some(), "--pids: cannot read /proc/{pid}");
        }
        Ok(Self(pids.to_vec()))
    }

    pub fn pids(&self) -> &[u32] {
        &self.0
    }

    /// For each process with its children, living and ended.
    pub fn cpu(&self) -> Vec<Duration> {
        let ticks = self.total(|pid| stat(pid).map(|fields| fields[10..14].iter().sum()));
        ticks
            .into_iter()
            .map(|ticks| Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
            .collect()
    }

    /// Proportional set sizes, so that shared pages count once.
    pub fn memory(&self) -> Vec<i64> {
        self.pages("Pss:")
    }

    /// Without the pages of files, such as the program's own, whose share changes as other processes come and go.
    pub fn heap(&self) -> Vec<i64> {
        self.pages("Anonymous:")
    }

    fn pages(&self, field: &str) -> Vec<i64> {
        self.total(|pid| {
            let text = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
            let kibibytes = text.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
            Some(kibibytes.parse::<i64>().ok()? * 1024)
        })
    }

    pub fn report_cpu(&self, before: Vec<Duration>, unit: &str, count: u64, figures: &mut Figures) {
        let micros =
            self.cpu().into_iter().zip(before).map(|(after, before)| after.saturating_sub(before).as_secs_f64() * 1e6);
        let each: Vec<_> = micros.map(|micros| rounded(micros / count.max(1) as f64)).collect();
        if !each.is_empty() {
            figures.insert(format!("cpu_us_per_{unit}"), rounded(each.iter().sum()).into());
            figures.insert("cpu_us_by_pid".into(), each.into());
        }
    }

    fn total(&self, measure: impl Fn(u32) -> Option<i64>) -> Vec<i64> {
        self.0.iter().map(|root| family(*root).into_iter().filter_map(&measure).sum()).collect()
    }
}

/// A process, and then its children.
pub fn family(root: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    let all = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    [root].into_iter().chain(all.filter(|pid| stat(*pid).is_some_and(|fields| fields[0] == i64::from(root)))).collect()
}

/// The numbers in `/proc/PID/stat`, from the parent's id on.
fn stat(pid: u32) -> Option<Vec<i64>> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    text.rsplit_once(')')?.1.split_whitespace().skip(1).take(14).map(|field| field.parse().ok()).collect()
}
