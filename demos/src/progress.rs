use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A line on standard error that shows only on a terminal, and goes when this is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    /// For work of unknown length.
    pub fn spinner(label: impl Into<String>) -> Self {
        Self::start(ProgressBar::no_length(), "{spinner} {msg} {elapsed}", label)
    }

    /// For items of unknown number.
    pub fn counter(label: impl Into<String>) -> Self {
        Self::start(ProgressBar::no_length(), "{spinner} {msg} {pos}", label)
    }

    /// For `total` units of work.
    pub fn bar(label: impl Into<String>, total: usize) -> Self {
        let template = "{spinner} {msg} {bar:30} {percent}%";
        Self::start(ProgressBar::new(total as u64), template, label)
    }

    fn start(bar: ProgressBar, template: &str, label: impl Into<String>) -> Self {
        let bar = bar
            .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_message(label.into())
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        Self(bar)
    }

    /// Counts units as done.
    pub fn advance(&self, units: usize) {
        self.0.inc(units as u64);
    }
}
