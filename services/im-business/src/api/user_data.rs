//! Exporting a user's data, and deleting it.

use std::sync::Arc;

use axum::{body::Body, extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use bytes::Bytes;
use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use im_chat::{Actor, Extra, Read, Write};
use im_proto::{
    ConversationId, UserId,
    v1::{self, Changes, Empty, Error, ErrorCode, History, Page, query::Kind},
};
use serde::Serialize;
use tokio::sync::mpsc;
use utoipa_axum::routes;

use super::{
    ApiError, App, Result, Routes,
    extract::{Json, Path, parse},
    operator::revoke_tokens,
    random_id,
};
use crate::Service;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(export_user)).routes(routes!(delete_user))
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Line<'a> {
    User { id: &'a str, profile: v1::Profile, last_seen: i64 },
    Conversation(&'a v1::Conversation),
    Event(&'a v1::Event),
    Complete(bool),
}

/// Export a user's data
///
/// JSON lines, each with one key: `user`, then each `conversation` followed by each `event` that the user wrote or may see in it,
/// and last `complete`. An export without that line broke off. Fetch attachments by their links.
#[utoipa::path(get, path = "/v1/users/{id}/export", tag = "users", params(("id" = String, Path)),
    responses((status = 200, description = "A stream of lines", body = String, content_type = "application/x-ndjson")))]
async fn export_user(State(service): App, Path(id): Path<String>) -> Result<impl IntoResponse> {
    let user: UserId = parse("id", &id)?;
    let last_seen = service.read(Read::LastSeen(user.clone())).await?;
    let (sender, mut pieces) = mpsc::channel(1);
    tokio::spawn(async move {
        if let Err(ApiError(error)) = export(&service, &user, last_seen, &sender).await {
            let _ = sender.send(Err(error)).await;
        }
    });
    Ok((
        [(CONTENT_TYPE, "application/x-ndjson")],
        Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context))),
    ))
}

async fn export(
    service: &Service,
    user: &UserId,
    last_seen: i64,
    out: &mpsc::Sender<std::result::Result<Bytes, Error>>,
) -> Result<()> {
    let write = |lines: Vec<Line>| {
        let text: String = lines.iter().filter_map(|line| Some(serde_json::to_string(line).ok()? + "\n")).collect();
        async { out.send(Ok(text.into())).await.map_err(|_| ApiError::invalid("the reader has gone")) }
    };
    let actor = || Actor::Api(user.clone());
    let mut changes: Changes = service.query(actor(), Kind::Sync(v1::Sync::default())).await?;
    write(vec![Line::User { id: user, profile: changes.profile.take().unwrap_or_default(), last_seen }]).await?;
    loop {
        for conversation in &changes.conversations {
            write(vec![Line::Conversation(conversation)]).await?;
            let (mut after, cleared) = (0, conversation.marks.as_ref().map_or(0, |marks| marks.cleared));
            while after < conversation.last_seq {
                // What a user has cleared from view is still stored, so their own part of it is still theirs.
                let reader = if after < cleared { Actor::Backend } else { actor() };
                let history = History {
                    conversation: conversation.conversation.clone(),
                    after: Some(after),
                    limit: u32::MAX,
                    ..History::default()
                };
                let is_cleared = reader == Actor::Backend;
                let page: Page = service.query(reader, Kind::History(history)).await?;
                let theirs = |event: &&v1::Event| !is_cleared || (event.seq <= cleared && event.sender == **user);
                write(page.events.iter().filter(theirs).map(Line::Event).collect()).await?;
                after = match page.more {
                    _ if is_cleared => page.last_seq.clamp(after + 1, cleared),
                    true => page.last_seq,
                    false => u64::MAX,
                };
            }
        }
        if !changes.more {
            return write(vec![Line::Complete(true)]).await;
        }
        changes = service.query(actor(), Kind::Sync(v1::Sync { token: changes.token })).await?;
    }
}

/// Delete a user
///
/// Revokes their tokens, takes them out of every conversation, and removes their bodies, files, reactions and profile.
/// Their events keep their numbers, and their id. If it fails part-way, call it again.
#[utoipa::path(delete, path = "/v1/users/{id}", tag = "users", params(("id" = String, Path)),
    responses((status = 200, description = "Done", body = Empty)))]
async fn delete_user(State(service): App, Path(id): Path<String>) -> Result<Json<Empty>> {
    // It goes on if the caller stops waiting.
    let deletion = tokio::spawn(delete(service, parse("id", &id)?));
    deletion.await.map_err(|_| Error::unavailable("the server is stopping"))?.map(|()| Json(Empty {}))
}

async fn delete(service: Arc<Service>, user: UserId) -> Result<()> {
    revoke_tokens(&service, user.clone(), String::new()).await?;
    let (service, user, mut after) = (&service, &user, ConversationId([0; 16]));
    let erase = |conversation| async move {
        match service.write(Write::withdraw(user, conversation, random_id())?).await {
            Err(error) if error.code() != ErrorCode::Conflict => return Err(error),
            _ => {}
        }
        let mut seq = 0;
        while let Extra::GoOnAfter(Some(next)) =
            service.write(Write::erase(user.clone(), conversation, seq)).await?.extra
        {
            seq = next;
        }
        Ok(())
    };
    loop {
        let conversations: Vec<ConversationId> = service.read(Read::Memberships(user.clone(), after)).await?;
        let Some(&last) = conversations.last() else { break };
        stream::iter(conversations).map(Ok).try_for_each_concurrent(8, erase).await?;
        after = last;
    }
    loop {
        let unsent = service
            .database
            .unsent_files(user, im_proto::now_ms())
            .await
            .map_err(|error| service.store_failed(error))?;
        if unsent.is_empty() {
            break;
        }
        for file in unsent {
            match service.write(Write::discard_file(file, user.into())).await {
                Err(error) if error.retry_after_ms > 0 => return Err(error.into()),
                _ => {}
            }
        }
    }
    service.write(Write::forget_profile(user.clone())).await?;
    Ok(())
}
