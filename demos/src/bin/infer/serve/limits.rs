//! What the service will take on, and the accounts that hold it to that.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::RangedU64ValueParser;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::refusal::Refusal;

/// As in OpenAI's API, so that clients written for it split their work to fit.
pub const MAX_INPUTS: usize = 2048;

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The largest request body
    #[arg(long, default_value = "4MiB", value_name = "SIZE", value_parser = size)]
    pub max_body: usize,
    /// The largest single text, all of which is tokenised before it is cut to the model's length
    #[arg(long, default_value = "128KiB", value_name = "SIZE", value_parser = size)]
    pub max_text: usize,
    /// Requests that may be waiting or running
    #[arg(long, default_value_t = 512, value_name = "N", value_parser = count())]
    pub max_requests: usize,
    /// Tokens that may be waiting or running; one request may have half
    #[arg(long, default_value_t = 600_000, value_name = "N", value_parser = count())]
    pub max_queued_tokens: usize,
    /// Memory for all bodies and answers together; one answer may take half
    #[arg(long, default_value = "256MiB", value_name = "SIZE", value_parser = size)]
    pub max_buffered: usize,
    /// Open connections
    #[arg(long, default_value_t = 1000, value_name = "N", value_parser = count())]
    pub max_connections: usize,
    /// The time to send a body, or to read an answer and begin the next request
    #[arg(long, default_value = "30", value_name = "SECONDS", value_parser = seconds)]
    pub client_timeout: Duration,
    /// The time to finish accepted requests after SIGTERM or SIGINT
    #[arg(long, default_value = "25", value_name = "SECONDS", value_parser = seconds)]
    pub drain_timeout: Duration,
}

impl Limits {
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.max_body <= self.max_buffered / 2,
            "--max-buffered must be at least twice --max-body"
        );
        Ok(())
    }
}

fn count() -> RangedU64ValueParser<usize> {
    (1..=u64::from(u32::MAX)).into()
}

fn size(text: &str) -> Result<usize, String> {
    match u32::try_from(text.parse::<ByteSize>()?.0) {
        Ok(bytes @ 1..) => Ok(bytes as usize),
        _ => Err("it must be over zero and under 4 GiB".into()),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|s| (0.001..=86_400.0).contains(s));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("it must be from 0.001 to 86400")
}

/// Part of a [`Budget`], which goes back when this is dropped.
pub type Share = OwnedSemaphorePermit;

/// A quantity that requests share. One that finds too little left is refused, never kept waiting.
pub struct Budget {
    left: Arc<Semaphore>,
    total: usize,
    unit: &'static str,
    flag: &'static str,
}

impl Budget {
    pub fn new(total: usize, unit: &'static str, flag: &'static str) -> Self {
        let left = Arc::new(Semaphore::new(total));
        Self {
            left,
            total,
            unit,
            flag,
        }
    }

    pub fn take(&self, amount: usize) -> Result<Share, Refusal> {
        let share = u32::try_from(amount).ok();
        let share = share.and_then(|amount| self.left.clone().try_acquire_many_owned(amount).ok());
        share.ok_or_else(|| {
            let (total, unit, flag) = (self.total, self.unit, self.flag);
            Refusal::overloaded(format!(
                "the service is at its limit of {total} {unit} ({flag}); try again shortly"
            ))
        })
    }

    /// The most that one request may take, so that it never shuts out the others.
    pub fn largest_share(&self) -> usize {
        self.total.div_ceil(2)
    }

    /// Refuses for good an amount that trying again would not get.
    pub fn check_share(&self, amount: usize) -> Result<(), Refusal> {
        let (most, unit, flag) = (self.largest_share(), self.unit, self.flag);
        if amount <= most {
            return Ok(());
        }
        Err(Refusal::too_large(format!(
            "one request may have {most} {unit} (half of {flag}); send fewer inputs at a time"
        )))
    }

    pub fn used(&self) -> usize {
        self.total - self.left.available_permits()
    }
}
