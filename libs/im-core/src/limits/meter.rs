//! A token bucket that can go into debt, held as the one instant at which it will be full again.

use std::time::{Duration, Instant};

#[derive(Debug, Clone, Copy)]
pub struct Rate {
    pub amount: u32,
    pub per: Duration,
    pub burst: u32,
}

impl Rate {
    pub fn per_second(amount: u32, burst: u32) -> Self {
        Self { amount, per: Duration::from_secs(1), burst }
    }

    fn time_for(self, cost: u64) -> Duration {
        let nanos = self.per.as_nanos() * u128::from(cost) / u128::from(self.amount.max(1));
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Meter {
    full_at: Instant,
}

impl Meter {
    pub fn full(now: Instant) -> Self {
        Self { full_at: now }
    }

    pub fn spend(&mut self, cost: u64, rate: Rate, now: Instant) {
        self.full_at = self.full_at.max(now) + rate.time_for(cost);
    }

    pub fn refund(&mut self, cost: u64, rate: Rate) {
        self.full_at = self.full_at.checked_sub(rate.time_for(cost)).unwrap_or(self.full_at);
    }

    /// How long until `cost` more can be spent without debt.
    pub fn wait(&self, cost: u64, rate: Rate, now: Instant) -> Duration {
        (self.full_at.saturating_duration_since(now) + rate.time_for(cost))
            .saturating_sub(rate.time_for(rate.burst.into()))
    }

    pub fn is_full(&self, now: Instant) -> bool {
        self.full_at <= now
    }
}
