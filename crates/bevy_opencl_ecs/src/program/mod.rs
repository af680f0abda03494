//! Programs as assets: loading, includes, background builds and hot reload.

mod asset;
mod builds;
mod includes;
mod scan;

pub use asset::{ClHeaders, ClProgram};
use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_runtime::{Error, Kernel, Program};
pub use builds::programs_built;
pub(crate) use builds::{Builds, update_builds};

use crate::ClKernel;

pub(crate) fn plugin(app: &mut App) {
    app.init_asset::<ClProgram>()
        .init_asset::<asset::HeaderFile>()
        .register_asset_loader(asset::ProgramLoader)
        .register_asset_loader(asset::HeaderLoader)
        .init_resource::<ClHeaders>()
        .init_resource::<Builds>();
}

/// The last good build of each program; `None` for one that has only ever failed.
#[derive(Default)]
pub(crate) struct Programs(HashMap<AssetId<ClProgram>, Option<Program>>);

pub(crate) enum Lookup {
    Pending,
    Failed,
    Built(Result<Kernel, Error>),
}

impl Programs {
    pub fn find(&self, kernel: &ClKernel) -> Lookup {
        match self.0.get(&kernel.program.id()) {
            None => Lookup::Pending,
            Some(None) => Lookup::Failed,
            Some(Some(program)) => Lookup::Built(program.kernel(&kernel.name)),
        }
    }

    pub fn is_pending(&self, program: AssetId<ClProgram>) -> bool {
        !self.0.contains_key(&program)
    }
}
