//! Uploads. A file is for one conversation and goes into one event, so all that happens to it
//! happens in that conversation's partition.

use im_proto::{
    ConversationId, FileId,
    v1::{Attachment, Error, ErrorCode},
};

use super::{Operation, Write, draft::Draft, room::Room};
use crate::{
    Actor, Permission,
    actor::Target,
    limits::NAME_BYTES,
    outcome::{Outcome, at_most, ensure, gather, parse, refuse},
    records::{File, Logged, Part},
};

/// Whom a new file is for.
#[derive(Debug, Clone)]
pub enum Purpose {
    /// A message by this actor to `conversation` or `to`.
    Message {
        actor: Actor,
        conversation: String,
        to: String,
    },
    /// This device's log. The same name, size and checksum again resume the upload.
    FromDevice(String),
    ForDevices,
}

#[derive(Debug, Clone)]
pub(super) enum Change {
    Create(File, Option<(Actor, Target)>),
    /// These name the owner.
    Append(String, Part),
    Discard(String),
    /// Keeps a complete file for devices, with its SHA-256.
    Publish(String),
}

impl Write {
    /// Of `file`, takes the name, type, size, checksum, metadata, expiry and folder.
    pub fn create_file(purpose: Purpose, mut file: File) -> Result<(FileId, Self), Error> {
        at_most("bytes of the file's name", file.name.len(), 4 * NAME_BYTES)?;
        at_most("bytes of the file's type", file.content_type.len(), NAME_BYTES)?;
        at_most("bytes of the upload's metadata", file.metadata.len(), 4_096)?;
        let (conversation, seed, sender) = match purpose {
            Purpose::Message { actor, conversation, to } => {
                let target = actor.target(&conversation, &to)?;
                file.owner = actor.name().to_owned();
                (Some(target.id), file.folder.to_string(), Some((actor, target)))
            }
            Purpose::FromDevice(device) => {
                file.owner = super::devices::principal(&device)?.to_string();
                (Some(ConversationId::device(&device)), format!("{} {} {}", file.size, file.sha256, file.name), None)
            }
            Purpose::ForDevices => (None, file.folder.to_string(), None),
        };
        file.conversation = conversation.map_or(Vec::new(), |id| id.0.to_vec());
        let id = FileId::new(conversation.unwrap_or(ConversationId([0; 16])), seed.as_bytes());
        Ok((id, Self::new(Operation::File(id, Change::Create(file, sender)))))
    }

    pub fn append_to_file(id: FileId, owner: String, part: Part) -> Self {
        Self::new(Operation::File(id, Change::Append(owner, part)))
    }

    /// Fails for a file that is in an event.
    pub fn discard_file(id: FileId, owner: String) -> Self {
        Self::new(Operation::File(id, Change::Discard(owner)))
    }

    pub fn publish_file(id: FileId, sha256: String) -> Self {
        Self::new(Operation::File(id, Change::Publish(sha256)))
    }
}

impl Change {
    pub fn decide(&self, draft: &mut Draft, id: FileId) -> Outcome<File> {
        let file = match self {
            Self::Create(file, sender) => {
                if let Some((actor, target)) = sender {
                    let room = Room::open(draft, actor, target)?;
                    room.ensure_may_speak()?;
                    room.require(Permission::Upload)?;
                }
                return match draft.file(id)? {
                    Some(old) if old.is_live(draft.now) => Ok(old.clone()),
                    Some(_) => Err(Error::unavailable("an earlier upload of this file is being removed").into()),
                    None => Ok(draft.files.entry(id).or_insert(file.clone()).clone()),
                };
            }
            Self::Append(owner, part) => {
                let file = owned(draft, id, owner)?;
                ensure(part.start == file.offset, ErrorCode::Conflict, "the upload is at another offset")?;
                ensure(part.stop <= file.size, ErrorCode::TooLarge, "there are more bytes than the upload's length")?;
                draft.writes.parts.push((id, *part));
                File { offset: part.stop, ..file }
            }
            Self::Discard(owner) => {
                let file = owned(draft, id, owner)?;
                ensure(file.seq == 0, ErrorCode::Conflict, "the file is in a message: recall that")?;
                File { expires_at: File::DISCARDED, ..file }
            }
            Self::Publish(sha256) => {
                File { sha256: sha256.clone(), expires_at: File::KEPT, ..complete(draft, id, "")? }
            }
        };
        draft.files.insert(id, file.clone());
        Ok(file)
    }
}

fn owned(draft: &Draft, id: FileId, owner: &str) -> Outcome<File> {
    match draft.file(id)? {
        Some(file) if file.owner == owner && file.is_live(draft.now) => Ok(file.clone()),
        _ => refuse(ErrorCode::NotFound, "no such upload"),
    }
}

pub(super) fn complete(draft: &Draft, id: FileId, owner: &str) -> Outcome<File> {
    let file = owned(draft, id, owner)?;
    ensure(file.offset == file.size, ErrorCode::Conflict, "the upload is not complete")?;
    Ok(file)
}

/// Puts the sender's uploads into the message that is being appended, and describes them.
pub(super) fn attach(room: &mut Room, attachments: &mut [Attachment]) -> Outcome<()> {
    let steps = attachments.iter_mut().map(|attachment| {
        let id = parse("attachments", &attachment.id)?;
        let file = complete(room.draft, id, room.actor.name())?;
        ensure(file.conversation == room.id.0, ErrorCode::Invalid, "the file was uploaded for another conversation")?;
        let unused = file.seq == 0 && room.effects.files.iter().all(|(other, _)| *other != id);
        ensure(unused, ErrorCode::Conflict, "the file is in a message already")?;
        *attachment = file.attachment(id);
        room.effects.files.push((id, File { seq: room.seq(), expires_at: File::KEPT, ..file }));
        Ok(())
    });
    gather(steps).map(drop)
}

/// An event's files go when its content does.
pub(super) fn discard_with(room: &mut Room, event: &Logged) -> Outcome<()> {
    let steps = event.files().into_iter().map(|id| {
        let discarded = room.draft.file(id)?.map(|file| (id, File { expires_at: File::DISCARDED, ..file.clone() }));
        room.effects.files.extend(discarded);
        Ok(())
    });
    gather(steps).map(drop)
}
