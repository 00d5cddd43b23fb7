//! Results, as JSON and as a table.

use serde::Serialize;

use crate::comparison::Target;

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub device: String,
    pub standin: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    Measured {
        /// Other programs were using the processors.
        busy: bool,
        ours: Timing,
        peers: Vec<PeerResult>,
    },
    Checked,
    Skipped {
        reason: String,
    },
    Failed {
        reason: String,
    },
}

#[derive(Serialize)]
pub struct Timing {
    median_ns: f64,
    quartiles_ns: [f64; 2],
}

#[derive(Serialize)]
pub struct PeerResult {
    name: &'static str,
    target: Option<Target>,
    #[serde(flatten)]
    standing: Standing,
}

/// The ratio and the difference are medians over rounds, each of which timed both sides.
#[derive(Serialize)]
#[serde(untagged)]
enum Standing {
    Measured {
        #[serde(flatten)]
        timing: Timing,
        speedup: f64,
        added_ns: f64,
        met: Option<bool>,
    },
    Skipped {
        skipped: String,
    },
}

fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut sorted: Vec<_> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let position = fraction * (sorted.len() - 1) as f64;
    sorted[position.floor() as usize].midpoint(sorted[position.ceil() as usize])
}

impl Row {
    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed { .. })
    }
}

impl Timing {
    pub fn of(samples: &[f64]) -> Self {
        let at = |fraction| quantile(samples.iter().copied(), fraction);
        Self {
            median_ns: at(0.5),
            quartiles_ns: [at(0.25), at(0.75)],
        }
    }
}

impl PeerResult {
    pub fn new(
        name: &'static str,
        target: Option<Target>,
        ours: &[f64],
        theirs: Result<Vec<f64>, &String>,
    ) -> Self {
        let standing = match theirs {
            Ok(theirs) => {
                let rounds = || ours.iter().zip(&theirs);
                let speedup = quantile(rounds().map(|(ours, theirs)| theirs / ours), 0.5);
                let added_ns = quantile(rounds().map(|(ours, theirs)| ours - theirs), 0.5);
                Standing::Measured {
                    timing: Timing::of(&theirs),
                    speedup,
                    added_ns,
                    met: target.map(|target| match target {
                        Target::Speedup(least) => speedup >= least,
                        Target::AddedNs(most) => added_ns <= most,
                    }),
                }
            }
            Err(reason) => Standing::Skipped {
                skipped: reason.clone(),
            },
        };
        Self {
            name,
            target,
            standing,
        }
    }

    fn cells(&self) -> String {
        let (timing, speedup, added_ns, met) = match &self.standing {
            Standing::Skipped { skipped } => return format!("{:<17}skipped: {skipped}", self.name),
            Standing::Measured {
                timing,
                speedup,
                added_ns,
                met,
            } => (timing, speedup, added_ns, met),
        };
        let verdict = if *met == Some(true) { "met" } else { "MISSED" };
        let target = match self.target {
            Some(Target::Speedup(least)) => format!("  {least:.2}x: {verdict}"),
            Some(Target::AddedNs(most)) => format!("  +{most} ns: {verdict} ({added_ns:+.0} ns)"),
            None => String::new(),
        };
        let median = duration(timing.median_ns);
        format!("{:<17}{median:>10}{speedup:>8.2}x{target}", self.name)
    }
}

fn duration(nanoseconds: f64) -> String {
    match nanoseconds {
        ..1e3 => format!("{nanoseconds:.1} ns"),
        ..1e6 => format!("{:.2} us", nanoseconds / 1e3),
        _ => format!("{:.2} ms", nanoseconds / 1e6),
    }
}

pub fn print(rows: &[Row]) {
    let width = rows.iter().map(|row| row.name.len()).max().unwrap_or(0);
    let line = |name: &str, ours: &str, rest: &str| {
        println!("{}", format!("{name:<width$}{ours:>11}  {rest}").trim_end());
    };
    for rows in rows.chunk_by(|a, b| a.device == b.device) {
        println!("\n{}", rows[0].device);
        if rows[0].standin {
            println!(
                "No GPU: this is the callers' own work, plus the stand-in's for any other call"
            );
            println!("than a launch or a product. cudarc makes many such calls.");
        }
        line("", "median", "peer                 median  speedup  target");
        for Row { name, outcome, .. } in rows {
            match outcome {
                Outcome::Checked => line(name, "checked", ""),
                Outcome::Skipped { reason } => line(name, "skipped", reason),
                Outcome::Failed { reason } => line(name, "FAILED", reason),
                Outcome::Measured { busy, ours, peers } => {
                    let mut cells = peers.iter().map(PeerResult::cells);
                    let first = cells.next().unwrap_or_default();
                    let mark = if *busy { "*" } else { "" };
                    line(name, &format!("{mark}{}", duration(ours.median_ns)), &first);
                    cells.for_each(|cells| line("", "", &cells));
                }
            }
        }
    }
    let was_busy = |row: &Row| matches!(row.outcome, Outcome::Measured { busy: true, .. });
    if rows.iter().any(was_busy) {
        println!(
            "\n* Other programs were running, which can slow a threaded peer many times over."
        );
    }
}
