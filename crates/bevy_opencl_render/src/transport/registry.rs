use bevy::{prelude::*, render::RenderApp};
use bytemuck::Pod;
use crossbeam_channel::{Receiver, Sender};

use super::{DrawableFrame, HandoffReceiver, HandoffSender, Takeover, handoff};

/// Brings the receivers of new hand-offs to the render world.
#[derive(Resource)]
pub(crate) struct Registry<M>(Sender<HandoffReceiver<M>>);

/// The render world's end of a [`Registry`].
#[derive(Resource)]
pub(crate) struct Receivers<M> {
    registered: Receiver<HandoffReceiver<M>>,
    pub open: Vec<HandoffReceiver<M>>,
}

impl<M: Send + Sync + 'static> Registry<M> {
    pub fn install(app: &mut App) {
        let (sender, registered) = crossbeam_channel::unbounded();
        app.insert_resource(Self(sender));
        app.sub_app_mut(RenderApp).insert_resource(Receivers { registered, open: Vec::new() });
    }

    pub fn open<T: Pod>(&self) -> HandoffSender<T, M> {
        let (sender, receiver) = handoff();
        let _ = self.0.send(receiver);
        sender
    }
}

impl<M> Receivers<M> {
    pub fn have_news(&self) -> bool {
        !self.registered.is_empty() || self.open.iter().any(HandoffReceiver::has_news)
    }

    /// Submit what it returns before anything that reads a frame, and before the next call.
    #[must_use]
    pub fn advance(&mut self, drawable: DrawableFrame) -> Vec<Takeover> {
        let mut takeovers = Vec::new();
        self.open.extend(self.registered.try_iter());
        self.open.retain_mut(|receiver| receiver.advance(drawable, |it| takeovers.push(it)));
        takeovers
    }
}
