//! The pixels of fluids and grains.

use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_opencl::prelude::*;
use harness::{FRAME, MatterLab, Stepping};

use crate::{basin::scatter, stage::*, support::*};

/// With one drop of water, which moves right by 4 pixels a step.
fn stage_with_drop() -> (Stage, Entity) {
    let mut stage = Stage::new(SIDE);
    stage.app.set_spacing(8.0);
    stage.app.world_mut().resource_mut::<SimGravity>().set(Vec3::ZERO).unwrap();
    let drop = scatter(&mut stage.app, Fluid::water(), [[at(8.0, 8.0).xyz(), Vec3::X * 240.0]]);
    stage.app.settle().unwrap();
    (stage, drop)
}

#[test]
fn matter_is_drawn_between_its_last_two_steps() {
    let (mut stage, drop) = stage_with_drop();
    stage.app.world_mut().entity_mut(drop).insert(square(4.0, Vec3::Y));
    // A quarter of the way through the third step, and then three quarters.
    for (frames, left) in [(3.25, 6 + 9), (0.5, 6 + 11)] {
        stage.app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME.mul_f64(frames))).step();
        stage.app.insert_resource(TimeUpdateStrategy::ManualDuration(default()));
        assert_picture(&stage.picture(), patch([left, 6], 4, Vec3::Y));
    }
}

#[test]
fn a_style_on_a_fluid_is_coloured_by_speed_follows_edits_and_can_be_taken_off() {
    let (mut stage, drop) = stage_with_drop();
    stage.app.steps(2);
    stage.app.world_mut().resource_mut::<Time<Virtual>>().pause();
    let as_water = stage.picture();
    assert!(as_water.total_light().z > 0.0);

    let colors = vec![(0.0, LinearRgba::RED), (960.0, LinearRgba::GREEN)];
    let style = ParticleStyle { colors, ..square(4.0, Vec3::ONE) };
    stage.app.world_mut().entity_mut(drop).insert(style);
    assert_picture(&stage.picture(), patch([10, 6], 4, vec3(0.75, 0.25, 0.0)));
    stage.app.component::<ParticleStyle>(drop).size = 2.0;
    assert_picture(&stage.picture(), patch([11, 7], 2, vec3(0.75, 0.25, 0.0)));

    stage.app.component::<ParticleStyle>(drop).size = f32::NAN;
    stage.app.steps(3);
    assert_eq!(stage.app.expect_error(&["ParticleStyle.size", "NaN"]).entity, Some(drop));
    assert_picture(&stage.picture(), |_| Vec3::ZERO);
    stage.app.world_mut().entity_mut(drop).remove::<ParticleStyle>();
    assert_eq!(stage.picture().data, as_water.data);
}

#[test]
fn matter_that_waits_for_its_kernels_is_no_error() {
    let mut stage = Stage::new(SIDE);
    stage.app.fill_box(Fluid::water(), Vec3::ZERO, Vec3::ONE);
    stage.app.fill_box(Grains::sand(), Vec3::Y, Vec3::ONE);
    stage.app.steps(3);
    assert_eq!(stage.app.take_errors(), []);
}
