//! Tokens and shared secrets.

mod keys;
mod secret;
mod settings;
pub mod signature;
mod token;

pub use keys::Verifier;
pub use secret::{Secret, bearer};
pub use settings::Settings;
pub use token::{Identity, TokenError, claimed_user, sign};
