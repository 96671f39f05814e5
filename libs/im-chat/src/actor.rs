//! Who asks.

use im_proto::{
    ConversationId, UserId,
    v1::{Error, ErrorCode},
};

use crate::{
    Permission, Settings,
    outcome::{invalid, parse},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Actor {
    /// A user on a socket.
    Client(UserId),
    /// The backend in a user's name: bound by that user's membership and role, not by what clients may do.
    Api(UserId),
    /// The backend in its own name. It is a member of nothing, and outranks every role.
    Backend,
}

impl Actor {
    pub fn user(&self) -> Option<&UserId> {
        match self {
            Self::Client(user) | Self::Api(user) => Some(user),
            Self::Backend => None,
        }
    }

    /// As in `Event.sender`.
    pub fn name(&self) -> &str {
        self.user().map_or("", |user| user)
    }

    pub(crate) fn is_client(&self) -> bool {
        matches!(self, Self::Client(_))
    }

    pub(crate) fn require_user(&self) -> Result<&UserId, Error> {
        self.user().ok_or_else(|| invalid("this needs a user to act for"))
    }

    pub(crate) fn require(&self, permission: Permission, settings: &Settings) -> Result<(), Error> {
        if self.is_client() && !settings.client_permissions.contains(&permission) {
            return Err(Error::new(ErrorCode::NotPermitted, format!("clients lack the permission {permission:?}")));
        }
        Ok(())
    }

    /// Resolves the pair of fields by which requests name a conversation.
    pub(crate) fn target(&self, conversation: &str, to: &str) -> Result<Target, Error> {
        match (conversation, to) {
            ("", "") => Err(invalid("one of `conversation` and `to` is needed")),
            (conversation, "") => Ok(Target { id: parse("conversation", conversation)?, peer: None }),
            ("", to) => {
                let peer: UserId = parse("to", to)?;
                Ok(Target { id: ConversationId::direct(self.require_user()?, &peer), peer: Some(peer) })
            }
            _ => Err(invalid("give one of `conversation` and `to`, not both")),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub id: ConversationId,
    /// Set when the request named a user, and so may start the conversation.
    pub peer: Option<UserId>,
}
