//! One-off work whose answer is known, and checks of everything else that comes back.

use bevy::prelude::*;
use bevy_opencl::{ClErrorKind, prelude::*, runtime::Error};
use fastrand::Rng;

use super::props::Props;

/// Its entity is despawned when this result comes.
#[derive(Component, Debug)]
pub struct Expected(Vec<u32>);

/// Each of its entity's results counts up by one.
#[derive(Component)]
pub struct Ramp;

#[derive(Resource)]
pub struct Ledger {
    /// Counts its launches for the whole run, on whichever queue and device.
    counter: ClBuffer<u32>,
    launches: u32,
    /// Results that were checked.
    pub results: u64,
    /// Answers can be wrong after a driver call has failed.
    pub is_strict: bool,
}

pub fn plugin(app: &mut App) {
    app.insert_resource(Ledger {
        counter: ClBuffer::zeroed(1),
        launches: 0,
        results: 0,
        is_strict: true,
    });
    app.add_observer(check_result).add_observer(start_over);
    check_finite(app, |data: &ParticleData| data.particles.iter().map(|it| it.position).sum());
    check_finite(app, |data: &MatterData| data.particles.iter().map(|it| it.position).sum());
    check_finite(app, |data: &ClothData| data.positions.iter().sum());
    check_finite(app, |data: &BodySetData| data.members.iter().map(|it| it.1.position).sum());
    check_finite(app, |data: &NBodyData| data.state.get(0).map_or(Vec3::ZERO, |it| it.position));
    app.add_systems(Last, |bodies: Query<&BodyState>| {
        bodies.iter().for_each(|body| assert!(body.position.is_finite(), "{body:?}"));
    });
}

fn check_finite<E: Event>(app: &mut App, sum: fn(&E) -> Vec3) {
    app.add_observer(move |event: On<E>, mut ledger: ResMut<Ledger>| {
        assert!(sum(&event).is_finite(), "{} is not finite", std::any::type_name::<E>());
        ledger.results += 1;
    });
}

fn check_result(
    result: On<ClResult>,
    recipients: Query<(Option<&Expected>, Has<Ramp>)>,
    mut ledger: ResMut<Ledger>,
    mut commands: Commands,
) {
    let Ok((expected, is_ramp)) = recipients.get(result.entity) else { return };
    let values = result.slice::<u32>().unwrap();
    if let Some(expected) = expected {
        assert!(!ledger.is_strict || values == expected.0, "{values:?} is not {expected:?}");
        commands.entity(result.entity).despawn();
    }
    let must_count = is_ramp && ledger.is_strict;
    assert!(!must_count || values.windows(2).all(|pair| pair[0] + 1 == pair[1]), "{values:?}");
    ledger.results += 1;
}

/// A loss takes the commands in flight with it.
fn start_over(
    _: On<ClDeviceLost>,
    waiting: Query<Entity, With<Expected>>,
    mut ledger: ResMut<Ledger>,
    mut commands: Commands,
) {
    waiting.iter().for_each(|entity| commands.entity(entity).despawn());
    (ledger.counter, ledger.launches) = (ClBuffer::zeroed(1), 0);
}

/// Sorts something, or launches the counter and reads it.
pub fn ask(world: &mut World, side: Option<&ClSideQueue>, rng: &mut Rng) {
    let kernel = world.resource::<Props>().kernel("count");
    let recipient = world.spawn_empty().id();
    let expected = world.resource_scope(|world, mut ledger: Mut<Ledger>| {
        let mut ask = |queue: &mut ClQueue| {
            if rng.bool() {
                let len = rng.usize(..3000);
                let mut keys = Vec::from_iter((0..len).map(|_| rng.u32(..)));
                queue.sort(keys.clone(), recipient).ok()?;
                keys.sort_unstable();
                return Some(keys);
            }
            let args = KernelArgs::new().with("n", &ledger.counter);
            queue.launch(&kernel, &WorkSize::default(), &args).ok()?;
            ledger.launches += 1;
            queue.read(&ledger.counter, recipient).ok().map(|()| vec![ledger.launches])
        };
        let mut queue = world.resource_mut::<ClQueue>();
        match side {
            Some(side) => ask(&mut queue.on(side)),
            None => ask(&mut queue),
        }
    });
    match expected {
        Some(expected) => _ = world.entity_mut(recipient).insert(Expected(expected)),
        None => _ = world.despawn(recipient),
    }
}

pub fn unanswered(world: &mut World) -> usize {
    world.query::<&Expected>().iter(world).count()
}

/// Whether random play can cause it with nothing being wrong.
pub fn is_fair(error: &ClError) -> bool {
    match &error.kind {
        ClErrorKind::Build { log, .. } => log.contains("a typo"),
        ClErrorKind::SwitchRefused(Error::NoSuchDevice { .. })
        | ClErrorKind::Runtime(Error::DeviceLost(_))
        | ClErrorKind::Backlog => true,
        // What a joint, a pin or a snapshot refers to has gone.
        ClErrorKind::Invalid { field, problem } => {
            field.ends_with("Snapshot") && problem.contains("no entity")
                || problem.contains("which is gone")
        }
        _ => false,
    }
}
