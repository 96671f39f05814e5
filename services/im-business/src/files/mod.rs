//! Attachments and devices' files. The database holds each file's state and the list of its parts;
//! the parts are objects on disk or in S3. So an upload can go on at any instance, and nothing ever
//! needs a whole file in memory.

mod download;
mod pace;
mod tus;

use std::{
    io::{Seek as _, SeekFrom},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, ensure};
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt as _, TryStreamExt as _, stream};
use im_chat::{
    Done, Extra, Write,
    limits::UNSENT_FILES,
    records::{File, Part},
    write::files::Purpose,
};
use im_proto::{
    FileId, now_ms,
    v1::{Error, ErrorCode},
};
use im_runtime::Config;
use object_store::{
    ClientOptions, GetResultPayload, ObjectStore, ObjectStoreExt as _, RetryConfig, aws::AmazonS3Builder,
    local::LocalFileSystem, path::Path,
};

pub(crate) use self::{download::routes as download_routes, tus::routes as upload_routes};
use crate::Service;

/// In the data folder.
pub const FILES_FOLDER: &str = "files";
/// What an upload holds in memory.
const PART_BYTES: usize = 2 * 1024 * 1024;
/// A sender that takes this long over [`TRICKLE_BYTES`] gives up its place. It can resume.
const STALL: Duration = Duration::from_secs(30);
const TRICKLE_BYTES: usize = 32 * 1024;
/// What a download from disk holds in memory.
const READ_BYTES: usize = 256 * 1024;

pub(crate) struct Files {
    objects: Arc<dyn ObjectStore>,
    pace: pace::Pace,
    /// Devices' uploads that are being read back.
    pub verifying: parking_lot::Mutex<foldhash::HashSet<FileId>>,
}

impl Files {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let settings = &config.attachments;
        let objects: Arc<dyn ObjectStore> = if settings.s3_bucket.is_empty() {
            config.create_data_dir()?;
            let folder = config.data_dir.join(FILES_FOLDER);
            std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
            Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true).with_automatic_cleanup(true))
        } else {
            // Without keys the library would go and ask the cloud's metadata service.
            let has_keys = !settings.s3_access_key_id.is_empty() && settings.s3_secret_access_key.is_set();
            ensure!(
                has_keys != settings.s3_ambient_credentials,
                "attachments.s3_bucket needs either s3_access_key_id and s3_secret_access_key, or s3_ambient_credentials"
            );
            let mut builder = if has_keys {
                AmazonS3Builder::new()
                    .with_access_key_id(&settings.s3_access_key_id)
                    .with_secret_access_key(settings.s3_secret_access_key.expose())
            } else {
                AmazonS3Builder::from_env()
            };
            if !settings.s3_endpoint.is_empty() {
                builder = builder.with_endpoint(&settings.s3_endpoint);
            }
            let client = ClientOptions::new().with_allow_http(settings.s3_endpoint.starts_with("http://"));
            let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };
            let builder =
                builder.with_bucket_name(&settings.s3_bucket).with_region(&settings.s3_region).with_retry(retry);
            let client = client.with_timeout_disabled().with_read_timeout(STALL);
            Arc::new(builder.with_client_options(client).build().context("attachments.s3_bucket")?)
        };
        Ok(Self { objects, pace: pace::Pace::default(), verifying: Default::default() })
    }
}

fn folder(id: FileId, file: &File) -> Path {
    format!("{id}-{:016x}", file.folder).into()
}

/// Where a part is, below the files' folder or in the bucket.
pub fn part_path(id: FileId, file: &File, part: &Part) -> String {
    format!("{}/{}-{}", folder(id, file), part.start, part.attempt)
}

fn file_of(done: Done) -> Result<File, Error> {
    match done.extra {
        Extra::File(file) => Ok(*file),
        _ => Err(Error::unavailable("the answer is of the wrong kind")),
    }
}

impl Service {
    /// Of `described`, takes the name, type, size and checksum.
    pub async fn create_file(&self, purpose: Purpose, described: File) -> Result<(FileId, File), Error> {
        let settings = &self.runtime.owned_config().attachments;
        if described.size > settings.max_bytes {
            return Err(Error::new(ErrorCode::TooLarge, format!("a file is at most {} bytes", settings.max_bytes)));
        }
        if let Purpose::Message { actor: im_chat::Actor::Client(user), .. } = &purpose {
            let unsent = self.database.unsent_files(user, now_ms()).await.map_err(|error| self.store_failed(error))?;
            if unsent.len() >= UNSENT_FILES {
                return Err(Error::new(ErrorCode::Full, format!("at most {UNSENT_FILES} uploads can wait to be sent")));
            }
        }
        let expires_at = now_ms().saturating_add(settings.abandon_after.as_millis() as i64);
        let (id, write) = Write::create_file(purpose, File { expires_at, folder: rand::random(), ..described })?;
        Ok((id, file_of(self.write(write).await?)?))
    }

    /// Stores bytes at the file's offset, and returns the file as it then is.
    pub async fn append_to_file(&self, id: FileId, file: &File, bytes: Bytes) -> Result<File, Error> {
        let part = Part { start: file.offset, stop: file.offset + bytes.len() as u64, attempt: rand::random() };
        if part.stop > file.size {
            return Err(Error::new(ErrorCode::TooLarge, "there are more bytes than the upload's length"));
        }
        let path = part_path(id, file, &part).into();
        self.files.objects.put(&path, bytes.into()).await.map_err(|error| self.files_failed(&error))?;
        let outcome = self.write(Write::append_to_file(id, file.owner.clone(), part)).await;
        // After any other failure the part may count. If it does not, it goes with its file.
        if outcome.as_ref().is_err_and(|error| error.retry_after_ms == 0) {
            let _ = self.files.objects.delete(&path).await;
        }
        file_of(outcome?)
    }

    /// Stores a request's body, part by part. What arrives before it breaks off is kept.
    pub async fn receive_file(&self, id: FileId, mut file: File, body: axum::body::Body) -> Result<File, Error> {
        let (mut body, mut buffer) = (body.into_data_stream(), BytesMut::new());
        let (mut patience, mut trickled) = (STALL, 0);
        loop {
            let asked = Instant::now();
            let Ok(Some(Ok(bytes))) = tokio::time::timeout(patience, body.next()).await else { break };
            (patience, trickled) = match trickled + bytes.len() {
                TRICKLE_BYTES.. => (STALL, 0),
                few => (patience.saturating_sub(asked.elapsed()), few),
            };
            buffer.extend_from_slice(&bytes);
            if buffer.len() >= PART_BYTES || file.offset + buffer.len() as u64 > file.size {
                file = self.append_to_file(id, &file, std::mem::take(&mut buffer).freeze()).await?;
            }
            if !file.owner.is_empty() {
                let rate = self.runtime.config().attachments.bytes_per_second;
                tokio::time::sleep(self.files.pace.spend(&file.owner, bytes.len(), rate)).await;
            }
        }
        if buffer.is_empty() { Ok(file) } else { self.append_to_file(id, &file, buffer.freeze()).await }
    }

    /// The bytes in `range`, which lies within what is stored.
    pub fn read_file(
        self: &Arc<Self>,
        id: FileId,
        file: File,
        range: std::ops::Range<u64>,
    ) -> impl Stream<Item = Result<Bytes, Error>> + use<> {
        let (lister, service, std::ops::Range { start, end }) = (self.clone(), self.clone(), range);
        let pages = stream::try_unfold(start, move |offset| {
            let service = lister.clone();
            async move {
                if offset >= end {
                    return Ok(None);
                }
                let mut parts =
                    service.database.file_parts(id, offset).await.map_err(|error| service.store_failed(error))?;
                parts.retain(|part| part.start < end);
                let reached =
                    parts.last().ok_or_else(|| Error::new(ErrorCode::NotFound, "the file has been removed"))?.stop;
                Ok::<_, Error>(Some((stream::iter(parts).map(Ok), reached)))
            }
        });
        let open = move |part: Part| {
            let (service, path) = (service.clone(), Path::from(part_path(id, &file, &part)));
            let within = start.max(part.start) - part.start..end.min(part.stop) - part.start;
            async move {
                let options = object_store::GetOptions::new().with_range(Some(within));
                let object = service
                    .files
                    .objects
                    .get_opts(&path, options)
                    .await
                    .map_err(|error| service.files_failed(&error))?;
                let bytes = match object.payload {
                    // The library's own stream goes to another thread for every 8 KiB.
                    GetResultPayload::File(mut file, _) => {
                        file.seek(SeekFrom::Start(object.range.start)).map_err(|error| service.files_failed(&error))?;
                        let part = tokio::io::AsyncReadExt::take(
                            tokio::fs::File::from_std(file),
                            object.range.end - object.range.start,
                        );
                        tokio_util::io::ReaderStream::with_capacity(part, READ_BYTES).boxed()
                    }
                    GetResultPayload::Stream(bytes) => bytes.err_into().boxed(),
                };
                Ok(bytes.map_err(move |error| service.files_failed(&error)))
            }
        };
        pages.try_flatten().and_then(open).try_flatten()
    }

    /// In hex, of a complete file as it reads back.
    pub async fn file_sha256(self: &Arc<Self>, id: FileId, file: &File) -> Result<String, Error> {
        use sha2::{Digest as _, Sha256};
        let bytes = self.read_file(id, file.clone(), 0..file.size);
        Ok(hex::encode(
            bytes.try_fold(Sha256::new(), async |hasher, bytes| Ok(hasher.chain_update(bytes))).await?.finalize(),
        ))
    }

    /// Removes abandoned and recalled files: first their objects, so that a crash leaves none behind.
    pub async fn sweep_files(&self) -> Result<(), Error> {
        // An instance whose clock is behind may still be putting a file into a message.
        let margin = self.runtime.config().attachments.abandon_after.min(Duration::from_secs(60));
        let (before, objects) = (now_ms() - margin.as_millis() as i64, &self.files.objects);
        loop {
            let due = self.database.files_to_remove(before).await.map_err(|error| self.store_failed(error))?;
            for (id, file) in &due {
                let paths = objects.list(Some(&folder(*id, file))).map_ok(|object| object.location).boxed();
                let mut deleted = objects.delete_stream(paths);
                while let Some(outcome) = deleted.next().await {
                    match outcome {
                        Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                        Err(error) => return Err(self.files_failed(&error)),
                    }
                }
                self.database.forget_file(*id, before).await.map_err(|error| self.store_failed(error))?;
            }
            if due.is_empty() {
                self.files.pace.sweep();
                return Ok(());
            }
        }
    }

    fn files_failed(&self, error: &dyn std::error::Error) -> Error {
        self.metrics.failures.with("files").inc();
        tracing::warn!(%error, "the file store failed");
        Error::unavailable("the file store did not answer")
    }
}
