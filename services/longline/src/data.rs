//! `backup` and `migrate`: copying the embedded database, and checking the copy.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, ensure};
use clap::Args;
use im_business::{DATABASE_FILE, FILES_FOLDER};
use im_load::progress;
use im_runtime::Config;
use im_store::{Database, Purpose};

#[derive(Args)]
pub(crate) struct Backup {
    /// A new or empty folder. To restore, run the server with it as data_dir
    folder: PathBuf,
}

impl Backup {
    pub async fn run(self, config: &Config) -> anyhow::Result<()> {
        ensure!(config.database.url.is_empty(), "database.url is set: back PostgreSQL up with its own tools");
        let source = Database::sqlite_reader(&config.data_dir.join(DATABASE_FILE)).await?;
        ensure!(
            fs::read_dir(&self.folder).map_or(true, |mut entries| entries.next().is_none()),
            "{} is not empty",
            self.folder.display()
        );
        Config { data_dir: self.folder.clone(), ..Config::default() }.create_data_dir()?;

        // It gets its name only once it is whole.
        let work = tempfile::Builder::new().prefix("unfinished-").tempdir_in(&self.folder)?;
        let target = Database::sqlite(&work.path().join(DATABASE_FILE)).await?;
        let rows = copy(&source, &target, Purpose::Backup).await?;
        let files = if config.attachments.s3_bucket.is_empty() {
            copy_files(&source, &target, &config.data_dir, &self.folder).await?
        } else {
            0
        };
        // Closing folds the write-ahead log into the file.
        target.close().await?;
        fs::rename(work.path().join(DATABASE_FILE), self.folder.join(DATABASE_FILE))?;
        fs::File::open(&self.folder)?.sync_all()?;
        println!("Copied {rows} rows and {files} files to {}, and read them back.", self.folder.display());
        Ok(())
    }
}

/// Copies the parts of every file that the copy of the database names. Parts never change once written.
async fn copy_files(source: &Database, copy: &Database, from: &Path, to: &Path) -> anyhow::Result<u64> {
    let (bar, mut after, mut count) = (progress("files", 0), im_proto::FileId([0; 16]), 0);
    while let Some((id, file)) = copy.next_file(after).await? {
        let mut offset = 0;
        'file: while offset < file.offset && file.is_live(im_proto::now_ms()) {
            let parts = copy.file_parts(id, offset).await?;
            offset = parts.last().with_context(|| format!("file {id} lacks a part"))?.stop;
            for part in parts {
                let path = Path::new(FILES_FOLDER).join(im_business::part_path(id, &file, &part));
                match copy_part(&from.join(&path), &to.join(&path), part.stop - part.start) {
                    // It was recalled, and removed, while this backup was being made.
                    Err(_) if source.file_parts(id, 0).await?.is_empty() => break 'file,
                    outcome => outcome.with_context(|| format!("cannot copy {}", path.display()))?,
                }
            }
        }
        (after, count) = (id, count + 1);
        bar.set_length(count);
        bar.inc(1);
    }
    Ok(count)
}

fn copy_part(from: &Path, to: &Path, size: u64) -> anyhow::Result<()> {
    let (bytes, folder) = (fs::read(from)?, to.parent().context("it has no folder")?);
    fs::create_dir_all(folder)?;
    fs::write(to, &bytes)?;
    [to, folder].into_iter().try_for_each(|path| fs::File::open(path)?.sync_all())?;
    ensure!(bytes.len() as u64 == size && fs::read(to)? == bytes, "it does not read back whole");
    Ok(())
}

#[derive(Args)]
pub(crate) struct Migrate {
    /// An empty PostgreSQL database. Without it, database.url
    #[arg(long, value_name = "URL")]
    to: Option<String>,
}

impl Migrate {
    pub async fn run(self, config: &Config) -> anyhow::Result<()> {
        let url = self.to.unwrap_or_else(|| config.database.url.clone());
        ensure!(!url.is_empty(), "give --to, or set database.url");
        let file = config.data_dir.join(DATABASE_FILE);
        ensure!(file.is_file(), "there is no database at {}", file.display());
        // Opening it as a server does keeps any server from storing what the copy would lack.
        let source = Database::sqlite(&file).await.context("stop the server first")?;
        let options = im_store::PostgresOptions {
            alone: true,
            timeout: std::time::Duration::from_secs(600),
            ..im_business::postgres_options(config, &url)
        };
        let rows = copy(&source, &Database::postgres(&options).await?, Purpose::Move).await?;
        println!("Copied {rows} rows, and read them back. Set database.url, and start the server.");
        println!("Attachments stay where they are. The SQLite file is unchanged.");
        Ok(())
    }
}

async fn copy(source: &Database, target: &Database, purpose: Purpose) -> anyhow::Result<u64> {
    let bar = progress("rows", 0).with_message("copied and read back");
    let report = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    };
    source.copy_to(target, purpose, report).await
}
