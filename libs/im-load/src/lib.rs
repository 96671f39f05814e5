//! Pacing load, checking that it arrives, and measuring what it costs. It knows no protocol, so
//! `longline bench` and the comparison with other servers measure in the same way.

mod ledger;
mod meter;
mod pace;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Map, Value};

pub use self::{
    ledger::{Ledger, Streams},
    meter::{Meter, family},
    pace::{Pace, Writer, show_progress},
};

pub type Figures = Map<String, Value>;

pub fn figures(object: Value) -> Figures {
    if let Value::Object(figures) = object { figures } else { Figures::new() }
}

pub fn rounded(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

/// On standard error, and only if that is a terminal.
pub fn progress(what: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:12} {bar:30} {pos}/{len} {msg}").expect("the template is valid");
    ProgressBar::new(length).with_style(style).with_prefix(what).with_finish(ProgressFinish::AndClear)
}
