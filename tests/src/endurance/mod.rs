//! Too much load, load for long, and very many connections. `docs/reliability.md` has the results.

mod hold;
mod overload;
mod soak;

pub use self::{hold::Hold, overload::Overload, soak::Soak};
