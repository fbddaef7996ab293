//! What the programs tell about graphs.

mod compare;
mod inventory;
mod names;
mod page;
mod picture;
mod readiness;
mod summary;
mod units;

pub use compare::{Change, Comparison, Difference};
pub(crate) use page::{Page, Snapshot};
pub use picture::{Focus, Picture, PictureOptions};
pub use readiness::{Gap, Readiness, Target};
pub use summary::{Flag, Flops, Summary, TensorInfo};
pub(crate) use summary::{Matches, Structure};
