//! Every kind of entity, in small random forms, and what a game can do to each.

use avian3d::prelude::{Collider, ColliderDensity, RigidBody};
use bevy::{
    camera::Hdr,
    ecs::{component::Mutable, entity_disabling::Disabled},
    prelude::*,
    render::{
        render_resource::{Extent3d, TextureDimension, TextureFormat},
        storage::ShaderBuffer,
    },
};
use bevy_opencl::prelude::*;
use fastrand::Rng;

use super::{ledger::Ramp, props::Props};

#[derive(Component, Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    Kernel,
    /// Enough like kernels to be launched as one.
    Swarm,
    Points,
    Emitter,
    Collider,
    Field,
    Body,
    Joint,
    Set,
    Ray,
    Cloth,
    Matter,
    Probe,
    NBody,
    Avian,
    Output,
    Camera,
    Overlay,
}

use Actor as A;

impl Actor {
    const ALL: [Self; 18] = [
        A::Kernel,
        A::Swarm,
        A::Points,
        A::Emitter,
        A::Collider,
        A::Field,
        A::Body,
        A::Joint,
        A::Set,
        A::Ray,
        A::Cloth,
        A::Matter,
        A::Probe,
        A::NBody,
        A::Avian,
        A::Output,
        A::Camera,
        A::Overlay,
    ];

    /// The last three need a renderer.
    pub fn kinds(world: &World) -> &'static [Self] {
        let is_drawn = world.resource::<Props>().canvas.is_some();
        &Self::ALL[..Self::ALL.len() - if is_drawn { 0 } else { 3 }]
    }
}

pub fn all(world: &mut World) -> Vec<(Entity, Actor)> {
    let mut actors = world.query_filtered::<(Entity, &Actor), Allow<Disabled>>();
    actors.iter(world).map(|(entity, actor)| (entity, *actor)).collect()
}

/// The buffer that an entity's kernel fills.
#[derive(Component, Clone)]
struct Filled<T: bytemuck::Pod + Send + Sync>(ClBuffer<T>);

pub struct Director<'a> {
    pub world: &'a mut World,
    pub rng: &'a mut Rng,
    pub props: Props,
    pub side: Option<ClSideQueue>,
}

impl Director<'_> {
    fn vector(&mut self) -> Vec3 {
        vec3(self.rng.f32(), self.rng.f32(), self.rng.f32()) * 2.0 - 1.0
    }

    fn place(&mut self) -> Transform {
        Transform::from_translation(self.vector() * vec3(1.5, 1.0, 1.5) + Vec3::Y * 1.5)
            .with_rotation(Quat::from_scaled_axis(self.vector()))
    }

    fn put(&mut self, entity: Entity, bundle: impl Bundle) {
        self.world.entity_mut(entity).insert(bundle);
    }

    fn edit<C: Component<Mutability = Mutable>>(
        &mut self,
        entity: Entity,
        edit: impl FnOnce(&mut C),
    ) {
        edit(&mut self.world.get_mut::<C>(entity).unwrap());
    }

    fn any(&mut self, kind: Actor) -> Option<Entity> {
        let found = all(self.world).into_iter().filter(|(_, actor)| *actor == kind);
        self.rng.choice(Vec::from_iter(found)).map(|(entity, _)| entity)
    }

    pub fn spawn(&mut self, kind: Actor) -> Entity {
        let place = self.place();
        let entity = self.world.spawn((kind, place, Visibility::default())).id();
        self.dress(entity, kind);
        entity
    }

    /// Gives the entity its kind's components, in place of any that it has.
    fn dress(&mut self, entity: Entity, kind: Actor) {
        let (size, solid) = (0.3 + 0.4 * self.rng.f32(), self.props.solid.clone());
        match kind {
            A::Kernel => {
                let len = self.rng.usize(..2000);
                self.ramp(entity, ClBuffer::zeroed(len));
                self.put(entity, Ramp);
                self.side.clone().into_iter().for_each(|side| self.put(entity, side));
            }
            A::Swarm => {
                self.world.entity_mut(entity).despawn_children();
                for _ in 0..self.rng.u32(7..12) {
                    let member = self.world.spawn((Ramp, ChildOf(entity))).id();
                    self.ramp(member, ClBuffer::zeroed(16));
                }
            }
            A::Points => {
                let points = ClBuffer::<Vec4>::zeroed(self.rng.usize(..500));
                let blend = [ParticleBlend::Add, ParticleBlend::Alpha][self.rng.usize(..2)];
                self.fill(entity, "scatter", &points);
                self.put(entity, (ClParticles::new(&points), ParticleStyle { blend, ..default() }));
            }
            A::Emitter => {
                let emitter = ParticleEmitter(self.props.effect(self.rng));
                self.put(entity, (emitter, ParticleStats::default()));
            }
            A::Collider => {
                let collider = match self.rng.u32(..4) {
                    0 => SimCollider::from(solid),
                    1 => Heightfield::new(Vec2::ONE, 2, [0.0, size, 0.1, 0.0]).unwrap().into(),
                    2 => Cuboid::from_length(size).into(),
                    _ => Sphere::new(size).into(),
                };
                self.put(entity, (collider, ColliderLoad::default()));
            }
            A::Field => {
                let field = match self.rng.u32(..4) {
                    0 => ForceField::Wind { velocity: self.vector() * 5.0, drag: size },
                    1 => ForceField::Attractor { strength: 5.0, radius: size },
                    2 => crate::lab::eddies(3.0, size),
                    _ => ForceField::KillInside(KillRegion::Sphere {
                        center: Vec3::ZERO,
                        radius: size,
                    }),
                };
                self.put(entity, field);
            }
            A::Body => {
                let body = self.body();
                self.put(entity, (body, BodyContacts::default()));
            }
            A::Joint => {
                let Some(first) = self.any(A::Body) else { return };
                let second = self.any(A::Body).filter(|second| *second != first);
                let pivot = self.world.get::<Transform>(first).unwrap().translation;
                let joint = match self.rng.u32(..4) {
                    0 => SimJoint::fixed(first, second, pivot),
                    1 => SimJoint::hinge(first, second, pivot, Vec3::X),
                    2 => SimJoint::ball(first, second, pivot).breaking_at(500.0),
                    _ => SimJoint::distance(first, second, [pivot, pivot + Vec3::Y]),
                };
                self.put(entity, joint);
            }
            A::Set => {
                let members = BodySet::from_iter((0..self.rng.u32(..6)).map(|_| self.place()));
                let body = self.body();
                self.put(entity, (body, members));
            }
            A::Ray => self.put(entity, SimRay::new(10.0 * size)),
            A::Cloth => {
                let pin = ClothPin::at(Vec3::ZERO);
                let pin = self.any(A::Body).into_iter().fold(pin, ClothPin::to);
                let pins = ClothPins(Vec::from_iter(self.rng.bool().then_some(pin)));
                self.world.entity_mut(entity).remove::<(Rope, SimSoftBody)>();
                match self.rng.u32(..3) {
                    0 => self.put(entity, Rope::new([Vec3::ZERO, Vec3::X * size], 0.04)),
                    1 => self.put(entity, (SimSoftBody::default(), Mesh3d(solid))),
                    _ => self.put(entity, (Cloth::default(), Mesh3d(self.props.sheet.clone()))),
                }
                self.put(entity, pins);
            }
            A::Matter => {
                self.world.entity_mut(entity).remove::<(Fluid, Grains, MatterNozzle)>();
                match self.rng.u32(..3) {
                    0 => self.put(entity, Fluid::water()),
                    1 => self.put(entity, Fluid::honey()),
                    _ => self.put(entity, Grains::sand()),
                }
                match self.rng.u32(..4) {
                    0 => self.put(entity, MatterNozzle { radius: 0.2, speed: size }),
                    1 => self.put(entity, MatterFill::from_asset(solid)),
                    _ => self.put(entity, MatterFill::new(Cuboid::from_length(size + 0.2))),
                }
            }
            A::Probe => self.put(entity, MatterProbe::Sphere(Sphere::new(2.0 * size))),
            A::NBody => {
                let masses = Vec::from_iter((0..self.rng.u32(..40)).map(|_| self.mass()));
                self.put(entity, NBody::new(default(), masses));
            }
            A::Avian => {
                let body = [RigidBody::Dynamic, RigidBody::Static][self.rng.usize(..2)];
                let shapes = [Collider::sphere(size), Collider::cone(size, size)];
                let shape = self.rng.choice(shapes).unwrap();
                self.put(entity, (body, shape, ColliderDensity(500.0)));
            }
            A::Output => self.output(entity),
            A::Camera => self.camera(entity),
            A::Overlay => self.put(entity, ClOverlay),
        }
    }

    fn body(&mut self) -> SimBody {
        let (_, shape) = self.rng.choice(crate::yard::shapes()).unwrap();
        SimBody { is_kinematic: self.rng.u32(..8) == 0, ..SimBody::new(shape) }
    }

    fn mass(&mut self) -> PointMass {
        PointMass::new(self.vector(), self.vector(), 1e8)
    }

    fn fill<T: bytemuck::Pod>(
        &mut self,
        entity: Entity,
        kernel: &'static str,
        buffer: &ClBuffer<T>,
    ) {
        let args = KernelArgs::new().with(0, buffer).with("first", self.rng.u32(..1000));
        self.put(entity, (self.props.kernel(kernel), WorkSize::d1(buffer.len()), args));
    }

    fn ramp(&mut self, entity: Entity, values: ClBuffer<u32>) {
        self.fill(entity, "ramp", &values);
        // PoCL compiles a kernel again for each size of group.
        self.put(entity, WorkSize::d1(values.len()).with_local(&[1]).unwrap());
        self.put(entity, (ClReadback::every_frame(&values), Filled(values)));
    }

    fn output(&mut self, entity: Entity) {
        let side = self.rng.u32(1..9);
        let len = (side * side) as usize;
        let points = ClBuffer::<Vec4>::zeroed(3 * len);
        self.fill(entity, "scatter", &points);
        let size = Extent3d { width: 3 * side, height: side, ..default() };
        let format = TextureFormat::Rgba32Float;
        let image = Image::new_uninit(size, TextureDimension::D2, format, default());
        let storage = ShaderBuffer::with_size((3 * len * size_of::<Vec4>()) as u64, default());
        let mesh = self.world.add_asset(crate::lab::triangle_soup(vec![Vec3::ZERO; 3 * len]));
        let outputs = (
            ClTexture::new(self.world.add_asset(image), &points),
            ClStorage::new(self.world.add_asset(storage), &points),
            ClMesh::new(mesh.clone()).with(Mesh::ATTRIBUTE_POSITION, &points),
        );
        self.put(entity, (outputs, Mesh3d(mesh)));
    }

    fn camera(&mut self, entity: Entity) {
        let target = self.props.canvas.as_ref().unwrap().target();
        let camera = Camera { order: entity.index_u32() as isize, ..default() };
        self.put(entity, (camera, target, Hdr, Msaa::Off, Transform::from_xyz(0.0, 1.0, 6.0)));
        match self.rng.u32(..3) {
            0 => self.put(entity, Camera2d),
            _ => self.put(entity, Camera3d::default()),
        }
    }

    pub fn poke(&mut self, entity: Entity, kind: Actor) {
        match self.rng.u32(..12) {
            0 if kind != A::Camera => self.dress(entity, kind),
            1 => {
                let place = self.place();
                self.put(entity, place);
            }
            2 => self.edit(entity, Visibility::toggle_inherited_hidden),
            3 => {
                let layers = SimLayers([1, 1, 3, 2][self.rng.usize(..4)]);
                self.put(entity, layers);
            }
            // Avian and Bevy's cameras have their own ways to be switched off.
            4 if ![A::Avian, A::Camera, A::Overlay].contains(&kind) => self.put(entity, Disabled),
            4..7 => _ = self.world.entity_mut(entity).remove::<Disabled>(),
            _ => self.command(entity, kind),
        }
    }

    fn command(&mut self, entity: Entity, kind: Actor) {
        let (choice, vector, id) = (self.rng.u32(..6), self.vector(), self.rng.u32(..12));
        let (place, mass) = (self.place(), self.mass());
        match kind {
            A::Kernel => {
                let Filled(mut values) = self.world.get::<Filled<u32>>(entity).unwrap().clone();
                let len = self.rng.usize(..2000);
                if self.world.resource_mut::<ClQueue>().resize(&mut values, len).is_ok() {
                    self.ramp(entity, values);
                }
            }
            A::Points => self.edit(entity, |it: &mut ClParticles| it.set_count(40 * id as usize)),
            A::Emitter => self.edit(entity, |it: &mut EmitterControl| match (choice, id) {
                (0, _) => it.burst(100 * id),
                (1, _) => it.emit(Emit::at(vector, id)),
                (2, ..4) => it.clear(),
                (2, _) => it.restart(),
                (3, ..6) => it.paused = id == 0,
                (3, _) => (it.emitting, it.despawn_when_finished) = (false, id == 6),
                _ => it.read_back(),
            }),
            A::Body => self.edit(entity, |it: &mut BodyControl| match choice {
                0 => it.teleport(place.translation, place.rotation),
                1 => it.set_spin(vector * 5.0),
                _ => it.apply_impulse(vector * 1000.0),
            }),
            A::Set => self.edit(entity, |it: &mut BodySet| match choice {
                0 if it.count() < 8 => _ = it.add(place),
                1 => it.remove([id]),
                2 => it.control(id).set_velocity(vector),
                3 if id < 3 => it.clear(),
                _ => it.read_back(),
            }),
            A::Cloth => self.edit(entity, |it: &mut ClothControl| match choice {
                0 => it.reset(),
                1 | 2 => it.add_velocity(vector),
                _ => it.read_back(),
            }),
            A::Matter => self.edit(entity, |it: &mut Matter| match choice {
                0 => it.add(place.translation, vector),
                1 => it.remove(id..3 * id),
                2 if id < 4 => it.clear(),
                _ => it.read_back(),
            }),
            A::NBody => self.edit(entity, |it: &mut NBody| match choice {
                0 => _ = it.add(mass),
                1 => it.remove([id]),
                2 if id < 4 => it.clear(),
                _ => it.read_back(),
            }),
            _ => self.put(entity, place),
        }
    }
}
