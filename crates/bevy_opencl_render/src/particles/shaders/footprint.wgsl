// Where a particle lands on the screen and how much light each pixel gets. Splats and quads both
// ask here, which is why there is no seam between them.
#define_import_path bevy_opencl::footprint

#import bevy_render::view::View

const ROUND: u32 = 1u;
const HAS_COLORS: u32 = 2u;

// Under this width in pixels, a particle is spread evenly over whole pixels with its exact light.
// Sampling it instead would make it flicker as it moves.
const TINY: f32 = 3.0;
// The mean of the round profile over its square: pi / 12.
const ROUND_MEAN: f32 = 0.2617994;
// A little under the largest value of an HDR target.
const MAX_LIGHT: f32 = 60000.0;

struct Cloud {
    rows: mat3x4<f32>,
    first_particle: u32,
    first_record: u32,
    keys: vec2<u32>,
    size: f32,
    flags: u32,
}

struct Table {
    particle_count: u32,
    cloud_count: u32,
    // The widest particle that is splatted, in pixels.
    splat_limit: f32,
    clouds: array<Cloud>,
}

struct Key {
    color: vec4<f32>,
    at: f32,
}

@group(0) @binding(0) var<uniform> view: View;
@group(0) @binding(1) var<storage> records: array<vec4<u32>>;
@group(0) @binding(2) var<storage> table: Table;
@group(0) @binding(3) var<storage> keys: array<Key>;

// Positions are in pixels from the viewport's top left corner.
struct Footprint {
    is_visible: bool,
    // The corners, on whole pixels so that MSAA treats quads as it does splats.
    low: vec2<f32>,
    high: vec2<f32>,
    center: vec2<f32>,
    // One over the radius of a round particle; zero for an even one.
    falloff: vec2<f32>,
    width: f32,
    depth: f32,
    light: vec3<f32>,
}

fn cloud_of(particle: u32) -> u32 {
    var first = 0u;
    var count = table.cloud_count;
    while count > 1u {
        let lower = count / 2u;
        first += select(0u, lower, table.clouds[first + lower].first_particle <= particle);
        count -= lower;
    }
    return first;
}

fn is_not_finite(bits: vec3<u32>) -> bool {
    return any((bits & vec3(0x7f800000u)) == vec3(0x7f800000u));
}

fn color_of(cloud: Cloud, bits: u32) -> vec4<f32> {
    var index = cloud.keys.x;
    if (cloud.flags & HAS_COLORS) != 0u {
        let color = unpack4x8unorm(bits);
        let curved = pow((color.rgb + 0.055) / 1.055, vec3(2.4));
        return keys[index].color * vec4(select(curved, color.rgb / 12.92, color.rgb <= vec3(0.04045)), color.a);
    }
    let value = select(bitcast<f32>(bits), 0.0, is_not_finite(vec3(bits)));
    while index < cloud.keys.y && keys[index + 1u].at <= value {
        index++;
    }
    let before = keys[index];
    let after = keys[min(index + 1u, cloud.keys.y)];
    return mix(before.color, after.color, saturate((value - before.at) / max(after.at - before.at, 1e-20)));
}

// The first pixel whose centre is at or past `edge`: the rasteriser's own rule.
fn first_pixel(edge: vec2<f32>) -> vec2<f32> {
    return ceil(edge - 0.5);
}

fn footprint_of(particle: u32) -> Footprint {
    var out: Footprint;
    let cloud = table.clouds[cloud_of(particle)];
    let record = records[cloud.first_record + particle - cloud.first_particle];
    let clip = view.clip_from_world * vec4(vec4(bitcast<vec3<f32>>(record.xyz), 1.0) * cloud.rows, 1.0);
    if is_not_finite(record.xyz) || !(clip.w > 0.0 && clip.z >= 0.0 && clip.z <= clip.w) {
        return out;
    }

    let viewport = view.main_pass_viewport.zw;
    let to_pixels = 0.5 * viewport / clip.w;
    let size = cloud.size * abs(vec2(view.clip_from_view[0][0], view.clip_from_view[1][1])) * to_pixels;
    let is_round = (cloud.flags & ROUND) != 0u;
    out.center = 0.5 * viewport + vec2(clip.x, -clip.y) * to_pixels;
    out.width = max(size.x, size.y);
    out.depth = clip.z / clip.w;
    out.low = first_pixel(out.center - 0.5 * max(size, vec2(1.0)));
    out.high = max(first_pixel(out.center + 0.5 * max(size, vec2(1.0))), out.low + 1.0);
    if !(all(out.high > vec2(0.0)) && all(out.low < viewport) && out.width > 0.0) {
        return out;
    }

    var share = 1.0;
    if out.width < TINY {
        let ratio = size / (out.high - out.low);
        share = ratio.x * ratio.y * select(1.0, ROUND_MEAN, is_round);
    } else if is_round {
        out.falloff = 2.0 / size;
    }
    let color = color_of(cloud, record.w);
    out.light = min(color.rgb * color.a * share, vec3(MAX_LIGHT));
    out.low = max(out.low, vec2(0.0));
    out.high = min(out.high, viewport);
    out.is_visible = any(out.light > vec3(0.0));
    return out;
}

// The share of a particle's light that reaches the pixel whose centre is `point`.
fn profile(center_and_falloff: vec4<f32>, point: vec2<f32>) -> f32 {
    let offset = (point - center_and_falloff.xy) * center_and_falloff.zw;
    let inside = max(1.0 - dot(offset, offset), 0.0);
    return inside * inside;
}
