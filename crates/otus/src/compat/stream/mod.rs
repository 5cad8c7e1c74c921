//! Otus streams behind the poll-and-borrow traits of other crates.

mod both;
mod reader;
mod traits;
mod writer;

pub use both::Compat;
pub use reader::CompatReader;
pub use writer::CompatWriter;
