//! Signals: checked like a message, but only pushed.

use im_proto::{
    internal::{Change, Frame, FrameClass, change::Control},
    v1::{ServerFrame, Signal, server_frame::Body},
};

use crate::{
    Actor, Facts, Permission, Settings,
    outcome::Outcome,
    write::{
        draft::{Draft, to_members},
        room::{self, Room},
        validate,
    },
};

pub(super) fn route(
    facts: &Facts,
    settings: &Settings,
    actor: &Actor,
    signal: &Signal,
    origin: u64,
) -> Outcome<Change> {
    validate::signal(signal)?;
    actor.require(Permission::Signal, settings)?;
    let target = actor.target(&signal.conversation, &signal.to)?;
    room::want(facts, actor, target.id);
    let draft = Draft::new(facts, settings, 0);
    let room = Room::open(&draft, actor, &target)?;
    room.ensure_may_speak()?;

    let signal =
        Signal { conversation: room.id.to_string(), to: String::new(), sender: actor.name().into(), ..signal.clone() };
    let payload = ServerFrame::push(Body::Signal(signal));
    let frame = Frame { payload, origin, class: FrameClass::Signal.into(), ..Frame::default() };
    // To a gateway that tracks a topic, a signal stands where the next event would.
    Ok(Change { first_seq: room.seq(), last_seq: room.seq(), ..to_members(room.id, &room.conversation, frame) })
}

/// The backend's notice to every user who is online.
pub(super) fn broadcast(signal: &Signal) -> Outcome<Change> {
    validate::signal(signal)?;
    let frame = Frame {
        payload: ServerFrame::push(Body::Signal(signal.clone())),
        class: FrameClass::Signal.into(),
        ..Frame::default()
    };
    Ok(Change { control: Some(Control::Everyone(true)), frames: vec![frame], ..Change::default() })
}
