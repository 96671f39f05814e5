//! Friend requests and their answers: events in the pair's direct conversation.

use im_proto::v1::{ErrorCode, FriendAction, Friendship, Relation};

use super::room::Room;
use crate::{
    Permission,
    outcome::{Outcome, ensure, refuse},
    records::BOTH,
};

pub(super) fn change(room: &mut Room, change: &mut Friendship) -> Outcome<()> {
    room.me()?;
    room.require(Permission::Befriend)?;
    let user = room.actor.require_user()?;
    let pair = room.conversation.group.is_none() && room.conversation.roster.len() == 2;
    ensure(pair, ErrorCode::Invalid, "friendship is between two users")?;
    room.ensure_not_blocked()?;
    room.conversation.befriending = match (change.action(), room.conversation.relation(user)) {
        (FriendAction::Request, Relation::None) => room.conversation.side(user),
        (FriendAction::Request | FriendAction::Accept, Relation::RequestReceived) => {
            change.set_action(FriendAction::Accept);
            BOTH
        }
        (FriendAction::Decline, Relation::RequestReceived) => 0,
        (FriendAction::Remove, Relation::Friend | Relation::RequestSent) => 0,
        (FriendAction::Request, Relation::RequestSent) => return refuse(ErrorCode::Conflict, "you have asked already"),
        (FriendAction::Request | FriendAction::Accept, Relation::Friend) => {
            return refuse(ErrorCode::Conflict, "you are friends already");
        }
        (FriendAction::Remove, _) => return refuse(ErrorCode::NotFound, "you are not friends"),
        _ => return refuse(ErrorCode::NotFound, "there is no friend request to answer"),
    };
    Ok(())
}
