//! Programs as assets: loading, includes, background builds and hot reload.

mod asset;
mod builds;
mod includes;
mod scan;
mod side_builds;

pub use asset::{ClHeaders, ClProgram};
use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_runtime::{Kernel, Program};
pub(crate) use builds::{Builds, update_builds};
pub use builds::{programs_built, simulations_ready};
pub(crate) use side_builds::SideBuilds;

use crate::{ClErrorKind, ClKernel};

pub(crate) fn plugin(app: &mut App) {
    app.init_asset::<ClProgram>()
        .init_asset::<asset::HeaderFile>()
        .register_asset_loader(asset::ProgramLoader)
        .register_asset_loader(asset::HeaderLoader)
        .init_resource::<ClHeaders>()
        .init_resource::<Builds>();
}

/// How the latest version of a program fares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BuildStatus<'a> {
    /// It is loading or compiling, or there is no device.
    Building,
    /// It runs. The program has its options and the compiler's warnings.
    Built(&'a Program),
    /// With the compiler's log. An earlier version may run on.
    Failed(&'a str),
}

/// What has become of each program. One that is absent has not loaded yet.
#[derive(Default)]
pub(crate) struct Programs(HashMap<AssetId<ClProgram>, Status>);

#[derive(Default)]
struct Status {
    last_good: Option<Program>,
    failure: Option<String>,
    is_building: bool,
}

impl Programs {
    /// The kernel in the last good build, if there has been one.
    pub fn find(&self, kernel: &ClKernel) -> Option<Result<Kernel, ClErrorKind>> {
        let program = kernel.program.id();
        if program == AssetId::default() && !self.0.contains_key(&program) {
            let problem = "is `Handle::default()`, which names no program";
            return Some(Err(ClErrorKind::invalid("ClKernel::program", problem)));
        }
        Some(self.last_good(program)?.kernel(&kernel.name).map_err(Into::into))
    }

    pub fn last_good(&self, program: AssetId<ClProgram>) -> Option<&Program> {
        self.0.get(&program)?.last_good.as_ref()
    }

    pub fn status(&self, program: AssetId<ClProgram>) -> BuildStatus<'_> {
        match self.0.get(&program).filter(|status| !status.is_building) {
            Some(Status { failure: Some(log), .. }) => BuildStatus::Failed(log),
            Some(Status { last_good: Some(program), .. }) => BuildStatus::Built(program),
            _ => BuildStatus::Building,
        }
    }

    pub fn all_good(&self) -> Vec<Program> {
        self.0.values().filter_map(|status| status.last_good.clone()).collect()
    }

    /// Replaces each old build that is still in use with the new one beside it.
    pub fn replace(&mut self, rebuilt: &[(Program, Program)]) {
        for program in self.0.values_mut().filter_map(|status| status.last_good.as_mut()) {
            if let Some((_, new)) = rebuilt.iter().find(|(old, _)| old == program) {
                *program = new.clone();
            }
        }
    }

    /// Whether a first or a newer build is still to come.
    pub fn is_building(&self, program: AssetId<ClProgram>) -> bool {
        self.0.get(&program).map_or(program != AssetId::default(), |status| status.is_building)
    }
}
