//! Where a client keeps its positions and its unacked sends.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write as _},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;
use prost::Message as _;

/// A key with its value, or with `None` to remove it.
pub type Entry = (String, Option<Vec<u8>>);

/// A small key-value store. Its calls may block.
pub trait Storage: Send + 'static {
    fn load(&mut self) -> io::Result<BTreeMap<String, Vec<u8>>>;

    /// Applies all the changes or none.
    fn save(&mut self, changes: &[Entry]) -> io::Result<()>;
}

/// Clones share their content.
#[derive(Debug, Clone, Default)]
pub struct MemoryStorage(Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl Storage for MemoryStorage {
    fn load(&mut self) -> io::Result<BTreeMap<String, Vec<u8>>> {
        Ok(self.0.lock().clone())
    }

    fn save(&mut self, changes: &[Entry]) -> io::Result<()> {
        apply(&mut self.0.lock(), changes);
        Ok(())
    }
}

/// One file, replaced whole at each save. An app with a database of its own does better to use that.
#[derive(Debug)]
pub struct FileStorage {
    path: PathBuf,
    content: Content,
}

#[derive(prost::Message)]
struct Content {
    #[prost(btree_map = "string, bytes", tag = "1")]
    entries: BTreeMap<String, Vec<u8>>,
}

impl FileStorage {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), content: Content::default() }
    }
}

impl Storage for FileStorage {
    fn load(&mut self) -> io::Result<BTreeMap<String, Vec<u8>>> {
        if fs::exists(&self.path)? {
            self.content = Content::decode(&fs::read(&self.path)?[..])?;
        }
        Ok(self.content.entries.clone())
    }

    fn save(&mut self, changes: &[Entry]) -> io::Result<()> {
        apply(&mut self.content.entries, changes);
        let draft = self.path.with_added_extension("new");
        let mut file = fs::File::create(&draft)?;
        file.write_all(&self.content.encode_to_vec())?;
        file.sync_all()?;
        fs::rename(draft, &self.path)
    }
}

fn apply(entries: &mut BTreeMap<String, Vec<u8>>, changes: &[Entry]) {
    for (key, value) in changes {
        match value {
            Some(value) => entries.insert(key.clone(), value.clone()),
            None => entries.remove(key),
        };
    }
}
