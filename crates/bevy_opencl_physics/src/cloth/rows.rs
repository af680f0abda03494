//! Chooses the substeps, and turns each cloth's values into what kernels use.

use std::f32::consts::{PI, TAU};

use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, ClQueue, ClTable, KernelArgs};
use bevy_opencl_world::{Samples, SimClock, SimGravity, SimWorld};
use bytemuck::{Pod, Zeroable};

use super::{
    ClothControl, ClothSimulation, pins::PinRow, program::Program, shape::Form, simulation::Member,
    store::Store,
};
use crate::rigid::Coupling;

/// It matches `springs.clh`.
const LINK_STIFFNESS: f32 = 1.4;
/// The shortest and the longest substep that is chosen, in seconds.
const SUBSTEPS: [f32; 2] = [1.0 / (60.0 * 64.0), 1.0 / (60.0 * 16.0)];
/// The longest among rigid bodies. The inertia that a load gives its cloth grows with the square.
const LOADED_SUBSTEP: f32 = 1.0 / (60.0 * 32.0);
/// A link firms up past this many times [`Cloth::stretch`](super::Cloth::stretch). The cloth's own
/// weight strains none by more than twice that.
const STRAIN_LIMIT: f32 = 2.2;
/// With less, a load would give its cloth more inertia than it has itself.
const LEAST_STRAIN_LIMIT: f32 = 0.04;
/// A knot gains up to this share of the heaviest cloth's mass, which is enough to catch that.
const MOST_GAINED_SHARE: f32 = 0.1;
/// The limits of that as a factor on its own mass. Rigid bodies can need the greater.
const MOST_GAINS: [f32; 2] = [16.0, 1e5];
const AIR_DENSITY: f32 = 1.2;
/// In radians a second, of a soft body's volume at its stiffest.
const VOLUME_RATE: f32 = 400.0;
/// The damping ratio of a soft body's wobble.
const WOBBLE_DAMPING: f32 = 0.15;
/// The most radians that either takes in a substep.
const FASTEST_MODE: f32 = 0.4;

/// Stiffnesses are in units of the substep.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Row {
    /// Of its entity.
    place: Vec4,
    /// The velocity that the frame's first step adds.
    kick: Vec4,
    rest_center: Vec4,
    /// Of its knots.
    first: u32,
    count: u32,
    form: u32,
    layers: u32,
    /// Where its shape and its knots' grips start among the shapes.
    knots: u32,
    grips: u32,
    meets_cloth: u32,
    feels_fields: u32,
    /// What a link gives each of its ends, in kilograms.
    unit_mass: f32,
    /// Of its links, as a share of the stiffest that is stable.
    stiffness: f32,
    shear: f32,
    bend: f32,
    strain_limit: f32,
    /// From colliders.
    clearance: f32,
    /// The air's acceleration, over the square of the speed.
    drag: f32,
    edge: f32,
    frictions: Vec2,
    size: f32,
    volume: f32,
    shape_stiffness: f32,
    /// How many seconds ahead a soft body's shape is fitted.
    shape_lead: f32,
    volume_stiffness: f32,
    first_pin: u32,
    /// A knot that is pinned to something other than a body, or `u32::MAX`.
    anchor: u32,
    most_firmness: f32,
    padding: [u32; 2],
}

#[derive(Resource, Default)]
pub(super) struct Tables {
    /// Whether they describe the store.
    pub are_current: bool,
    pub cloths: ClTable<Row>,
    /// Shapes, grips and skins. Each is whole vectors long, so that all are aligned.
    pub shapes: Samples,
    pub pins: ClTable<PinRow>,
    /// The rows of the soft bodies, how many there are, and what is measured of each row.
    pub solid_rows: ClTable<u32>,
    pub solid_count: usize,
    pub solids: ClTable<[Vec4; 4]>,
    /// Of the knots that collide with knots, if any do.
    pub largest_radius: Option<f32>,
    /// How often contacts have been listed in this frame.
    pub listings: u32,
}

impl Tables {
    /// `CLOTH_PARAMETERS`.
    pub fn args(&self, store: &Store) -> KernelArgs {
        self.row_args().with("owners", &store.owners)
    }

    pub fn row_args(&self) -> KernelArgs {
        KernelArgs::new().with("cloths", self.cloths.buffer()).with("shapes", self.shapes.buffer())
    }
}

impl Member {
    /// The substep at which the stiffest links give it the stretch that it should have.
    fn ideal_substep(&self) -> f32 {
        let shape = &self.shape;
        let weight_above = SimGravity::STANDARD * self.mean_weight() * shape.net.size / shape.edge;
        (2.0 * self.material.cloth.stretch * LINK_STIFFNESS * shape.edge / weight_above).sqrt()
    }

    /// The stiffness of its bends in a substep of a second.
    fn rigidity(&self) -> f32 {
        let (bend, edge) = (self.material.cloth.bend, self.shape.edge);
        SimGravity::STANDARD * self.mean_weight() * bend.powi(3) / edge.powi(4)
    }

    /// The longest at which it stretches and bends as it should.
    fn longest_substep(&self) -> f32 {
        self.ideal_substep().min((self.shape.most_bend / self.rigidity()).sqrt())
    }

    fn mean_weight(&self) -> f32 {
        // A rope's two ends weigh as much as one knot.
        let ends = usize::from(matches!(self.shape.net.form, Form::Rope { .. }));
        self.shape.weight / (self.shape.count() - ends) as f32
    }

    /// Without its places in other tables.
    fn row(&self, dt: f32) -> Row {
        let (shape, cloth, solid) = (&*self.shape, self.material.cloth, self.material.solid);
        let size = shape.net.size;
        let (form, usual_mass, area_in_wind, clearance) = match shape.net.form {
            Form::Sheet => (0, 0.2 * shape.area, shape.area, cloth.thickness / 2.0),
            Form::Rope { radius } => {
                (1, 600.0 * PI * radius * radius * size, 2.0 * radius * size, radius)
            }
            Form::Solid => {
                (2, 100.0 * shape.volume.abs(), 0.75 * shape.area, cloth.thickness / 2.0)
            }
        };
        let mass = cloth.mass.unwrap_or(usual_mass).max(1e-9);

        let wobble = (TAU * solid.frequency).min(FASTEST_MODE / dt);
        Row {
            place: self.track.now.translation.extend(0.0),
            rest_center: shape.center.extend(0.0),
            first: self.first.unwrap_or(0) as u32,
            count: shape.count() as u32,
            form,
            layers: self.material.layers.0,
            meets_cloth: cloth.self_collision.into(),
            unit_mass: mass / shape.weight,
            stiffness: (dt / self.ideal_substep()).powi(2).min(1.0),
            shear: cloth.shear,
            bend: self.rigidity() * dt * dt,
            strain_limit: (STRAIN_LIMIT * cloth.stretch).max(LEAST_STRAIN_LIMIT),
            clearance,
            drag: 0.5 * AIR_DENSITY * cloth.drag * area_in_wind / mass,
            edge: shape.edge,
            frictions: self.material.frictions,
            size,
            volume: shape.volume,
            shape_stiffness: (wobble * dt).powi(2),
            shape_lead: 2.0 * WOBBLE_DAMPING / wobble.max(TAU),
            volume_stiffness: solid.volume_stiffness * (VOLUME_RATE * dt).min(FASTEST_MODE).powi(2),
            ..Row::zeroed()
        }
    }
}

pub(super) fn upload(
    (mut simulation, mut tables): (ResMut<ClothSimulation>, ResMut<Tables>),
    (mut queue, program): (ResMut<ClQueue>, Res<Program>),
    mut controls: Query<&mut ClothControl>,
    (clock, world, coupling): (Res<SimClock>, Res<SimWorld>, Coupling),
) -> Result<(), ClErrorKind> {
    let (ClothSimulation { members, settings, substeps, .. }, tables) =
        (&mut *simulation, &mut *tables);
    tables.are_current = false;
    if members.is_empty() {
        *tables = default();
        return Ok(());
    }
    let step = clock.step().as_secs_f32();
    let longest = if coupling.has_bodies() { LOADED_SUBSTEP } else { SUBSTEPS[1] };
    let ideal = members.iter().map(Member::longest_substep).fold(longest, f32::min);
    *substeps = settings.substeps.unwrap_or((step / ideal.max(SUBSTEPS[0]) - 0.01).ceil() as u32);

    tables.shapes.drop_unused();
    let will_step = clock.steps_due() > 0 && program.is_built(&queue);
    let (mut rows, mut first_pin, field_layers) = (Vec::new(), 0, world.pushing_layers().0);
    for member in &*members {
        let control = controls.get_mut(member.entity).ok().filter(|_| will_step);
        let kick = control.map(|mut it| std::mem::take(&mut it.bypass_change_detection().kick));
        let kick = kick.unwrap_or_default();
        let checked =
            ClErrorKind::require_range("ClothControl's velocity", kick.to_array(), -1e4..=1e4);
        let checked = checked.map_err(|error| queue.report(Some(member.entity), error));
        rows.push(Row {
            kick: checked.map_or(Vec4::ZERO, |()| kick.extend(0.0)),
            knots: tables.shapes.place(&member.shape.block),
            grips: member.grip_of.as_ref().map_or(u32::MAX, |block| tables.shapes.place(block)),
            feels_fields: u32::from(member.material.layers.0 & field_layers != 0),
            first_pin,
            anchor: (member.grips.iter().flatten().find_map(|grip| grip.anchor(&coupling)))
                .map_or(u32::MAX, |knot| knot as u32),
            ..member.row(step / *substeps as f32)
        });
        first_pin += member.grips.len() as u32;
    }
    let heaviest = rows.iter().zip(&*members).map(|(row, it)| row.unit_mass * it.shape.weight);
    let load = if coupling.has_bodies() { f32::INFINITY } else { heaviest.fold(0.0, f32::max) };
    for (row, member) in rows.iter_mut().zip(&*members) {
        let gain = MOST_GAINED_SHARE * load / (row.unit_mass * member.mean_weight());
        row.most_firmness = gain.clamp(MOST_GAINS[0], MOST_GAINS[1]) / row.stiffness;
    }
    let colliding = members.iter().filter(|member| member.material.cloth.self_collision);
    tables.largest_radius = colliding.map(|member| member.shape.largest_radius).reduce(f32::max);
    let solids = members.iter().zip(0..).filter(|(it, _)| it.shape.net.form == Form::Solid);
    let solid_rows = Vec::from_iter(solids.map(|(_, row)| row));
    tables.solid_count = solid_rows.len();
    tables.solid_rows.upload(&mut queue, solid_rows)?;
    tables.solids.fit(&queue, rows.len());
    tables.cloths.upload(&mut queue, rows)?;
    tables.shapes.upload(&mut queue)?;
    tables.are_current = true;
    Ok(())
}
