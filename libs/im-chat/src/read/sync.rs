//! What changed for a user since a token.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use im_proto::{ConversationId, UserId, internal::Positions, v1};
use prost::Message as _;

use super::summary;
use crate::{
    Facts,
    facts::Changed,
    limits::CONVERSATIONS_PER_PAGE,
    outcome::{Outcome, gather},
    partition,
};

/// Clients store this, so its tags are a stored format.
#[derive(Clone, PartialEq, prost::Message)]
struct Token {
    #[prost(string, tag = "1")]
    user: String,
    /// The client has everything up to here.
    #[prost(message, optional, tag = "2")]
    since: Option<Positions>,
    #[prost(uint64, tag = "3")]
    profile_revision: u64,
    /// Between pages: the heads as they were before the first page, and the last id given out.
    #[prost(uint64, repeated, tag = "4")]
    until: Vec<u64>,
    #[prost(bytes = "vec", tag = "5")]
    after: Vec<u8>,
}

pub(super) fn changes(facts: &Facts, user: &UserId, request: &v1::Sync) -> Outcome<v1::Changes> {
    facts.users.want(user.clone());
    let heads = facts.heads.get(())?;
    let (mut token, reset) = usable_token(&request.token, user, heads);
    let since =
        token.since.get_or_insert_with(|| Positions { positions: vec![0; heads.positions.len()], ..heads.clone() });
    if token.until.is_empty() {
        token.until.clone_from(&heads.positions);
    }

    let resume = ConversationId::try_from(&token.after[..]).map_or(0, |id| u128::from_be_bytes(id.0).saturating_add(1));
    let moved = since.positions.iter().zip(&heads.positions).enumerate().filter(|(_, (since, head))| since < head);
    let found = gather(moved.filter_map(|(partition, (&position, _))| {
        let (first, last) = partition::range(partition, heads.positions.len()).into_inner();
        let id = |number: u128| ConversationId(number.to_be_bytes());
        let limit = CONVERSATIONS_PER_PAGE + 1;
        let key = Changed { user: user.clone(), first: id(first.max(resume)), last: id(last), position, limit };
        (resume <= last).then(|| facts.changed.get(key))
    }))?;
    let ids: Vec<_> = found.into_iter().flatten().copied().collect();
    let (conversations, count) = summary::page(facts, user, &ids[..ids.len().min(CONVERSATIONS_PER_PAGE as usize)])?;

    let more = count < ids.len();
    token.after = ids[..count].last().filter(|_| more).map_or(Vec::new(), |id| id.0.to_vec());
    if !more {
        since.positions = std::mem::take(&mut token.until);
    }
    let record =
        facts.users.get(user.clone())?.as_ref().filter(|record| record.profile_revision != token.profile_revision);
    token.profile_revision = record.map_or(token.profile_revision, |record| record.profile_revision);
    let profile = record.and_then(|record| record.profile.clone());
    Ok(v1::Changes { conversations, profile, token: URL_SAFE_NO_PAD.encode(token.encode_to_vec()), more, reset })
}

/// The client's token if it can be trusted to skip nothing, or else a blank one. Also says whether
/// the client's positions are from a history other than this database's.
fn usable_token(text: &str, user: &UserId, heads: &Positions) -> (Token, bool) {
    let blank = Token { user: user.into(), ..Token::default() };
    let token = URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| Token::decode(&bytes[..]).ok());
    let Some(token @ Token { since: Some(since), .. }) = &token else { return (blank, false) };
    let reached = |positions: &[u64]| {
        positions.len() == heads.positions.len() && positions.iter().zip(&heads.positions).all(|(at, head)| at <= head)
    };
    // A dump that was loaded lacks what came after it, which the client may have had by push.
    let copy = |point: &Positions| point.timeline.split_once('/').map(|(_, copy)| copy.to_owned());
    let restored = copy(since).is_some() && copy(since) != copy(heads);
    let ours = token.user == **user && since.database == heads.database && !restored;
    // A database that was moved from SQLite has the same events in more partitions.
    let moved = since.timeline != heads.timeline && since.positions.len() != heads.positions.len();
    if ours && moved {
        (blank, false)
    } else if !ours || !reached(&since.positions) || !(token.until.is_empty() || reached(&token.until)) {
        (blank, true)
    } else if since.timeline != heads.timeline {
        (blank, false)
    } else {
        (token.clone(), false)
    }
}
