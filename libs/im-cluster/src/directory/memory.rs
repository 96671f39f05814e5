//! The directory inside one process. It does what `exchange.lua` does.

use std::{collections::HashMap, time::Duration};

use async_trait::async_trait;
use im_proto::{UserId, internal::GatewayStatus, now_ms};
use parking_lot::Mutex;

use super::{Directory, Join, Lease, News, Route, Update, Verdict, Whereabouts};
use crate::GatewayId;

#[derive(Default)]
pub struct MemoryDirectory(Mutex<State>);

#[derive(Default)]
struct State {
    holders: HashMap<Lease, Holder>,
    routes: HashMap<UserId, Vec<Route>>,
    leaving: HashMap<UserId, i64>,
    claim: Option<(String, i64)>,
}

#[derive(Default)]
struct Holder {
    renewed_at: i64,
    ends_at: i64,
    status: Option<GatewayStatus>,
    unheard: News,
}

impl State {
    fn end_leases(&mut self, now: i64) {
        let ended: Vec<_> = self.holders.extract_if(|_, holder| holder.ends_at <= now).collect();
        for (lease, holder) in ended {
            let emptied = self.routes.extract_if(|_, routes| {
                routes.retain(|route| route.lease != lease);
                routes.is_empty()
            });
            self.leaving.extend(emptied.map(|(user, _)| (user, holder.renewed_at)));
        }
    }

    fn leave(&mut self, user: &UserId, connection: u64, now: i64) {
        let routes = self.routes.entry(user.clone()).or_default();
        routes.retain(|route| route.connection != connection);
        if routes.is_empty() {
            self.routes.remove(user);
            self.leaving.insert(user.clone(), now);
        }
    }

    fn join(&mut self, join: &Join, update: &Update) -> Verdict {
        if !self.routes.contains_key(&join.user) && self.leaving.remove(&join.user).is_none() {
            self.announce(&join.user, None);
        }
        let routes = self.routes.entry(join.user.clone()).or_default();
        let route =
            Route { lease: update.lease, connection: join.connection, since: join.since, device: join.device.clone() };
        let full = routes.len() >= update.max_devices as usize;
        match routes.iter_mut().find(|old| old.device == join.device) {
            Some(old) if old.connection != join.connection && join.again && old.since > join.since => {
                Verdict::Superseded
            }
            Some(old) => match std::mem::replace(old, route).connection {
                same if same == join.connection => Verdict::Joined,
                other => Verdict::Replaced(other),
            },
            None if full && !join.again => Verdict::TooManyDevices,
            None => {
                routes.reserve_exact(1);
                routes.push(route);
                Verdict::Joined
            }
        }
    }

    fn announce(&mut self, user: &UserId, left_at: Option<i64>) {
        self.holders.values_mut().for_each(|holder| holder.unheard.presence.push((user.into(), left_at)));
    }
}

#[async_trait]
impl Directory for MemoryDirectory {
    async fn exchange(&self, update: &Update) -> anyhow::Result<Option<News>> {
        let (mut state, now) = (self.0.lock(), now_ms());
        state.end_leases(now);
        if update.cursor.is_some() && !state.holders.contains_key(&update.lease) {
            return Ok(None);
        }
        let holder = state.holders.entry(update.lease).or_default();
        (holder.renewed_at, holder.ends_at) = (now, now + update.lease_time.as_millis() as i64);
        holder.status = update.status.clone().or(holder.status.take());

        update.leaves.iter().for_each(|(user, connection)| state.leave(user, *connection, now));
        let verdicts = update.joins.iter().map(|join| state.join(join, update)).collect();
        let due = now - update.grace.as_millis() as i64;
        let departed: Vec<_> = state.leaving.extract_if(|_, left_at| *left_at <= due).collect();
        departed.iter().for_each(|(user, left_at)| state.announce(user, Some(*left_at)));

        let mut news = News::default();
        for (lease, holder) in &mut state.holders {
            if *lease == update.lease {
                news = std::mem::take(&mut holder.unheard);
            } else if lease.gateway != update.lease.gateway {
                holder.unheard.reports.extend(update.report.clone().map(|report| (update.lease.gateway, report)));
            }
        }
        let departed = departed.iter().map(|(user, left_at)| (user.into(), *left_at)).collect();
        Ok(Some(News { verdicts, departed, ..news }))
    }

    async fn gateways_of(&self, users: &[&str]) -> anyhow::Result<Vec<Vec<GatewayId>>> {
        let state = self.0.lock();
        let of = |user: &&str| state.routes.get(*user).into_iter().flatten().map(|route| route.lease.gateway).collect();
        Ok(users.iter().map(of).collect())
    }

    async fn locate(&self, users: &[&str]) -> anyhow::Result<Vec<Whereabouts>> {
        let mut state = self.0.lock();
        state.end_leases(now_ms());
        let of = |user: &&str| Whereabouts {
            routes: state.routes.get(*user).cloned().unwrap_or_default(),
            left_at: state.leaving.get(*user).copied(),
        };
        Ok(users.iter().map(of).collect())
    }

    async fn gateways(&self) -> anyhow::Result<Vec<(GatewayId, GatewayStatus)>> {
        let mut state = self.0.lock();
        state.end_leases(now_ms());
        Ok(state.holders.iter().filter_map(|(lease, holder)| Some((lease.gateway, holder.status.clone()?))).collect())
    }

    async fn claim(&self, database: &str, period: Duration) -> anyhow::Result<bool> {
        let (mut state, now) = (self.0.lock(), now_ms());
        let ours = state.claim.as_ref().is_none_or(|(holder, until)| holder == database || *until <= now);
        if ours {
            state.claim = Some((database.to_owned(), now + period.as_millis() as i64));
        }
        Ok(ours)
    }
}
