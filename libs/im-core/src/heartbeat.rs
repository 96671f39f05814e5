//! Telling a quiet connection from a dead one.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// How long a connection has to show life when another device is waiting for its place.
pub const PROBE_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The longest time between two looks at a connection, and the time between pings to a silent one.
    #[serde(with = "humantime_serde")]
    pub check_interval: Duration,
    #[serde(with = "humantime_serde")]
    pub ping_after: Duration,
    #[serde(with = "humantime_serde")]
    pub miss_after: Duration,
    pub max_misses: u32,
}

impl Default for Settings {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { check_interval: seconds(30), ping_after: seconds(30), miss_after: seconds(45), max_misses: 3 }
    }
}

impl Settings {
    /// `section` is the name of these settings in the configuration.
    pub fn check(&self, section: &str) -> Result<(), String> {
        let problem = if self.check_interval.is_zero() || self.ping_after.is_zero() || self.max_misses == 0 {
            "check_interval, ping_after and max_misses must be above 0"
        } else if self.ping_after >= self.miss_after {
            "ping_after must be shorter than miss_after, or a client would miss a ping that it was never sent"
        } else if self.check_interval > self.miss_after {
            "check_interval must not be longer than miss_after"
        } else {
            return Ok(());
        };
        Err(format!("{section}.{problem}"))
    }

    pub fn timeout(&self) -> Duration {
        self.miss_after.saturating_mul(self.max_misses)
    }
}

#[derive(Debug)]
pub struct Heartbeat {
    heard_at: Instant,
    pinged_at: Option<Instant>,
    probed_at: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pulse {
    /// Look again then.
    Wait(Instant),
    /// Send a ping, and look again.
    Ping,
    /// Close, unless something unread is waiting on the socket.
    Dead,
}

impl Heartbeat {
    pub fn new(now: Instant) -> Self {
        Self { heard_at: now, pinged_at: None, probed_at: None }
    }

    /// Any inbound traffic.
    pub fn heard(&mut self, now: Instant) {
        *self = Self::new(now);
    }

    /// Asks for a sign of life within [`PROBE_TIME`].
    pub fn probe(&mut self, now: Instant) {
        if self.probed_at.is_none() {
            (self.probed_at, self.pinged_at) = (Some(now), None);
        }
    }

    pub fn check(&mut self, now: Instant, settings: &Settings) -> Pulse {
        let mut dead_at = self.heard_at + settings.timeout();
        let mut ping_at = self.heard_at + settings.ping_after;
        if let Some(probed_at) = self.probed_at {
            (dead_at, ping_at) = (dead_at.min(probed_at + PROBE_TIME), probed_at);
        }
        ping_at = self.pinged_at.map_or(ping_at, |pinged_at| pinged_at + settings.check_interval);
        if now >= dead_at {
            Pulse::Dead
        } else if now >= ping_at {
            self.pinged_at = Some(now);
            Pulse::Ping
        } else {
            Pulse::Wait(dead_at.min(ping_at).min(now + settings.check_interval))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Follows a heartbeat from `now` until `end`. Returns the seconds at which it pinged, and died.
    fn follow(heartbeat: &mut Heartbeat, start: Instant, mut now: Instant, end: Instant) -> (Vec<u64>, Option<u64>) {
        let mut pings = Vec::new();
        while now < end {
            match heartbeat.check(now, &Settings::default()) {
                Pulse::Wait(until) => now = until,
                Pulse::Ping => pings.push((now - start).as_secs()),
                Pulse::Dead => return (pings, Some((now - start).as_secs())),
            }
        }
        (pings, None)
    }

    #[test]
    fn silence_gets_pings_and_then_a_close_at_135_seconds() {
        let start = Instant::now();
        let outcome = follow(&mut Heartbeat::new(start), start, start, start + Duration::from_secs(999));
        assert_eq!(outcome, (vec![30, 60, 90, 120], Some(135)));
    }

    #[test]
    fn a_probe_pings_at_once_and_is_ended_by_any_traffic() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut heartbeat = Heartbeat::new(start);
        heartbeat.probe(start + second);
        assert_eq!(follow(&mut heartbeat, start, start + second, start + 99 * second), (vec![1], Some(4)));
        heartbeat.heard(start + 4 * second);
        assert_eq!(follow(&mut heartbeat, start, start + 4 * second, start + 40 * second), (vec![34], None));
    }

    #[test]
    fn contradictory_settings_are_named() {
        let late_ping = Settings { ping_after: Duration::from_secs(50), ..Settings::default() };
        assert!(late_ping.check("heartbeat").unwrap_err().starts_with("heartbeat.ping_after"));
        assert!(Settings { max_misses: 0, ..Settings::default() }.check("heartbeat").is_err());
        assert_eq!(Settings::default().check("heartbeat"), Ok(()));
    }

    proptest! {
        #[test]
        fn a_connection_dies_exactly_when_a_silence_passes_the_timeout(silences in prop::collection::vec(1..200u64, 1..20)) {
            let mut now = Instant::now();
            let mut heartbeat = Heartbeat::new(now);
            for silence in silences {
                let end = now + Duration::from_secs(silence);
                let (pings, died) = follow(&mut heartbeat, now, now, end);
                prop_assert_eq!(died, (silence > 135).then_some(135));
                prop_assert_eq!(pings.is_empty(), silence <= 30);
                now = end;
                heartbeat.heard(now);
            }
        }
    }
}
