//! Events in words, for a terminal. Nothing in them can drive it.

use im_proto::v1::{Event, FriendAction, Message, content::Kind};

/// On one line.
pub(crate) fn describe(event: &Event) -> String {
    let sender = if event.sender.is_empty() { "(backend)" } else { &event.sender };
    let deed = match event.kind() {
        Some(Kind::Message(message)) => return printable(&format!("{sender}: {}", body(event, message))),
        Some(Kind::Edit(edit)) => format!("edited #{}: {}", edit.target, edit.text),
        Some(Kind::Recall(recall)) => format!("recalled #{}", recall.target),
        Some(Kind::Reaction(reaction)) if reaction.remove => format!("took back {}", reaction.emoji),
        Some(Kind::Reaction(reaction)) => format!("reacted with {}", reaction.emoji),
        Some(Kind::Friendship(change)) => match change.action() {
            FriendAction::Accept => "accepted the friend request",
            FriendAction::Decline => "declined the friend request",
            FriendAction::Remove => "ended the friendship",
            _ => "asked to be friends",
        }
        .into(),
        Some(Kind::GroupCreated(_)) => "created the group".into(),
        Some(Kind::GroupUpdated(_)) => "changed the group".into(),
        Some(Kind::GroupDissolved(_)) => "dissolved the group".into(),
        Some(Kind::MembersAdded(list)) => format!("added {}", list.users.join(", ")),
        Some(Kind::MembersRemoved(list)) if list.users == [sender] => "left".into(),
        Some(Kind::MembersRemoved(list)) => format!("removed {}", list.users.join(", ")),
        Some(Kind::RoleChanged(change)) => {
            format!("made {} {}", change.user, format!("{:?}", change.role()).to_lowercase())
        }
        Some(Kind::MemberSilenced(change)) => {
            format!("{} {}", if change.silenced { "muted" } else { "unmuted" }, change.user)
        }
        Some(Kind::JoinRequested(_)) => "asked to join".into(),
        Some(Kind::JoinDeclined(list)) => format!("declined {}", list.users.join(", ")),
        Some(Kind::UserErased(erased)) => format!("deleted {}", erased.user),
        other => format!("({})", other.map_or("unknown", Kind::name)),
    };
    printable(&format!("{sender} {deed}"))
}

fn body(event: &Event, message: &Message) -> String {
    if event.recalled {
        return "(recalled)".into();
    } else if message.text.is_empty() && event.replaced_by != 0 {
        return format!("(edited in #{})", event.replaced_by);
    }
    let extras =
        message.custom.iter().map(|custom| &custom.r#type).chain(message.attachments.iter().map(|file| &file.name));
    extras.fold(message.text.clone(), |text, name| format!("{text} [{name}]"))
}

pub(crate) fn printable(text: &str) -> String {
    let shown = |character: char| match character {
        '\n' => '↵',
        '\t' => ' ',
        _ if character.is_control() => '\u{fffd}',
        _ => character,
    };
    text.chars().map(shown).collect()
}
