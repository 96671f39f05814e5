//! The checks on what a client sends that need no database.

use im_proto::v1::{Custom, Error, FriendAction, Profile, Role, Signal, content::Kind};

use crate::{
    Settings,
    limits::*,
    outcome::{at_most, check_id, check_optional_id, invalid},
};

pub fn content(kind: &Kind, settings: &Settings) -> Result<(), Error> {
    match kind {
        Kind::Message(message) => {
            at_most("attachments", message.attachments.len(), ATTACHMENTS)?;
            if !message.text.is_empty() || message.custom.is_some() || message.attachments.is_empty() {
                body(&message.text, message.custom.as_ref(), settings)?;
            }
            check_optional_id("stream", &message.stream)?;
            users("mentions", &message.mentions, MENTIONS)
        }
        Kind::Edit(edit) => body(&edit.text, edit.custom.as_ref(), settings),
        Kind::Recall(_) | Kind::GroupDissolved(_) => Ok(()),
        Kind::Reaction(reaction) => check_id("emoji", &reaction.emoji),
        Kind::Friendship(friendship) if friendship.action() == FriendAction::Unspecified => {
            Err(invalid("`action` is needed"))
        }
        Kind::Friendship(friendship) => at_most("bytes of `note`", friendship.note.len(), NOTE_BYTES),
        Kind::JoinRequested(request) => at_most("bytes of `note`", request.note.len(), NOTE_BYTES),
        Kind::GroupCreated(group) => {
            group.profile.iter().try_for_each(profile)?;
            check_optional_id("kind", &group.kind)?;
            check_optional_id("owner", &group.owner)?;
            history(group.history)?;
            users("members", &group.members, USERS_PER_EVENT)
        }
        Kind::GroupUpdated(update) if *update == Default::default() => Err(invalid("the update changes nothing")),
        Kind::GroupUpdated(update) => {
            update.history.into_iter().try_for_each(history)?;
            update.profile.iter().try_for_each(profile)
        }
        Kind::MembersAdded(list) | Kind::MembersRemoved(list) | Kind::JoinDeclined(list) => {
            if list.users.is_empty() {
                return Err(invalid("`users` is empty"));
            }
            users("users", &list.users, USERS_PER_EVENT)
        }
        Kind::RoleChanged(change) if change.role() == Role::Unspecified => Err(invalid("`role` is needed")),
        Kind::RoleChanged(change) => check_id("user", &change.user),
        Kind::MemberSilenced(change) => check_id("user", &change.user),
        _ => Err(invalid("only the server writes events of this type")),
    }
}

fn body(text: &str, custom: Option<&Custom>, settings: &Settings) -> Result<(), Error> {
    match custom {
        Some(custom) => check_id("custom.type", &custom.r#type)?,
        None if text.is_empty() => return Err(invalid("one of `text` and `custom` is needed")),
        None => {}
    }
    at_most("bytes of the body", text.len() + custom.map_or(0, |custom| custom.data.len()), settings.max_body_bytes)
}

fn history(events: u64) -> Result<(), Error> {
    at_most("`history`", events as usize, MAX_SEQ as usize)
}

pub(crate) fn users(field: &str, users: &[String], limit: usize) -> Result<(), Error> {
    if users.len() > limit {
        return at_most(&format!("users in `{field}`"), users.len(), limit);
    }
    users.iter().try_for_each(|user| check_id(field, user))
}

pub(crate) fn profile(profile: &Profile) -> Result<(), Error> {
    at_most("bytes of `name`", profile.name.len(), NAME_BYTES)?;
    at_most("bytes of `avatar`", profile.avatar.len(), AVATAR_BYTES)?;
    at_most("bytes of `data`", profile.data.len(), PROFILE_DATA_BYTES)
}

pub(crate) fn signal(signal: &Signal) -> Result<(), Error> {
    check_id("type", &signal.r#type)?;
    check_optional_id("stream", &signal.stream)?;
    at_most("bytes of the signal", signal.text.len() + signal.data.len(), SIGNAL_BYTES)
}
