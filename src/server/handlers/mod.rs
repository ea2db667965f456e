//! What each endpoint does, once its caller is verified and its input has been read.

pub mod read;
pub mod stream;
pub mod write;
