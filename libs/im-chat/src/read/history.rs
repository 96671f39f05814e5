//! Pages of a conversation's log, confined to what the reader may see.

use im_proto::{
    ConversationId,
    v1::{self, ErrorCode, Page, SkipReason, Skipped},
};
use prost::Message as _;

use super::{page_limit, summary::View};
use crate::{
    Actor, Facts,
    facts::Run,
    limits::{MAX_SEQ, PAGE_BYTES, PAGE_ITEMS, POSITIONS_PER_FETCH},
    outcome::{Outcome, at_most, gather, invalid, not_a_member, parse, refuse},
    records::Logged,
};

/// A page ends after this many of a returning member's spans, or this many edited messages, since
/// each is loaded before its size is known.
const RUNS_PER_PAGE: usize = 8;
const EDITS_PER_PAGE: usize = 32;

pub(super) fn fetch(facts: &Facts, actor: &Actor, request: &v1::Fetch) -> Outcome<v1::Pages> {
    at_most("positions", request.positions.len(), POSITIONS_PER_FETCH)?;
    let mut room = PAGE_BYTES;
    let pages = gather(request.positions.iter().map(|position| {
        let id: ConversationId = parse("conversation", &position.conversation)?;
        let after = position.after.min(MAX_SEQ);
        let Some(view) = View::open(facts, actor, id)? else {
            return Ok(Page { conversation: id.to_string(), first_seq: after + 1, last_seq: after, ..Page::default() });
        };
        let walk = Walk::new(&view, Direction::After(after), PAGE_ITEMS, &mut room, false)?;
        Ok(page(&view, after + 1, walk.reached, walk.events))
    }))?;
    Ok(v1::Pages { pages })
}

pub(super) fn history(facts: &Facts, actor: &Actor, request: &v1::History) -> Outcome<Page> {
    let view = match View::open(facts, actor, parse("conversation", &request.conversation)?)? {
        Some(view) if !view.member.spans.is_empty() => view,
        None if *actor == Actor::Backend => return refuse(ErrorCode::NotFound, "no such conversation"),
        _ => return Err(not_a_member()),
    };
    let (limit, end) = (page_limit(request.limit, 100, PAGE_ITEMS), view.end());
    // The page grows both ways from the gap after `split`.
    let (split, older, newer) = match (request.after, request.before, request.around) {
        (None, None, None) => (end, limit, 0),
        (Some(after), None, None) => (after.min(MAX_SEQ), 0, limit),
        (None, Some(before), None) => (before.saturating_sub(1).min(end), limit, 0),
        (None, None, Some(around)) => (around.min(end), limit.div_ceil(2), limit / 2),
        _ => return Err(invalid("give at most one of `after`, `before` and `around`").into()),
    };
    let room = if older > 0 && newer > 0 { PAGE_BYTES / 2 } else { PAGE_BYTES };
    let older = Walk::new(&view, Direction::Before(split + 1), older, &mut { room }, true);
    let newer = Walk::new(&view, Direction::After(split), newer, &mut { room }, true);
    let (older, newer) = (older?, newer?);

    let events = older.events.into_iter().rev().chain(newer.events).collect();
    let mut page = page(&view, older.reached, newer.reached, events);
    let edits = older.edits.into_iter().chain(newer.edits).filter(|edit| edit.seq > page.last_seq);
    page.edits = edits.map(Logged::event).collect();
    if view.conversation.has_reactions && view.member.is_present() {
        // The backend has no reactions of its own, and no user is called what a conversation is.
        let user = view.user.cloned().map_or_else(|| parse("conversation", &page.conversation), Ok)?;
        // Run by run, since what the page steps over can be most of a long log.
        let runs = page.events.chunk_by(|event, next| event.seq + 1 == next.seq);
        let tallies = gather(runs.map(|run| facts.tallies.get(view.span(&user, run[0].seq, run[run.len() - 1].seq))))?;
        page.reactions = tallies.into_iter().flatten().cloned().collect();
    }
    Ok(page)
}

/// Accounts for every seq from `first_seq` to `last_seq`.
fn page(view: &View, first_seq: u64, last_seq: u64, events: Vec<&Logged>) -> Page {
    let mut skipped = Vec::new();
    let (mut next, expired) = (first_seq, view.conversation.expired);
    let cleared = view.member.cleared.max(expired);
    for seq in events.iter().map(|event| event.seq).chain([last_seq + 1]) {
        let holes = [
            (next, seq.min(expired + 1), SkipReason::Expired),
            (next.max(expired + 1), seq.min(cleared + 1), SkipReason::Cleared),
            (next.max(cleared + 1), seq, SkipReason::Withheld),
        ];
        for (first_seq, end, reason) in holes.into_iter().filter(|(first, end, _)| first < end) {
            skipped.push(Skipped { first_seq, last_seq: end - 1, reason: reason.into() });
        }
        next = seq + 1;
    }
    Page {
        conversation: view.id.to_string(),
        first_seq,
        last_seq,
        events: events.into_iter().map(Logged::event).collect(),
        skipped,
        more: last_seq < view.end(),
        more_before: view.member.visible(view.conversation).first().is_some_and(|span| *span.start() < first_seq),
        ..Page::default()
    }
}

#[derive(Clone, Copy)]
enum Direction {
    After(u64),
    Before(u64),
}

/// The events met on the way from a point in the log, in the order they were met.
struct Walk<'a> {
    events: Vec<&'a Logged>,
    edits: Vec<&'a Logged>,
    /// The furthest seq accounted for.
    reached: u64,
}

impl<'a> Walk<'a> {
    /// Takes up to `limit` events, for as long as there is `room` in bytes.
    fn new(view: &View<'a>, direction: Direction, limit: u32, room: &mut usize, with_edits: bool) -> Outcome<Self> {
        let (runs, mut to_the_end) = plan(view, direction, limit.into());
        let (lookup, start, end) = match direction {
            Direction::After(after) => (&view.facts.forward, after, view.end().max(after)),
            Direction::Before(before) => (&view.facts.backward, before, 1),
        };
        let mut events = Vec::new();
        for (run, loaded) in runs.iter().zip(gather(runs.iter().map(|run| lookup.get(run.clone())))?) {
            events.extend(loaded);
            if loaded.len() as u64 <= run.last - run.first {
                to_the_end = false;
                break;
            }
        }

        let edit_of = |event: &Logged| {
            let seq = event.body.replaced_by;
            (with_edits && event.body.message().is_some() && seq != 0 && view.sees(seq)).then_some((view.id, seq))
        };
        let edits = gather(
            events.iter().filter_map(|event| edit_of(event)).take(EDITS_PER_PAGE).map(|at| view.facts.events.get(at)),
        )?;
        let mut edits = edits.into_iter();
        let mut walk = Self { events: Vec::new(), edits: Vec::new(), reached: start };
        for event in events {
            let edit = if edit_of(event).is_some() { edits.next() } else { Some(&None) };
            let Some(edit) = edit.filter(|_| *room > 0) else { return Ok(walk) };
            // What an event gains on the wire: two ids in hex, its seq and their tags.
            let size = |event: &Logged| event.body.encoded_len() + 80;
            *room = room.saturating_sub(size(event) + edit.as_ref().map_or(0, size));
            walk.edits.extend(edit);
            walk.events.push(event);
            walk.reached = event.seq;
        }
        if to_the_end && limit > 0 {
            walk.reached = end;
        }
        Ok(walk)
    }
}

/// The runs that hold the next `limit` visible events, and whether no others lie that way. A log has
/// no gaps, so this needs no look-up.
fn plan(view: &View, direction: Direction, mut limit: u64) -> (Vec<Run>, bool) {
    let visible = view.member.visible(view.conversation).into_iter().map(|span| span.into_inner());
    let spans: Vec<_> = match direction {
        Direction::After(after) => visible.map(|(first, last)| (first.max(after + 1), last)).collect(),
        Direction::Before(before) => visible.rev().map(|(first, last)| (first, last.min(before - 1))).collect(),
    };
    let mut runs = Vec::new();
    for (first, last) in spans.into_iter().filter(|(first, last)| first <= last) {
        if limit == 0 || runs.len() == RUNS_PER_PAGE {
            return (runs, false);
        }
        let count = limit.min(last - first + 1);
        limit -= count;
        runs.push(match direction {
            Direction::After(_) => Run { conversation: view.id, first, last: first + count - 1 },
            Direction::Before(_) => Run { conversation: view.id, first: last + 1 - count, last },
        });
        if count <= last - first {
            return (runs, false);
        }
    }
    (runs, true)
}
