// Reads particles from their records. `RecordLayout` documents those.

import bevy_render::view::View;

const HAS_COLORS: u32 = 1u;
const HAS_MOTION: u32 = 2u;
const HAS_LOOK: u32 = 4u;
const IS_SORTED: u32 = 8u;

struct Cloud {
    // Of the transform to world space.
    rows: mat3x4<f32>,
    first_instance: u32,
    first_record: u32,
    count: u32,
    stride: u32,
    style: u32,
    flags: u32,
    first_in_order: u32,
}

struct Table {
    instance_count: u32,
    cloud_count: u32,
    // The widest particle that is splatted, in pixels.
    splat_limit: f32,
    clouds: array<Cloud>,
}

const IS_ROUND: u32 = 1u;
const IS_IN_PIXELS: u32 = 2u;
const IS_LIT: u32 = 4u;

struct Style {
    // Each curve is a range of keys.
    colors: vec2<u32>,
    sizes: vec2<u32>,
    rotations: vec2<u32>,
    size: f32,
    flags: u32,
    front_and_stretch: vec4<f32>,
    // Roughness, metallic, glow, and softness or a liquid's clarity.
    surface: vec4<f32>,
    frames: vec2<u32>,
    loops: f32,
    starts_at_random: u32,
    aspect: f32,
    facing: u32,
    trail_points: u32,
    // The least alpha that is solid, or casts a shadow.
    limit: f32,
}

struct Key {
    value: vec4<f32>,
    at: f32,
}

@group(constants::PARTICLE_GROUP) @binding(0) var<uniform> view: View;
@group(constants::PARTICLE_GROUP) @binding(1) var<storage> records: array<vec4<u32>>;
@group(constants::PARTICLE_GROUP) @binding(2) var<storage> table: Table;
@group(constants::PARTICLE_GROUP) @binding(3) var<storage> styles: array<Style>;
@group(constants::PARTICLE_GROUP) @binding(4) var<storage> keys: array<Key>;

fn cloud_of(instance: u32) -> Cloud {
    var first = 0u;
    var count = table.cloud_count;
    while count > 1u {
        let lower = count / 2u;
        first += select(0u, lower, table.clouds[first + lower].first_instance <= instance);
        count -= lower;
    }
    return table.clouds[first];
}

fn is_not_finite(bits: vec3<u32>) -> bool {
    return any((bits & vec3(0x7f800000u)) == vec3(0x7f800000u));
}

// `fallback` is the value of a curve with no keys.
fn curve_at(curve: vec2<u32>, at: f32, fallback: f32) -> vec4<f32> {
    if curve.x == curve.y {
        return vec4(fallback);
    }
    var index = curve.x;
    while index + 1u < curve.y && keys[index + 1u].at <= at {
        index++;
    }
    let before = keys[index];
    let after = keys[min(index + 1u, curve.y - 1u)];
    return mix(before.value, after.value, saturate((at - before.at) / max(after.at - before.at, 1e-20)));
}

struct Particle {
    is_alive: bool,
    position: vec3<f32>,
    value: f32,
    velocity: vec3<f32>,
    rotation: f32,
    // These two are before the style's.
    tint: vec4<f32>,
    scale: f32,
    random: u32,
}

fn place_of(cloud: Cloud, record: vec4<u32>) -> vec3<f32> {
    return vec4(bitcast<vec3<f32>>(record.xyz), 1.0) * cloud.rows;
}

// In world space.
fn particle_at(cloud: Cloud, index: u32) -> Particle {
    var at = cloud.first_record + index * cloud.stride;
    let record = records[at];
    var out = Particle(!is_not_finite(record.xyz), place_of(cloud, record), 0.0, vec3(0.0), 0.0, vec4(1.0), 1.0, index * 0x9e3779b9u);
    if (cloud.flags & HAS_COLORS) != 0u {
        let color = unpack4x8unorm(record.w);
        let curved = pow((color.rgb + 0.055) / 1.055, vec3(2.4));
        out.tint = vec4(select(curved, color.rgb / 12.92, color.rgb <= vec3(0.04045)), color.a);
    } else if !is_not_finite(record.www) {
        out.value = bitcast<f32>(record.w);
    }
    if (cloud.flags & HAS_MOTION) != 0u {
        at++;
        let motion = bitcast<vec4<f32>>(records[at]);
        out.velocity = vec4(motion.xyz, 0.0) * cloud.rows;
        out.rotation = motion.w;
    }
    if (cloud.flags & HAS_LOOK) != 0u {
        let look = records[at + 1u];
        out.tint *= vec4(unpack2x16float(look.x), unpack2x16float(look.y));
        out.scale = max(bitcast<f32>(look.z), 0.0);
        out.random = look.w;
    }
    return out;
}

// In world units.
fn pixel_size_at(position: vec3<f32>) -> f32 {
    let depth = (view.clip_from_world * vec4(position, 1.0)).w;
    return max(2.0 * depth / abs(view.clip_from_view[1][1] * view.main_pass_viewport.w), 0.0);
}

fn width_of(cloud: Cloud, particle: Particle) -> f32 {
    var width = styles[cloud.style].size * particle.scale * curve_at(styles[cloud.style].sizes, particle.value, 1.0).x;
    if (styles[cloud.style].flags & IS_IN_PIXELS) != 0u {
        width *= pixel_size_at(particle.position);
    }
    return width;
}

fn color_of(cloud: Cloud, particle: Particle) -> vec4<f32> {
    return particle.tint * curve_at(styles[cloud.style].colors, particle.value, 1.0);
}

// Under this width in pixels, a particle is spread evenly with its exact light.
// Sampling it instead would make it flicker as it moves.
const TINY: f32 = 3.0;
// The mean of the round profile over its square: pi / 12.
const ROUND_MEAN: f32 = 0.2617994;

// The strength of a round glow, at an offset from its centre in radii.
fn glow_at(offset: vec2<f32>) -> f32 {
    let inside = max(1.0 - dot(offset, offset), 0.0);
    return inside * inside;
}
