use bevy::prelude::*;
use bevy_opencl_ecs::{
    ClBuffer, ClContext, Profiling,
    algorithms::sort_pairs,
    runtime::{Error, Queue, Worker},
};

/// Gets the depth sort into the program cache while an effect's own kernel builds. Its first use
/// would otherwise hold up the game's queue for a second or two.
#[derive(Resource, Default)]
pub(crate) struct SortWarmUp(Option<Worker<Result<(), Error>>>);

impl SortWarmUp {
    pub fn start(&mut self, context: &ClContext) {
        let is_of_use = self.0.is_none();
        let context = context.runtime().filter(|context| is_of_use && context.cache().is_some());
        let Some(context) = context.cloned() else { return };
        let sort = move || {
            let [keys, indices] = [(); 2].map(|()| ClBuffer::<u32>::zeroed(2));
            Queue::new(&context, Profiling::Off)?.run([sort_pairs(&keys, &indices)?]).map(drop)
        };
        // A failure shows again, and is reported, at the first real sort.
        self.0 = Worker::spawn("OpenCL warm-up", sort).ok();
    }
}
