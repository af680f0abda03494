//! The channel by which downloads become changes to the world.

use bevy::{ecs::component::Mutable, prelude::*};
use bevy_opencl_ecs::{
    ClCommand, ClFrameFinished,
    runtime::{Area, HostData},
};
use bytemuck::Pod;
use crossbeam_channel::{Receiver, Sender};

type Reply = Box<dyn FnOnce(&mut World) + Send>;

#[derive(Resource)]
pub(crate) struct Replies(Sender<Reply>, Receiver<Reply>);

impl Default for Replies {
    fn default() -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self(sender, receiver)
    }
}

impl Replies {
    /// Downloads `source`. `answer` runs on the queue's thread, and what it returns on the main one.
    pub fn read<T: Pod, R: FnOnce(&mut World) + Send + 'static>(
        &self,
        source: impl Into<Area<T>>,
        answer: impl FnOnce(&[T]) -> R + Send + Sync + 'static,
    ) -> ClCommand {
        let sender = self.0.clone();
        let deliver = move |_, data: HostData| {
            drop(sender.send(Box::new(answer(data.slice().unwrap_or_default()))));
        };
        ClCommand::read(source, deliver).unless_earlier_work_failed()
    }
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Replies>().add_observer(receive);
}

fn receive(_: On<ClFrameFinished>, replies: Res<Replies>, mut commands: Commands) {
    replies.1.try_iter().for_each(|reply| commands.queue(reply));
}

/// What `add_wide` in `sums.clh` has added up.
pub(crate) fn wide_sums(words: &[u32]) -> impl Iterator<Item = f64> {
    words.as_chunks().0.iter().map(|&[low, high]| (i64::from(high) << 32 | i64::from(low)) as f64)
}

/// Sets the component of each entity that still has one.
pub(crate) fn update<C: Component<Mutability = Mutable>>(
    world: &mut World,
    entities: Vec<Entity>,
    values: Vec<C>,
) {
    for (entity, value) in entities.into_iter().zip(values) {
        if let Some(mut component) = world.get_mut::<C>(entity) {
            *component = value;
        }
    }
}
