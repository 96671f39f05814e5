//! What each user may send. A budget outlives its connections, so reconnecting does not refill it.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use im_proto::{UserId, internal::UserUsage};

use super::{
    Settings,
    meter::{Meter, Rate},
};
use crate::codec::device;

/// Staying within the rates for this long ends a spell of being slowed.
const CALM: Duration = Duration::from_secs(1);
const FIRST_THROTTLE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Budgets {
    users: HashMap<UserId, Budget>,
    unreported: Vec<UserId>,
}

struct Budget {
    is_device: bool,
    requests: Meter,
    bytes: Meter,
    /// The current spell of being slowed.
    slowed: Option<(Instant, Instant)>,
    /// The end and the length of the last throttle. Each one that soon follows another is twice as long.
    throttled: Option<(Instant, Duration)>,
    unreported: (u32, u64),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pace {
    /// Read nothing more for this long.
    pub pause: Duration,
    /// Refuse the request: the user is throttled for this long yet.
    pub refuse_for: Option<Duration>,
}

fn rates(settings: &Settings, is_device: bool) -> (Rate, Rate) {
    let bytes = settings.user_bytes_per_second;
    let largest_frame = if is_device { device::MAX_BODY_BYTES as u32 } else { settings.max_request_bytes };
    (
        Rate::per_second(settings.user_requests_per_second, settings.user_request_burst),
        Rate::per_second(bytes, bytes.saturating_add(largest_frame)),
    )
}

impl Budget {
    fn new(user: &UserId, now: Instant) -> Self {
        Self {
            is_device: user.as_device().is_some(),
            requests: Meter::full(now),
            bytes: Meter::full(now),
            slowed: None,
            throttled: None,
            unreported: (0, 0),
        }
    }

    fn spend(&mut self, requests: u32, bytes: u64, settings: &Settings, now: Instant) -> Duration {
        let (request_rate, byte_rate) = rates(settings, self.is_device);
        self.requests.spend(requests.into(), request_rate, now);
        self.bytes.spend(bytes, byte_rate, now);
        self.requests.wait(0, request_rate, now).max(self.bytes.wait(0, byte_rate, now))
    }
}

impl Budgets {
    pub fn spend(&mut self, user: &UserId, requests: u32, bytes: u64, settings: &Settings, now: Instant) -> Pace {
        let budget = self.users.entry(user.clone()).or_insert_with(|| Budget::new(user, now));
        if budget.unreported == (0, 0) {
            self.unreported.push(user.clone());
        }
        budget.unreported = (budget.unreported.0.saturating_add(requests), budget.unreported.1 + bytes);
        let pause = budget.spend(requests, bytes, settings, now);
        if let Some((until, _)) = budget.throttled.filter(|(until, _)| now < *until) {
            return Pace { pause, refuse_for: Some(until - now) };
        }
        if pause.is_zero() {
            return Pace::default();
        }
        let since = budget.slowed.filter(|(_, until)| now < *until + CALM).map_or(now, |(since, _)| since);
        budget.slowed = Some((since, now + pause));
        if now - since < settings.throttle_after {
            return Pace { pause, refuse_for: None };
        }
        let recent = budget.throttled.filter(|(until, _)| now < *until + settings.max_throttle);
        let length = recent.map_or(FIRST_THROTTLE, |(_, length)| length * 2).min(settings.max_throttle);
        (budget.slowed, budget.throttled) = (None, Some((now + length, length)));
        Pace { pause, refuse_for: Some(length) }
    }

    /// What the users who come anywhere near a limit have spent since the last report.
    pub fn report(&mut self, settings: &Settings) -> Vec<UserUsage> {
        let busy = std::mem::take(&mut self.unreported).into_iter().filter_map(|user| {
            let (requests, bytes) = std::mem::take(&mut self.users.get_mut(&user)?.unreported);
            let busy = requests >= settings.user_requests_per_second / 20
                || bytes >= u64::from(settings.user_bytes_per_second / 20);
            busy.then(|| UserUsage { user: (&user).into(), requests, bytes })
        });
        busy.collect()
    }

    /// Counts what a user spent on another gateway, if they are active here too.
    pub fn hear(&mut self, usage: &UserUsage, settings: &Settings, now: Instant) {
        if let Some(budget) = self.users.get_mut(usage.user.as_str()) {
            budget.spend(usage.requests, usage.bytes, settings, now);
        }
    }

    /// Forgets the budgets that are as good as new.
    pub fn sweep(&mut self, settings: &Settings, now: Instant) {
        self.users.retain(|_, budget| {
            let remembered = budget.throttled.is_some_and(|(until, _)| now < until + settings.max_throttle);
            remembered || !budget.requests.is_full(now) || !budget.bytes.is_full(now)
        });
        self.users.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn alice() -> UserId {
        "alice".parse().unwrap()
    }

    #[test]
    fn a_flood_gets_its_burst_is_slowed_and_then_throttled_for_up_to_a_minute() {
        let (settings, start, mut budgets) = (Settings::default(), Instant::now(), Budgets::default());
        let (mut now, mut unslowed, mut throttles) = (start, 0, Vec::new());
        while throttles.len() < 7 {
            let pace = budgets.spend(&alice(), 1, 10, &settings, now);
            unslowed += u32::from(now == start && pace.pause.is_zero());
            if let Some(length) = pace.refuse_for {
                assert!(now - start >= settings.throttle_after);
                throttles.push(length.as_secs());
            }
            now += pace.pause.max(pace.refuse_for.unwrap_or_default());
        }
        assert_eq!(unslowed, 2_000);
        assert_eq!(throttles, [2, 4, 8, 16, 32, 60, 60]);
        budgets.sweep(&settings, now + Duration::from_secs(61));
        assert!(budgets.users.is_empty());
    }

    #[test]
    fn what_a_user_spends_on_another_gateway_counts_here() {
        let (settings, now) = (Settings::default(), Instant::now());
        let (mut here, mut there) = (Budgets::default(), Budgets::default());
        assert_eq!(here.spend(&alice(), 1, 1, &settings, now), Pace::default());
        there.spend(&alice(), 2_000, 1, &settings, now);
        there.report(&settings).iter().for_each(|usage| here.hear(usage, &settings, now));
        assert!(!here.spend(&alice(), 1, 1, &settings, now).pause.is_zero());
        assert!(there.report(&settings).is_empty());
    }

    proptest! {
        #[test]
        fn a_client_that_is_paused_never_gets_past_burst_plus_rate(sizes in prop::collection::vec(1..40_000u64, 1..400)) {
            let (settings, start, mut budgets) = (Settings::default(), Instant::now(), Budgets::default());
            let (mut now, mut total) = (start, 0);
            for size in sizes {
                total += size;
                now += budgets.spend(&alice(), 1, size, &settings, now).pause;
                prop_assert!(total as f64 <= 143_361.0 + (now - start).as_secs_f64() * 102_400.0);
            }
        }
    }
}
