//! What has become of each program on one side queue's device.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_opencl_runtime::{PendingProgram, Program, Queue};

use super::{BuildStatus, ClProgram, Programs};

/// The programs that have been asked about.
#[derive(Default)]
pub(crate) struct SideBuilds(HashMap<AssetId<ClProgram>, SideBuild>);

struct SideBuild {
    /// The default device's build of the same version.
    original: Program,
    pending: PendingProgram,
    failure: Option<String>,
}

impl SideBuilds {
    /// Starts the build if it is the first time that this version is asked about.
    pub fn status(
        &mut self,
        id: AssetId<ClProgram>,
        original: &Program,
        queue: &Queue,
    ) -> BuildStatus<'_> {
        let start = || SideBuild {
            original: original.clone(),
            pending: queue.build(original),
            failure: None,
        };
        let build = self.0.entry(id).or_insert_with(start);
        if build.original != *original {
            *build = start();
        }
        match build.pending.outcome() {
            None => BuildStatus::Building,
            Some(Ok(program)) => BuildStatus::Built(program),
            Some(Err(error)) => {
                BuildStatus::Failed(build.failure.get_or_insert_with(|| error.to_string()))
            }
        }
    }

    pub fn forget_outdated(&mut self, programs: &Programs) {
        self.0.retain(|id, build| programs.last_good(*id) == Some(&build.original));
    }
}
