//! The `[chat]` section of the configuration.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Text and app-defined bytes together.
    pub max_body_bytes: usize,
    pub max_group_members: u32,
    /// How long a sender can recall a message.
    #[serde(with = "humantime_serde")]
    pub recall_window: Duration,
    /// Clients may send direct messages to their friends only.
    pub friends_only: bool,
    pub client_permissions: Vec<Permission>,
}

impl Default for Settings {
    fn default() -> Self {
        use Permission::*;
        Self {
            max_body_bytes: 32 * 1024,
            max_group_members: 100_000,
            recall_window: Duration::from_secs(15 * 60),
            friends_only: false,
            client_permissions: vec![
                SendMessage,
                StartDirect,
                Edit,
                Recall,
                React,
                CreateGroup,
                ManageGroup,
                LeaveGroup,
                RequestJoin,
                Befriend,
                Block,
                Signal,
                WatchPresence,
                SetProfile,
                Upload,
            ],
        }
    }
}

/// Something that clients can be kept from doing. The HTTP API needs none of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    SendMessage,
    /// Send the first message of a direct conversation.
    StartDirect,
    Edit,
    Recall,
    React,
    CreateGroup,
    /// Whatever a group's admins and owner can do to it.
    ManageGroup,
    LeaveGroup,
    RequestJoin,
    Befriend,
    Block,
    Signal,
    WatchPresence,
    SetProfile,
    Upload,
}
