//! Devices' calls.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt as _;
use im_chat::{
    Extra, Read, Write,
    records::File,
    write::{devices::Request, files::Purpose},
};
use im_proto::{
    ConversationId,
    device::{Ack, Chunk},
    internal::{Admission, DeviceFrame, answer::Outcome, device_call::Kind, device_frame::Body},
    v1::{Error, ErrorCode},
};
use prost::Message as _;

use super::calls::Caller;
use crate::Service;

const DOWNLOAD_BYTES: u32 = 64 * 1024;

pub(super) fn dispatch(service: &Arc<Service>, device: &str, call: Kind, caller: Caller) {
    let is_login = matches!(call, Kind::Login(_));
    let request = match call {
        Kind::Login(login) => Request::LogIn(login.timestamp, login.signature.into()),
        Kind::Report(report) => Request::Report(report),
        Kind::CommandsAfter(seq) => Request::CommandsAfter(seq),
        Kind::Result(result) => Request::Finish(result),
        Kind::Chunk(chunk) => {
            let (service, device) = (service.clone(), device.to_owned());
            return drop(tokio::spawn(async move {
                // A task of its own, which goes on after the answer: a gateway gives up a stream on which one call is late.
                let patience = service.runtime.config().connect.request_timeout / 2;
                let work = tokio::spawn(async move {
                    if chunk.file.is_empty() {
                        upload(&service, &device, chunk).await
                    } else {
                        download(&service, &device, chunk).await
                    }
                });
                let outcome = tokio::time::timeout(patience, work)
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .unwrap_or_else(|| Err(still_working()));
                match outcome {
                    Ok(body) => caller.frame(|id| DeviceFrame { id, body: Some(body) }.encode_to_vec().into()),
                    Err(error) => caller.refuse(error),
                }
            }));
        }
    };
    let mut write = match Write::device(device, request) {
        Ok(write) => write,
        Err(error) => return caller.refuse(error),
    };
    write.traceparent = caller.traceparent();
    let admission = is_login
        .then(|| Admission { wants_notices: service.exports.wants_connection_notices(), ..Admission::default() });
    let respond = move |outcome| match (outcome, admission) {
        (Ok(_), Some(admission)) => caller.conclude(Outcome::Admission(admission)),
        (Ok(im_chat::Done { extra: Extra::Commands(commands), .. }), _) => caller.conclude(Outcome::Commands(commands)),
        (outcome, _) => caller.written(outcome),
    };
    service.submit_write(write, Box::new(respond));
}

/// A chunk at any offset but the next changes nothing, and its ack says where to go on.
async fn upload(service: &Arc<Service>, device: &str, chunk: Chunk) -> Result<Body, Error> {
    let Chunk { name, size, sha256, offset, data, crc32, .. } = chunk;
    if name.is_empty() || hex::decode(&sha256).map(|digest| digest.len()) != Ok(32) {
        return Err(Error::new(
            ErrorCode::Invalid,
            "an upload needs `name`, `size` and `sha256`; a download needs `file`",
        ));
    }
    if crc32fast::hash(&data) != crc32 {
        return Err(Error::new(ErrorCode::Invalid, "`crc32` is not that of `data`"));
    }
    let described = File {
        name,
        size,
        sha256: sha256.to_lowercase(),
        content_type: "application/octet-stream".into(),
        ..File::default()
    };
    let (id, mut file) = service.create_file(Purpose::FromDevice(device.to_owned()), described).await?;
    if offset == file.offset && !data.is_empty() {
        file = service.append_to_file(id, &file, data).await?;
    }
    if file.offset == file.size && file.seq == 0 {
        if !service.files.verifying.lock().insert(id) {
            return Err(still_working());
        }
        let sha256 = service.file_sha256(id, &file).await;
        service.files.verifying.lock().remove(&id);
        if sha256? != file.sha256 {
            service.write(Write::discard_file(id, file.owner)).await?;
            return Err(Error::new(ErrorCode::Invalid, "`sha256` is not that of the file, which has been discarded"));
        }
        service.write(Write::device(device, Request::Uploaded(id))?).await?;
    }
    Ok(Body::Ack(Ack { offset: Some(file.offset), ..Ack::default() }))
}

/// A device may read what the backend has published for devices, and what it has uploaded itself.
async fn download(service: &Arc<Service>, device: &str, request: Chunk) -> Result<Body, Error> {
    let missing = || Error::new(ErrorCode::NotFound, "no such file");
    let id = request.file.parse().map_err(|_| missing())?;
    let file: File = service.read(Read::File(id)).await?;
    if file.expires_at != File::KEPT
        || !(file.conversation.is_empty() || file.conversation == ConversationId::device(device).0)
    {
        return Err(missing());
    }
    let (offset, size) = (request.offset.min(file.size), file.size);
    let length = if request.length == 0 { DOWNLOAD_BYTES } else { request.length.min(DOWNLOAD_BYTES) };
    let pieces: Vec<Bytes> =
        service.read_file(id, file, offset..size.min(offset + u64::from(length))).try_collect().await?;
    let data = Bytes::from(pieces.concat());
    let (length, crc32) = (data.len() as u32, crc32fast::hash(&data));
    Ok(Body::Chunk(Chunk { file: request.file, size, offset, length, crc32, data, ..Chunk::default() }))
}

fn still_working() -> Error {
    Error::unavailable("the file store is still working")
}
