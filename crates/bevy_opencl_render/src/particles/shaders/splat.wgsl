// Adds small particles to the light buffer, and lists the others to be drawn as quads.

#import bevy_opencl::footprint::{Footprint, footprint_of, profile, table, view}
#import bevy_opencl::light::{CELL, UNITS, square_index, viewport_size}
#ifdef WIDE_ATOMICS
#import bevy_opencl::light::{CHANNEL_BITS, CHANNEL_MASKS, overflow_index, pack_channels, unpack_channels}
#endif

const TILE: u32 = 8u;
const GROUP_SIZE: u32 = 256u;

struct QuadList {
    vertex_count: atomic<u32>,
    instance_count: u32,
    first_vertex: u32,
    first_instance: u32,
    particles: array<u32>,
}

@group(1) @binding(0) var<storage, read_write> quads: QuadList;
#ifdef WIDE_ATOMICS
@group(1) @binding(1) var<storage, read_write> light: array<atomic<u64>>;
#else
@group(1) @binding(1) var<storage, read_write> light: array<atomic<u32>>;
#endif
@group(1) @binding(2) var<storage, read_write> lit_cells: array<atomic<u32>>;
// The scene's nearest and farthest depth in each tile. Greater is nearer.
@group(1) @binding(3) var<storage, read_write> tiles: array<vec2<f32>>;
#if SAMPLES > 1
@group(1) @binding(4) var scene_depth: texture_depth_multisampled_2d;
#else
@group(1) @binding(4) var scene_depth: texture_depth_2d;
#endif

#ifdef WIDE_ATOMICS
fn clear_light(pixel: u32) {
    atomicStore(&light[pixel], 0lu);
    atomicStore(&light[overflow_index(pixel)], 0lu);
}

// Returns true at least for the first light that a pixel gets.
fn add_light(pixel: u32, amount: vec3<u32>) -> bool {
    let low = amount & CHANNEL_MASKS;
    let before = atomicAdd(&light[pixel], pack_channels(low));
    // A carry also adds one unit to the next channel, which is a two-millionth of what it carries.
    var sum = unpack_channels(before) + low;
    sum.g += sum.r >> CHANNEL_BITS.r;
    sum.b += sum.g >> CHANNEL_BITS.g;
    let overflow = (amount >> CHANNEL_BITS) + (sum >> CHANNEL_BITS);
    if any(overflow != vec3(0u)) {
        atomicAdd(&light[overflow_index(pixel)], pack_channels(overflow));
    }
    return before == 0lu;
}
#else
// More than an HDR target holds, and more than any one amount.
const SATURATED: u32 = 1u << 30u;

fn clear_light(pixel: u32) {
    for (var channel = 0u; channel < 3u; channel++) {
        atomicStore(&light[3u * pixel + channel], 0u);
    }
}

fn add_channel(word: u32, amount: u32) -> bool {
    if amount == 0u {
        return false;
    }
    let before = atomicAdd(&light[word], amount);
    if before >= SATURATED {
        atomicStore(&light[word], SATURATED);
    }
    return before == 0u;
}

fn add_light(pixel: u32, amount: vec3<u32>) -> bool {
    let first = 3u * pixel;
    return add_channel(first, amount.r) | add_channel(first + 1u, amount.g) | add_channel(first + 2u, amount.b);
}
#endif

fn depth_at(pixel: vec2<u32>, sample: i32) -> f32 {
    return textureLoad(scene_depth, pixel + vec2<u32>(view.main_pass_viewport.xy), sample);
}

fn depth_bounds(pixel: vec2<u32>) -> vec2<f32> {
    return tiles[square_index(pixel, TILE)];
}

// Depths are not negative, so their bits sort as they do. The farthest is kept inverted, so that
// both start at zero.
var<workgroup> nearest: atomic<u32>;
var<workgroup> inverted_farthest: atomic<u32>;

@compute @workgroup_size(TILE, TILE)
fn begin_tiles(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let is_inside = all(id.xy < viewport_size());
    if is_inside {
        clear_light(square_index(id.xy, 1u));
        var bounds = vec2(0u);
        for (var sample = 0; sample < #{SAMPLES}; sample++) {
            let bits = bitcast<u32>(depth_at(id.xy, sample));
            bounds = max(bounds, vec2(bits, ~bits));
        }
        atomicMax(&nearest, bounds.x);
        atomicMax(&inverted_farthest, bounds.y);
    }
    workgroupBarrier();
    if is_inside && lane == 0u {
        atomicStore(&lit_cells[square_index(id.xy, CELL)], 0u);
        tiles[square_index(id.xy, TILE)] = bitcast<vec2<f32>>(vec2(atomicLoad(&nearest), ~atomicLoad(&inverted_farthest)));
    }
}

// The share of a pixel's samples at which `depth` is in front of the scene.
fn unhidden(pixel: vec2<u32>, depth: f32) -> f32 {
    var samples = 0.0;
    for (var sample = 0; sample < #{SAMPLES}; sample++) {
        samples += f32(depth >= depth_at(pixel, sample));
    }
    return samples / f32(#{SAMPLES});
}

fn add_splat(particle: u32, footprint: Footprint) {
    let first = vec2<u32>(footprint.low);
    let last = vec2<u32>(footprint.high) - 1u;
    // Most particles are wholly in front of the scene or wholly behind it, and read no depth.
    let top = vec4(depth_bounds(first), depth_bounds(vec2(last.x, first.y)));
    let bottom = vec4(depth_bounds(vec2(first.x, last.y)), depth_bounds(last));
    if all(vec4(footprint.depth) < vec4(top.yw, bottom.yw)) {
        return;
    }
    let is_in_front = all(vec4(footprint.depth) >= vec4(top.xz, bottom.xz));
    // Rounding at an evenly spread threshold keeps the sum of many faint particles right.
    let dither = f32((particle * 0x9e3779b9u) >> 8u) / 16777216.0;

    // One loop, so that neighbouring threads with other shapes stay in step.
    var pixel = first;
    while pixel.y <= last.y {
        var share = profile(footprint.center, footprint.falloff, vec2<f32>(pixel) + 0.5);
        if !is_in_front {
            share *= unhidden(pixel, footprint.depth);
        }
        if share > 0.0 {
            if add_light(square_index(pixel, 1u), vec3<u32>(footprint.light * (share * UNITS) + dither)) {
                atomicStore(&lit_cells[square_index(pixel, CELL)], 1u);
            }
        }
        pixel = select(vec2(pixel.x + 1u, pixel.y), vec2(first.x, pixel.y + 1u), pixel.x == last.x);
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn splat(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let particle = id.y * groups.x * GROUP_SIZE + id.x;
    if particle >= table.particle_count {
        return;
    }
    if particle == 0u {
        quads.instance_count = 1u;
    }
    let footprint = footprint_of(particle);
    if !footprint.is_visible {
        return;
    }
    if footprint.width <= table.splat_limit {
        add_splat(particle, footprint);
    } else {
        quads.particles[atomicAdd(&quads.vertex_count, 6u) / 6u] = particle;
    }
}
