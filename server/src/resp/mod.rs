//! The Redis protocol: requests in, replies out, and numbers as text.

mod args;
mod error;
mod inline;
pub mod number;
mod reader;
mod reply;

pub use args::{Args, Requests};
pub use error::ProtocolError;
pub use reader::RequestReader;
pub use reply::{Protocol, Reply};
