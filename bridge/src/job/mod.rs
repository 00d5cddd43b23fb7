//! The processes or threads of one job: who is who, and how those on one machine meet.

mod mesh;
mod placement;

pub use mesh::{Bootstrap, Mesh};
pub use placement::Placement;
