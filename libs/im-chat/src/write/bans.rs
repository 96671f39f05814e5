//! Banned addresses.

use im_proto::{
    internal::{Ban, change::Control},
    v1::ErrorCode,
};

use super::draft::Draft;
use crate::{
    limits::BANS,
    outcome::{Outcome, ensure},
};

pub(crate) fn in_force(ban: &Ban, now: i64) -> bool {
    ban.expires_at == 0 || ban.expires_at > now
}

/// Sets a ban, or lifts it.
pub(super) fn decide(draft: &mut Draft, network: &str, ban: Option<&Ban>) -> Outcome<()> {
    let (live, expired): (Vec<_>, Vec<_>) = draft.facts.bans.get(())?.iter().partition(|ban| in_force(ban, draft.now));
    let exists = draft.bans.get(network).map_or_else(|| live.iter().any(|ban| ban.network == network), Option::is_some);
    match ban {
        Some(_) => {
            let count = live.len() + draft.bans.values().flatten().count();
            ensure(exists || count < BANS, ErrorCode::Full, "there are too many bans")?;
        }
        None => ensure(exists, ErrorCode::NotFound, "this network is not banned")?,
    }
    for ban in expired {
        draft.bans.entry(ban.network.clone()).or_insert(None);
    }
    draft.bans.insert(network.to_owned(), ban.cloned());
    draft.order_gateways(Control::BansChanged(true));
    Ok(())
}
