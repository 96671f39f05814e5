//! What joins the processes of a deployment: a [`Bus`] for pushes and a [`Directory`] of who is
//! connected where. Either may lose everything at any moment; the journal makes up for it.

pub mod bus;
pub mod directory;

use std::{fmt, sync::Arc};

pub use self::{bus::Bus, directory::Directory};

/// The bus and the directory that one process uses.
#[derive(Clone)]
pub struct Cluster {
    pub bus: Arc<dyn Bus>,
    pub directory: Arc<dyn Directory>,
}

/// Chosen at random when a gateway starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GatewayId(pub u64);

impl GatewayId {
    pub fn random() -> Self {
        Self(rand::random())
    }
}

impl fmt::Display for GatewayId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}
