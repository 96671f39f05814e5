//! Who may have a file.

use im_proto::{
    ConversationId, FileId,
    v1::{ErrorCode, GetLink},
};

use super::summary::View;
use crate::{
    Actor, Facts,
    outcome::{Outcome, parse, refuse},
    records::File,
};

const NO_SUCH_FILE: &str = "no such file";

pub(super) fn live(facts: &Facts, id: FileId, now: i64) -> Outcome<&File> {
    facts
        .files
        .get(id)?
        .as_ref()
        .filter(|file| file.is_live(now))
        .map_or_else(|| refuse(ErrorCode::NotFound, NO_SUCH_FILE), Ok)
}

/// A file is shown to whoever is shown its event.
pub(super) fn link(facts: &Facts, actor: &Actor, request: &GetLink) -> Outcome<FileId> {
    let id = parse("file", &request.file)?;
    let file = live(facts, id, i64::MAX)?;
    let shown = match ConversationId::try_from(&file.conversation[..]) {
        Ok(conversation) => View::open(facts, actor, conversation)?.is_some_and(|view| view.sees(file.seq)),
        Err(_) => *actor == Actor::Backend,
    };
    if shown { Ok(id) } else { refuse(ErrorCode::NotFound, NO_SUCH_FILE) }
}
