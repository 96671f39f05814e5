//! The fixed limits. `proto/` and `docs/chat.md` state them to users.

/// The largest `seq`: JavaScript numbers are exact up to here.
pub const MAX_SEQ: u64 = (1 << 53) - 1;

/// Up to this size a group's members are kept in its own row, and pushes are routed by user.
pub const SMALL_GROUP: usize = 32;
pub const USERS_PER_EVENT: usize = 1_000;
pub const JOIN_REQUESTS: u32 = 1_000;
/// How often one user can join one group. Each time adds a span to their row.
pub const SPANS: usize = 1_000;

pub const MENTIONS: usize = 50;
pub const REACTIONS_PER_USER: usize = 10;
pub const NOTE_BYTES: usize = 1_024;
pub const SIGNAL_BYTES: usize = 4_096;
pub const NAME_BYTES: usize = 256;
pub const AVATAR_BYTES: usize = 1_024;
pub const PROFILE_DATA_BYTES: usize = 2_048;
pub const PREVIEW_BYTES: usize = 256;

/// Below the mark at which a gateway takes a reader for slow.
pub const PAGE_BYTES: usize = 96 * 1024;
pub const PAGE_ITEMS: u32 = 500;
pub const CONVERSATIONS_PER_PAGE: u32 = 200;
pub const CONVERSATIONS_PER_GET: usize = 50;
pub const POSITIONS_PER_FETCH: usize = 16;
pub const PROFILES_PER_GET: usize = 100;
pub const WATCHED_USERS: usize = 200;

pub const REVOKED_DEVICES: usize = 1_000;
pub const BANS: usize = 10_000;

pub const ATTACHMENTS: usize = 10;
/// A user's uploads that are in no message yet.
pub const UNSENT_FILES: usize = 100;
pub const OPEN_COMMANDS: usize = 1_000;
/// How far a device's clock may be off.
pub const LOGIN_WINDOW_MS: i64 = 5 * 60 * 1000;
