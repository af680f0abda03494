//! Programs as assets: loading, includes, background builds and hot reload.

mod asset;
mod builds;
mod includes;
mod scan;

pub use asset::{ClHeaders, ClProgram};
use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_runtime::{Kernel, Program};
pub use builds::programs_built;
pub(crate) use builds::{Builds, update_builds};

use crate::{ClErrorKind, ClKernel};

pub(crate) fn plugin(app: &mut App) {
    app.init_asset::<ClProgram>()
        .init_asset::<asset::HeaderFile>()
        .register_asset_loader(asset::ProgramLoader)
        .register_asset_loader(asset::HeaderLoader)
        .init_resource::<ClHeaders>()
        .init_resource::<Builds>();
}

/// What has become of each program. One that is absent has not loaded yet.
#[derive(Default)]
pub(crate) struct Programs(HashMap<AssetId<ClProgram>, Status>);

#[derive(Default)]
struct Status {
    last_good: Option<Program>,
    is_building: bool,
}

impl Programs {
    /// The kernel in the last good build, if there has been one.
    pub fn find(&self, kernel: &ClKernel) -> Option<Result<Kernel, ClErrorKind>> {
        let Some(status) = self.0.get(&kernel.program.id()) else {
            let problem = "is `Handle::default()`, which names no program";
            let invalid = || {
                Err(ClErrorKind::Invalid { field: "ClKernel::program", problem: problem.into() })
            };
            return (!self.is_building(kernel.program.id())).then(invalid);
        };
        Some(status.last_good.as_ref()?.kernel(&kernel.name).map_err(Into::into))
    }

    pub fn last_good(&self, program: AssetId<ClProgram>) -> Option<&Program> {
        self.0.get(&program)?.last_good.as_ref()
    }

    /// Whether a first or a newer build is still to come.
    pub fn is_building(&self, program: AssetId<ClProgram>) -> bool {
        self.0.get(&program).map_or(program != AssetId::default(), |status| status.is_building)
    }
}
