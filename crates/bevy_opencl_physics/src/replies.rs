//! The channel by which downloads become changes to the world.

use bevy::{ecs::component::Mutable, prelude::*};
use bevy_opencl_ecs::{
    ClBuffer, ClCommand, ClErrorKind, ClFrameFinished,
    runtime::{Area, BufferSlice, HostData},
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
        ClCommand::read(source, self.deliverer(answer)).unless_earlier_work_failed()
    }

    /// The same for as many elements as `count` then says.
    pub fn read_counted<T: Pod, R: FnOnce(&mut World) + Send + 'static>(
        &self,
        source: &ClBuffer<T>,
        count: BufferSlice<u32>,
        answer: impl FnOnce(&[T]) -> R + Send + Sync + 'static,
    ) -> Result<ClCommand, ClErrorKind> {
        let read = ClCommand::read_counted(source, count, self.deliverer(answer))?;
        Ok(read.unless_earlier_work_failed())
    }

    /// Downloads `source`, and lends it to `answer` on the main thread with no copy.
    pub fn keep<T: Pod>(
        &self,
        source: impl Into<Area<T>>,
        answer: impl FnOnce(&mut World, &[T]) + Send + Sync + 'static,
    ) -> ClCommand {
        let sender = self.0.clone();
        let deliver = move |_, data: HostData| {
            let reply = move |world: &mut World| answer(world, data.slice().unwrap_or_default());
            drop(sender.send(Box::new(reply)));
        };
        ClCommand::read(source, deliver).unless_earlier_work_failed()
    }

    fn deliverer<T: Pod, R: FnOnce(&mut World) + Send + 'static, A>(
        &self,
        answer: A,
    ) -> impl FnOnce(u64, HostData) + Send + Sync + use<T, R, A>
    where
        A: FnOnce(&[T]) -> R + Send + Sync + 'static,
    {
        let sender = self.0.clone();
        move |_, data| drop(sender.send(Box::new(answer(data.slice().unwrap_or_default()))))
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
