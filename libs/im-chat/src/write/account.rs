//! What is kept about a user apart from any conversation.

use im_proto::{
    UserId,
    internal::{Disconnect, change::Control},
    v1::{CloseReason, ErrorCode, Profile},
};

use super::draft::Draft;
use crate::{
    limits::REVOKED_DEVICES,
    outcome::{Outcome, ensure},
};

/// How long a revocation can take to close a connection.
const REVOCATION_MS: i64 = 2_000;

#[derive(Debug, Clone)]
pub(super) enum Update {
    Profile(Profile),
    LastSeen(i64),
    /// Keeps only the revocations.
    Forget,
    /// These two name a device, or all of them if empty.
    Revoke(String),
    Kick(String),
}

impl Update {
    pub fn decide(&self, draft: &mut Draft, user: &UserId) -> Outcome<()> {
        let (mut record, now) = (draft.user(user)?, draft.now);
        let disconnect = |device: &str, reason: CloseReason| {
            Control::Disconnect(Disconnect {
                user: user.into(),
                device: device.to_owned(),
                reason: reason.into(),
                at: now,
            })
        };
        match self {
            Self::Profile(profile) => {
                record.profile = Some(profile.clone());
                record.profile_revision += 1;
                draft.nudge(vec![user.into()]);
            }
            Self::Forget => {
                (record.profile, record.profile_revision, record.last_seen) = (None, record.profile_revision + 1, 0)
            }
            // The end of the connections that a revocation has closed is not the user's doing.
            Self::LastSeen(at) if *at < record.revoked_at + REVOCATION_MS => return Ok(()),
            Self::LastSeen(at) => record.last_seen = record.last_seen.max(*at),
            Self::Revoke(device) => {
                let revoked_at = match device.as_str() {
                    "" => &mut record.revoked_at,
                    device => record.revoked_devices.entry(device.to_owned()).or_default(),
                };
                *revoked_at = now.max(*revoked_at);
                record.revoked_devices.retain(|_, at| *at > record.revoked_at);
                let fits = record.revoked_devices.len() <= REVOKED_DEVICES;
                ensure(fits, ErrorCode::Full, "too many of this user's devices are revoked: revoke the user")?;
                draft.order_gateways(disconnect(device, CloseReason::TokenRevoked));
            }
            Self::Kick(device) => {
                draft.order_gateways(disconnect(device, CloseReason::Kicked));
                return Ok(());
            }
        }
        draft.users.insert(user.clone(), record);
        Ok(())
    }
}
