//! The assets that actors share, and their reloads.

use bevy::prelude::*;
use bevy_opencl::prelude::*;
use fastrand::Rng;
use harness::Canvas;

const KERNELS: &str = "
    kernel void count(global uint* n) { *n += 1; }
    kernel void ramp(global uint* values, uint first) {
        values[get_global_id(0)] = first + get_global_id(0); }
    kernel void scatter(global float4* points, uint first) {
        uint i = get_global_id(0); points[i] = (float4)((first + i) % 7, i % 5, i % 3, 0) * 0.2f; }";

pub const EFFECTS: usize = 4;

#[derive(Resource, Clone)]
pub struct Props {
    pub program: Handle<ClProgram>,
    pub effects: [Handle<ParticleEffect>; EFFECTS],
    /// Closed, for colliders, fills, soft bodies and effects.
    pub solid: Handle<Mesh>,
    pub sheet: Handle<Mesh>,
    /// Only with a renderer.
    pub canvas: Option<Canvas>,
}

impl Props {
    pub fn new(world: &mut World, canvas: Option<Canvas>) -> Self {
        let rng = &mut Rng::with_seed(0);
        let solid = world.add_asset(solid(rng));
        Self {
            program: world.add_asset(ClProgram::new("stress.cl", KERNELS)),
            effects: std::array::from_fn(|nth| world.add_asset(effect(nth, &solid, rng))),
            sheet: world.add_asset(sheet(rng)),
            solid,
            canvas,
        }
    }

    pub fn kernel(&self, name: &'static str) -> ClKernel {
        ClKernel::new(self.program.clone(), name)
    }

    pub fn effect(&self, rng: &mut Rng) -> Handle<ParticleEffect> {
        self.effects[rng.usize(..EFFECTS)].clone()
    }

    /// There are few versions of each asset, so that builds come from the cache.
    pub fn reload(&self, world: &mut World, rng: &mut Rng) {
        match rng.u32(..8) {
            0 => {
                let ending = ["", "\n#define OTHER", "\n#error a typo"][rng.usize(..3)];
                let program = ClProgram::new("stress.cl", format!("{KERNELS}{ending}"));
                replace(world, &self.program, program);
            }
            1 | 2 => replace(world, &self.solid, solid(rng)),
            3 => replace(world, &self.sheet, sheet(rng)),
            _ => {
                let handle = self.effect(rng);
                replace(world, &handle, effect(rng.usize(..EFFECTS), &self.solid, rng));
            }
        }
    }

    /// Brings every asset back to what it was at first.
    pub fn reset(&self, world: &mut World) {
        replace(world, &self.program, ClProgram::new("stress.cl", KERNELS));
        for (nth, handle) in self.effects.iter().enumerate() {
            replace(world, handle, effect(nth, &self.solid, &mut Rng::with_seed(0)));
        }
    }
}

fn replace<A: Asset>(world: &mut World, handle: &Handle<A>, asset: A) {
    world.resource_mut::<Assets<A>>().insert(handle, asset).unwrap();
}

fn solid(rng: &mut Rng) -> Mesh {
    let size = 0.4 + 0.3 * rng.f32();
    if rng.bool() {
        Cuboid::from_length(size).into()
    } else {
        Sphere::new(size / 2.0).mesh().ico(rng.u32(..2)).unwrap()
    }
}

fn sheet(rng: &mut Rng) -> Mesh {
    Cloth::grid(Vec2::ONE, uvec2(rng.u32(2..9), rng.u32(2..9))).unwrap()
}

fn effect(nth: usize, mesh: &Handle<Mesh>, rng: &mut Rng) -> ParticleEffect {
    let plain = ParticleEffect {
        rate: 600.0 * rng.f32(),
        burst: rng.u32(..300),
        lifetime: 0.05..=0.1 + rng.f32(),
        gravity: Vec3::NEG_Y * 9.0,
        ..default()
    };
    let styled = |style| ParticleEffect { style, ..plain.clone() };
    match nth {
        0 => plain,
        1 => ParticleEffect {
            collision: Some(ParticleCollision { reports: true, kills: true, ..default() }),
            sub_emitters: vec![SubEmitter {
                on: EmitOn::Death,
                effect: ParticleEffect { burst: 2, lifetime: 0.1..=0.2, ..default() },
            }],
            ..styled(ParticleStyle { blend: ParticleBlend::Alpha, ..default() })
        },
        2 => ParticleEffect {
            shape: EmitterShape::Mesh(mesh.clone().into()),
            ..styled(ParticleStyle { geometry: ParticleGeometry::Ribbon, ..default() })
        },
        _ => ParticleEffect {
            on_update: Some("if (random(p) < dt) p->alive = false;".into()),
            ..styled(ParticleStyle {
                geometry: ParticleGeometry::Trail { seconds: 0.2, points: 3 },
                ..default()
            })
        },
    }
}
