//! Apps with no renderer, and ways to look into them.

use std::{
    path::Path,
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};

use bevy::prelude::*;
use bevy_opencl::{prelude::*, runtime::Area};
use bytemuck::Pod;
use harness::Stepping;

#[derive(Resource, Default)]
struct Errors(Vec<ClError>);

pub fn watch_errors(app: &mut App) {
    app.init_resource::<Errors>();
    app.add_observer(|error: On<ClError>, mut errors: ResMut<Errors>| errors.0.push(error.clone()));
}

pub fn unstarted_app(assets: AssetPlugin) -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, assets, OpenClPlugins, watch_errors));
    app
}

pub fn started(mut app: App) -> App {
    app.start().unwrap();
    assert_eq!(*app.world().resource::<ClStatus>(), ClStatus::Available);
    app
}

pub fn compute_app() -> App {
    started(unstarted_app(default()))
}

/// An app that loads assets from `folder` and reloads them when they change.
pub fn watching_app(folder: &Path) -> App {
    let file_path = folder.to_str().unwrap().to_owned();
    started(unstarted_app(AssetPlugin {
        file_path,
        watch_for_changes_override: Some(true),
        ..default()
    }))
}

/// Everything that an observer has been given.
pub struct Inbox<T>(Arc<Mutex<Vec<T>>>);

impl<T> Inbox<T> {
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// While this lives, the device finishes no frame.
pub struct Stall(#[expect(dead_code, reason = "dropping it ends the stall")] mpsc::Sender<()>);

pub trait TestApp {
    fn app(&mut self) -> &mut App;

    fn queue(&mut self) -> Mut<'_, ClQueue> {
        self.app().world_mut().resource_mut()
    }

    fn spawn(&mut self, bundle: impl Bundle) -> Entity {
        self.app().world_mut().spawn(bundle).id()
    }

    fn component<C: Component<Mutability = bevy::ecs::component::Mutable>>(
        &mut self,
        entity: Entity,
    ) -> Mut<'_, C> {
        self.app().world_mut().get_mut(entity).unwrap()
    }

    fn steps(&mut self, count: usize) {
        (0..count).for_each(|_| self.app().step());
    }

    /// Builds `source`, and waits for that.
    fn program(&mut self, source: &str) -> Handle<ClProgram> {
        let handle = self.app().world_mut().add_asset(ClProgram::new("test.cl", source));
        self.app().settle().unwrap();
        handle
    }

    fn inbox<E: Event + Clone>(&mut self) -> Inbox<E> {
        self.inbox_of(E::clone)
    }

    fn inbox_of<E: Event, T: Send + 'static>(&mut self, keep: fn(&E) -> T) -> Inbox<T> {
        let inbox = Arc::new(Mutex::new(Vec::new()));
        let writer = inbox.clone();
        self.app().add_observer(move |event: On<E>| writer.lock().unwrap().push(keep(&event)));
        Inbox(inbox)
    }

    /// A buffer's contents before the next frame's kernels. It runs that frame.
    fn read<T: Pod>(&mut self, buffer: impl Into<Area<T>>) -> Vec<T> {
        let (sender, receiver) = mpsc::channel();
        self.queue()
            .enqueue(ClCommand::read(buffer, move |_, data| sender.send(data).unwrap()))
            .unwrap();
        self.app().step();
        receiver.try_recv().unwrap().slice().unwrap().to_vec()
    }

    fn stall(&mut self) -> Stall {
        let (sender, receiver) = mpsc::channel();
        let receiver = Mutex::new(receiver);
        let wait = move |_, _| receiver.lock().unwrap().recv().unwrap_or_default();
        self.queue().enqueue(ClCommand::notify(&ClBuffer::<u8>::zeroed(1), wait)).unwrap();
        Stall(sender)
    }

    fn take_errors(&mut self) -> Vec<ClError> {
        std::mem::take(&mut self.app().world_mut().resource_mut::<Errors>().0)
    }

    /// Asserts that exactly one error has come, and that it has all of `words`.
    #[track_caller]
    fn expect_error(&mut self, words: &[&str]) -> ClError {
        let errors = self.take_errors();
        let [error] = &errors[..] else {
            panic!("expected one error with {words:?}, got {errors:#?}")
        };
        assert!(
            words.iter().all(|word| error.to_string().contains(word)),
            "{words:?} not all in: {error}"
        );
        error.clone()
    }

    /// Runs frames until something that happens on another thread has happened.
    #[track_caller]
    fn step_until(&mut self, mut done: impl FnMut(&mut App) -> bool) {
        let started = Instant::now();
        while !done(self.app()) {
            assert!(
                started.elapsed() < Duration::from_secs(60),
                "gave up: {:#?}",
                self.take_errors()
            );
            std::thread::sleep(Duration::from_millis(5));
            self.app().step();
        }
    }

    fn has_errors(&mut self) -> bool {
        !self.app().world().resource::<Errors>().0.is_empty()
    }
}

impl TestApp for App {
    fn app(&mut self) -> &mut App {
        self
    }
}

/// Appends a digit to a number, so that the number spells out which launches ran in what order.
pub const APPEND: &str =
    "kernel void append(global ulong* log, uint digit) { *log = *log * 10 + digit; }";

pub fn append(
    program: &Handle<ClProgram>,
    log: &ClBuffer<u64>,
    digit: u32,
) -> (ClKernel, KernelArgs) {
    (
        ClKernel::new(program.clone(), "append"),
        KernelArgs::new().with("log", log).with("digit", digit),
    )
}

pub const COUNT: &str = "kernel void count(global uint* n) { *n += 1; }";

/// An entity that counts its launches.
pub fn counter(app: &mut App, run: ClRun) -> ClBuffer<u32> {
    let (program, count) = (app.program(COUNT), ClBuffer::zeroed(1));
    app.spawn((ClKernel::new(program, "count"), KernelArgs::new().with("n", &count), run));
    count
}
