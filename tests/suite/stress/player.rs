//! A system that does something random in every frame.

use std::time::Duration;

use bevy::{prelude::*, render::render_resource::Extent3d};
use bevy_opencl::{
    prelude::*,
    render::Rasterizer,
    runtime::{Device, ProgramCache},
};
use fastrand::Rng;

use super::{
    actors::{self, Actor, Director},
    ledger,
    props::Props,
};
use crate::devices::sub_device;

const MOST_ACTORS: usize = 20;
/// A device that is lost again any sooner may be given up.
const FRAMES_BETWEEN_LOSSES: u64 = 700;
/// How long the game stays on one core, which is slow.
const FRAMES_ON_A_CORE: u64 = 20;

#[derive(Resource)]
pub struct Player {
    pub is_playing: bool,
    /// The frames from one change of device to the next.
    pub switch_period: u64,
    pub switches: u64,
    pub losses: u64,
    rng: Rng,
    frames: u64,
    /// When the device last changed.
    changed_in: u64,
    core: Device,
    side: Option<ClSideQueue>,
}

#[derive(Resource, Default)]
struct Saves {
    bodies: Option<BodySnapshot>,
    cloth: Option<ClothSnapshot>,
    matter: Option<MatterSnapshot>,
    masses: Option<NBodyData>,
}

pub fn add_player(app: &mut App, seed: u64) {
    app.insert_resource(Player {
        is_playing: false,
        switch_period: u64::MAX,
        switches: 0,
        losses: 0,
        rng: Rng::with_seed(seed),
        frames: 0,
        changed_in: 0,
        core: sub_device(),
        side: None,
    });
    app.init_resource::<Saves>().add_systems(Update, play);
    app.add_observer(|it: On<BodiesSaved>, mut to: ResMut<Saves>| to.bodies = Some(it.0.clone()));
    app.add_observer(|it: On<ClothSaved>, mut to: ResMut<Saves>| to.cloth = Some(it.0.clone()));
    app.add_observer(|it: On<MatterSaved>, mut to: ResMut<Saves>| to.matter = Some(it.0.clone()));
    app.add_observer(|it: On<NBodyData>, mut to: ResMut<Saves>| to.masses = Some(it.clone()));
    app.add_observer(|_: On<ClDeviceChanged>, mut player: ResMut<Player>| {
        (player.switches, player.changed_in) = (player.switches + 1, player.frames);
    });
    // A snapshot spawns entities of its own.
    app.add_observer(|added: On<Add<Matter>>, mut commands: Commands| {
        commands.entity(added.entity).try_insert(Actor::Matter);
    });
}

fn play(world: &mut World) {
    world.resource_scope(|world, mut player: Mut<Player>| {
        if player.is_playing {
            player.frames += 1;
            player.act(world);
            player.change_device(world);
        }
    });
}

impl Player {
    fn director<'a>(&'a mut self, world: &'a mut World) -> Director<'a> {
        let side = self.side.clone().filter(|_| self.rng.u32(..3) == 0);
        Director { props: world.resource::<Props>().clone(), world, rng: &mut self.rng, side }
    }

    pub fn spawn_one_of_each(world: &mut World) {
        world.resource_scope(|world, mut player: Mut<Self>| {
            for kind in Actor::kinds(world) {
                player.director(world).spawn(*kind);
            }
        });
    }

    /// Leaves time running at its usual pace.
    pub fn stop(world: &mut World) {
        let mut player = world.resource_mut::<Self>();
        (player.is_playing, player.side) = (false, None);
        resume(world);
        world.resource_mut::<Time<Virtual>>().set_relative_speed(1.0);
    }

    /// Stops, and clears the scene.
    pub fn tidy_up(world: &mut World) {
        Self::stop(world);
        actors::all(world).into_iter().for_each(|(entity, _)| _ = world.try_despawn(entity));
        world.resource::<Props>().clone().reset(world);
        world.insert_resource(Saves::default());
    }

    fn act(&mut self, world: &mut World) {
        if self.rng.u32(..4) == 0 {
            resume(world);
        }
        for _ in 0..self.rng.u32(..4) {
            let all = actors::all(world);
            let (is_full, actor) = (all.len() >= MOST_ACTORS, self.rng.choice(all));
            let mut director = self.director(world);
            match (director.rng.u32(..100), actor) {
                (..16, _) if !is_full => {
                    let kind = *director.rng.choice(Actor::kinds(director.world)).unwrap();
                    director.spawn(kind);
                }
                (..26, Some((entity, _))) => _ = world.despawn(entity),
                (..76, Some((entity, kind))) => director.poke(entity, kind),
                (..84, _) => ledger::ask(director.world, director.side.as_ref(), director.rng),
                (..88, _) => director.props.reload(director.world, director.rng),
                (..91, _) => self.save_or_restore(world),
                _ => self.change_setting(world),
            }
        }
    }

    fn save_or_restore(&mut self, world: &mut World) {
        let saves = std::mem::take(&mut *world.resource_mut::<Saves>());
        match saves.bodies.filter(|_| self.rng.bool()) {
            Some(saved) => world.resource_mut::<BodySimulation>().restore(saved),
            None => world.resource_mut::<BodySimulation>().save(),
        }
        match saves.cloth.filter(|_| self.rng.bool()) {
            Some(saved) => world.resource_mut::<ClothSimulation>().restore(saved),
            None => world.resource_mut::<ClothSimulation>().save(),
        }
        match saves.matter.filter(|_| self.rng.bool()) {
            Some(saved) => world.resource_mut::<MatterSimulation>().restore(saved),
            None => world.resource_mut::<MatterSimulation>().save(),
        }
        if let Some(saved) = saves.masses {
            world.query::<&mut NBody>().iter_mut(world).for_each(|mut it| it.restore(&saved.state));
        }
    }

    fn change_setting(&mut self, world: &mut World) {
        let rng = &mut self.rng;
        let canvas = world.resource::<Props>().canvas.clone();
        match (rng.u32(..14), canvas) {
            (0, _) => world.resource_mut::<ClQueue>().set_paused(true),
            (1, _) => world.resource_mut::<Time<Virtual>>().pause(),
            (2, _) => {
                world.resource_mut::<Time<Virtual>>().set_relative_speed(0.2 + 1.3 * rng.f32())
            }
            (3, _) => {
                let mut settings = world.resource_mut::<ClSettings>();
                settings.max_frames_in_flight = rng.usize(1..4);
                settings.results = if rng.u32(..4) == 0 {
                    ResultTiming::SameFrame
                } else {
                    ResultTiming::NextFrame
                };
            }
            (4, _) => {
                let step = Duration::from_secs(1) / rng.u32(40..70);
                world.resource_mut::<SimClock>().set_step(step).unwrap();
            }
            (5, _) => {
                world.resource_mut::<SimGravity>().set(Vec3::NEG_Y * 12.0 * rng.f32()).unwrap()
            }
            (6, _) => set_substeps(world, rng.u32(1..5)),
            (7, _) => {
                let device = world.resource::<ClContext>().device().cloned();
                self.side = device.filter(|_| rng.bool()).map(ClSideQueue::new);
            }
            // Few enough that the core's context is not opened over and over.
            (8, _) if self.frames % self.switch_period < 100 && self.side.is_none() => {
                self.side = Some(ClSideQueue::new(self.core.clone()));
            }
            (9, _) if rng.u32(..4) == 0 => {
                // Simulations that have nothing left let go of everything.
                let kind = *rng.choice(Actor::kinds(world)).unwrap();
                let doomed = actors::all(world).into_iter().filter(|(_, actor)| *actor == kind);
                doomed.for_each(|(entity, _)| _ = world.despawn(entity));
            }
            (10, Some(_)) => {
                let rasterizers = [Rasterizer::Auto, Rasterizer::Splats, Rasterizer::Quads];
                world.resource_mut::<ClRenderSettings>().rasterizer =
                    rng.choice(rasterizers).unwrap();
            }
            (11.., Some(canvas)) => {
                let size = Extent3d { width: rng.u32(1..64), height: rng.u32(1..64), ..default() };
                world.resource_mut::<Assets<Image>>().get_mut(&canvas.0).unwrap().resize(size);
                // Or Bevy gives a new camera the new size a frame ahead of the others, and fails.
                world
                    .query::<&mut Projection>()
                    .iter_mut(world)
                    .for_each(|mut it| it.set_changed());
            }
            _ => {}
        }
    }

    /// Takes each way of changing the device in turn.
    fn change_device(&mut self, world: &mut World) {
        let context = world.resource::<ClContext>().runtime().cloned();
        let mut settings = world.resource_mut::<ClSettings>();
        let age = self.frames - self.changed_in;
        let is_on_core = context.as_ref().is_some_and(|open| *open.device() == self.core);
        if is_on_core && age >= FRAMES_ON_A_CORE {
            settings.device = DeviceChoice::from_env();
        }
        if !self.frames.is_multiple_of(self.switch_period) {
            return;
        }
        match (self.frames / self.switch_period % 5, context) {
            (1, _) => settings.device = self.core.clone().into(),
            (2, Some(context)) if self.losses == 0 || age > FRAMES_BETWEEN_LOSSES => {
                self.losses += 1;
                context.abandon();
            }
            // Another cache takes a new context on the same device.
            (2 | 3, _) => {
                let limit = (256 << 20) + self.frames;
                settings.cache = ProgramCache::for_user().map(|cache| cache.with_limit(limit));
            }
            (4, _) => settings.device = "Voodoo2".into(),
            _ => {
                use bevy_opencl::Profiling::*;
                settings.profiling = self.rng.choice([On, Exact, Off]).unwrap();
            }
        }
    }
}

fn resume(world: &mut World) {
    world.resource_mut::<ClQueue>().set_paused(false);
    world.resource_mut::<Time<Virtual>>().unpause();
}

pub fn set_substeps(world: &mut World, substeps: u32) {
    world.resource_mut::<BodySettings>().substeps = Some(substeps);
    world.resource_mut::<ClothSettings>().substeps = Some(substeps);
    world.resource_mut::<MatterSettings>().substeps = Some(substeps);
}
