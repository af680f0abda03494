//! Bodies of every shape and of mixed sizes, dropped in a heap on a heightfield.

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use fastrand::Rng;
use harness::Stepping;

use super::{Row, Run, bodies, check, physics::physics_app};

/// While most are still falling.
const UNTIMED_FRAMES: u32 = 120;
/// Every shape fits a ball a metre wide, and the largest scale is this.
const PITCH: f32 = 1.6;
const TERRAIN_POINTS: usize = 257;

fn shapes(random: &mut Rng) -> [BodyShape; 6] {
    let rock = SimHull::new((0..16).map(|_| 0.5 * direction(random)));
    let tee = BodyShape::compound([
        (Cuboid::new(0.7, 0.2, 0.2), Transform::from_xyz(0.0, 0.2, 0.0)),
        (Cuboid::new(0.2, 0.5, 0.2), Transform::from_xyz(0.0, -0.15, 0.0)),
    ]);
    [
        Cuboid::new(0.8, 0.3, 0.5).into(),
        Sphere::new(0.35).into(),
        Capsule3d::new(0.2, 0.6).into(),
        Cylinder::new(0.3, 0.6).into(),
        rock.into(),
        tee,
    ]
}

fn direction(random: &mut Rng) -> Vec3 {
    (vec3(random.f32(), random.f32(), random.f32()) - 0.5).normalize_or(Vec3::Y)
}

pub(super) fn measure(run: &Run) -> Result<Vec<Row>> {
    let (mut app, mut random) = (physics_app()?, Rng::with_seed(run.options.seed.into()));
    // A block half as tall as it is wide.
    let side = (2.0 * run.count as f32).cbrt().ceil() as u32;
    let width = 2.0 * PITCH * side as f32 + 20.0;
    let height_at = |at: Vec2| {
        1.5 * at.length_squared() / width + 0.4 * (0.5 * at.x).sin() * (0.4 * at.y).cos() - 1.5
    };
    let point = |index: usize| {
        let cell = vec2((index % TERRAIN_POINTS) as f32, (index / TERRAIN_POINTS) as f32);
        (cell / (TERRAIN_POINTS - 1) as f32 - 0.5) * width
    };
    let heights = Vec::from_iter((0..TERRAIN_POINTS.pow(2)).map(point).map(height_at));
    let terrain = Heightfield::new(Vec2::splat(width), TERRAIN_POINTS, heights)?;
    app.world_mut().spawn(SimCollider::from(terrain));

    let shapes = shapes(&mut random);
    let mut sets = shapes.map(|shape| (SimBody::new(shape), BodySet::default()));
    for index in 0..run.count {
        let cell = uvec2(index % side, index / side % side).as_vec2();
        let (at, layer) = ((cell - side as f32 / 2.0) * PITCH, index / (side * side));
        sets[random.usize(..sets.len())].1.add(Transform {
            translation: vec3(at.x, height_at(at) + PITCH * (layer + 1) as f32, at.y),
            rotation: Quat::from_scaled_axis(3.0 * direction(&mut random)),
            scale: Vec3::splat(PITCH * 0.25_f32.powf(random.f32())),
        });
    }
    let sets = sets.map(|set| app.world_mut().spawn(set).id());
    app.settle()?;
    (0..UNTIMED_FRAMES).for_each(|_| app.step());
    let mut result = bodies::time(run, &mut app, run.count as usize)?;

    let simulation = app.world().resource::<BodySimulation>();
    let (awake, pairs, substeps) = (simulation.awake(), simulation.pairs(), simulation.substeps());
    let mut members = Vec::new();
    for set in sets {
        members.extend(bodies::step_and_read(&mut app, set)?);
    }
    check(members.len() == run.count as usize, "bodies were lost")?;
    // A compound's origin can be at its surface, and the triangles cut the bumps.
    let is_above = |state: &&BodyState| state.position.y > height_at(state.position.xz()) - 0.1;
    let sunk = members.len() - members.iter().filter(is_above).count();
    if sunk > 0 {
        result.failed_check = Some(format!("{sunk} bodies are under the ground"));
    }
    Ok(vec![(result, Some((format!("{awake} awake, {pairs} pairs, {substeps} substeps"), true)))])
}
