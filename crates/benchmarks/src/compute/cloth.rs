//! Cloths that fall over colliders and onto the floor, where they fold on themselves.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use harness::{ClothLab, MatterLab, Stepping, grid_stretch};

use super::{
    Row, Run, check,
    physics::{Frames, physics_app},
};

pub const CLOTH_SIDE: u32 = 64;
/// In metres.
const SIZE: f32 = 2.0;
/// They have reached their colliders by then.
const WARM_UP_FRAMES: usize = 20;
/// The frames between checks of the quality.
const CHECK_PERIOD: u32 = 25;
const MOST_STRETCH: f32 = 0.02;
const TARGET_MS: f64 = 4.0;

pub(super) fn measure(run: &Run) -> Result<Vec<Row>> {
    let mut app = physics_app()?;
    app.build_cloth_kernels();
    app.floor();
    let grid = Cloth::grid(Vec2::splat(SIZE), UVec2::splat(run.options.cloth_side))?;
    let (mesh, columns) = (app.world_mut().add_asset::<Mesh>(grid), run.count.isqrt());
    let cloths = Vec::from_iter((0..run.count).map(|nth| {
        let place = 1.5 * SIZE * uvec3(nth % columns, 0, nth / columns).as_vec3();
        let collider: SimCollider = match nth % 3 {
            0 => Sphere::new(0.4).into(),
            1 => Cuboid::new(0.6, 0.8, 0.6).into(),
            _ => Capsule3d::new(0.2, 0.4).into(),
        };
        app.world_mut().spawn((collider, Transform::from_translation(place.with_y(0.4))));
        let turn = Quat::from_rotation_y(nth as f32) * Quat::from_rotation_x(0.1 - FRAC_PI_2);
        let above = Transform::from_translation(place.with_y(1.0)).with_rotation(turn);
        app.world_mut().spawn((Cloth::default(), Mesh3d(mesh.clone()), above)).id()
    }));

    (0..WARM_UP_FRAMES).for_each(|_| app.step());
    let (mut frames, mut worst) = (Frames::default(), 0.0_f32);
    for frame in 1..=run.options.frames {
        frames.time(&mut app);
        if frame % CHECK_PERIOD == 0 || frame == run.options.frames {
            let all = app.step_and_read_cloths(&cloths);
            let is_above = all.iter().flat_map(|it| &it.positions).all(|place| place.y > 0.0);
            check(is_above, "cloth left the floor")?;
            check(
                app.world().resource::<ClothSimulation>().crowded() == 0,
                "contacts were left out",
            )?;
            let stretch: f32 = all.iter().map(|it| grid_stretch(&it.positions, SIZE)).sum();
            worst = worst.max(stretch / all.len() as f32);
        }
    }
    let substeps = app.world().resource::<ClothSimulation>().substeps();
    let quality = format!("mean stretch up to {:.2}%, {substeps} substeps", 100.0 * worst);
    check(worst <= MOST_STRETCH, &quality)?;
    let result = frames.measurement(run, cloths.len());
    let verdict = (format!("{quality}; target {TARGET_MS} ms"), result.median_ms <= TARGET_MS);
    Ok(vec![(result, Some(verdict))])
}
