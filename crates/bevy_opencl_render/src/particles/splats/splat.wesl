// Adds small particles to the light buffer, and lists the others to be drawn as quads.

import super::footprint::{Footprint, footprint_of, profile};
import package::particles::records::{table, view};
import super::light::{UNITS, cell_index, square_index, viewport_size};
@if(WIDE_ATOMICS) import super::light::{CHANNEL_BITS, CHANNEL_MASKS, overflow_index, pack_channels, unpack_channels};

const TILE: u32 = 8u;
const GROUP_SIZE: u32 = 256u;
// This many neighbouring threads share each splat. That evens out their work where sizes differ,
// and makes them add to neighbouring words together.
const TEAM: u32 = 4u;

struct QuadList {
    vertex_count: atomic<u32>,
    instance_count: u32,
    first_vertex: u32,
    first_instance: u32,
    particles: array<u32>,
}

@group(1) @binding(0) var<storage, read_write> quads: QuadList;
@if(WIDE_ATOMICS) @group(1) @binding(1) var<storage, read_write> light: array<atomic<u64>>;
@else @group(1) @binding(1) var<storage, read_write> light: array<atomic<u32>>;
@group(1) @binding(2) var<storage, read_write> lit_cells: array<atomic<u32>>;
// The scene's nearest and farthest depth in each tile. Greater is nearer.
@group(1) @binding(3) var<storage, read_write> tiles: array<vec2<f32>>;
@if(MANY_SAMPLES) @group(1) @binding(4) var scene_depth: texture_depth_multisampled_2d;
@else @group(1) @binding(4) var scene_depth: texture_depth_2d;

@if(WIDE_ATOMICS) const WORDS_PER_PIXEL: u32 = 1u;

@if(WIDE_ATOMICS)
fn clear_word(word: u32) {
    atomicStore(&light[word], 0lu);
    atomicStore(&light[overflow_index(word)], 0lu);
}

// Adds the word's part of a pixel's `amount`. Returns true at least for the first light it gets.
@if(WIDE_ATOMICS)
fn add_to_word(word: u32, pixel: vec2<u32>, amount: vec3<u32>) -> bool {
    let low = amount & CHANNEL_MASKS;
    let before = atomicAdd(&light[word], pack_channels(low));
    // A carry also adds one unit to the next channel, which is a two-millionth of what it carries.
    var sum = unpack_channels(before) + low;
    sum.g += sum.r >> CHANNEL_BITS.r;
    sum.b += sum.g >> CHANNEL_BITS.g;
    let overflow = (amount >> CHANNEL_BITS) + (sum >> CHANNEL_BITS);
    if any(overflow != vec3(0u)) {
        atomicAdd(&light[overflow_index(word)], pack_channels(overflow));
        atomicStore(&lit_cells[cell_index(pixel) + 1u], 1u);
    }
    return before == 0lu;
}
@if(!WIDE_ATOMICS) const WORDS_PER_PIXEL: u32 = 3u;
// More than an HDR target holds, and more than any one amount.
@if(!WIDE_ATOMICS) const SATURATED: u32 = 1u << 30u;

@if(!WIDE_ATOMICS)
fn clear_word(word: u32) {
    atomicStore(&light[word], 0u);
}

@if(!WIDE_ATOMICS)
fn add_to_word(word: u32, pixel: vec2<u32>, amount: vec3<u32>) -> bool {
    let before = atomicAdd(&light[word], amount[word % 3u]);
    if before >= SATURATED {
        atomicStore(&light[word], SATURATED);
    }
    return before == 0u;
}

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
        for (var word = 0u; word < WORDS_PER_PIXEL; word++) {
            clear_word(square_index(id.xy, 1u) * WORDS_PER_PIXEL + word);
        }
        var bounds = vec2(0u);
        for (var sample = 0; sample < constants::SAMPLES; sample++) {
            let bits = bitcast<u32>(depth_at(id.xy, sample));
            bounds = max(bounds, vec2(bits, ~bits));
        }
        atomicMax(&nearest, bounds.x);
        atomicMax(&inverted_farthest, bounds.y);
    }
    workgroupBarrier();
    if is_inside && lane == 0u {
        atomicStore(&lit_cells[cell_index(id.xy)], 0u);
        atomicStore(&lit_cells[cell_index(id.xy) + 1u], 0u);
        tiles[square_index(id.xy, TILE)] = bitcast<vec2<f32>>(vec2(atomicLoad(&nearest), ~atomicLoad(&inverted_farthest)));
    }
}

// The share of a pixel's samples at which `depth` is in front of the scene.
fn unhidden(pixel: vec2<u32>, depth: f32) -> f32 {
    var samples = 0.0;
    for (var sample = 0; sample < constants::SAMPLES; sample++) {
        samples += f32(depth >= depth_at(pixel, sample));
    }
    return samples / f32(constants::SAMPLES);
}

struct Splat {
    light: vec3<f32>,
    // Negative if no part of it can be hidden.
    depth: f32,
    center_and_falloff: vec4<f32>,
    // In pixels, 16 bits each for x and y. A size of zero draws nothing.
    corner: u32,
    size: u32,
}

var<workgroup> splats: array<Splat, GROUP_SIZE>;

fn splat_of(footprint: Footprint) -> Splat {
    let first = vec2<u32>(footprint.low);
    let last = vec2<u32>(footprint.high) - 1u;
    // Most particles are wholly in front of the scene or wholly behind it, and read no depth.
    let top = vec4(depth_bounds(first), depth_bounds(vec2(last.x, first.y)));
    let bottom = vec4(depth_bounds(vec2(first.x, last.y)), depth_bounds(last));
    let is_in_front = all(vec4(footprint.depth) >= vec4(top.xz, bottom.xz));
    let is_behind = all(vec4(footprint.depth) < vec4(top.yw, bottom.yw));
    let size = select(last - first + 1u, vec2(0u), is_behind);
    return Splat(
        footprint.light * UNITS,
        select(footprint.depth, -1.0, is_in_front),
        vec4(footprint.center, footprint.falloff),
        first.x | (first.y << 16u),
        size.x | (size.y << 16u),
    );
}

// Adds one team member's words of each row.
fn add_share(particle: u32, splat: Splat, member: u32) {
    let corner = vec2(splat.corner & 0xffffu, splat.corner >> 16u);
    // Rounding at an evenly spread threshold keeps the sum of many faint particles right.
    let dither = f32((particle * 0x9e3779b9u) >> 8u) / 16777216.0;
    for (var word = member; word < (splat.size & 0xffffu) * WORDS_PER_PIXEL; word += TEAM) {
        for (var row = 0u; row < (splat.size >> 16u); row++) {
            let pixel = corner + vec2(word / WORDS_PER_PIXEL, row);
            var share = profile(splat.center_and_falloff, vec2<f32>(pixel) + 0.5);
            if splat.depth >= 0.0 {
                share *= unhidden(pixel, splat.depth);
            }
            if share > 0.0 {
                let index = square_index(pixel, 1u) * WORDS_PER_PIXEL + word % WORDS_PER_PIXEL;
                if add_to_word(index, pixel, vec3<u32>(splat.light * share + dither)) {
                    atomicStore(&lit_cells[cell_index(pixel)], 1u);
                }
            }
        }
    }
}

@compute @workgroup_size(GROUP_SIZE)
fn splat(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
) {
    let first_particle = (group.y * groups.x + group.x) * GROUP_SIZE;
    let particle = first_particle + lane;
    if particle == 0u {
        quads.instance_count = 1u;
    }
    var own: Splat;
    if particle < table.instance_count {
        let footprint = footprint_of(particle);
        if footprint.is_visible && footprint.width <= table.splat_limit {
            own = splat_of(footprint);
        } else if footprint.is_visible {
            quads.particles[atomicAdd(&quads.vertex_count, 6u) / 6u] = particle;
        }
    }
    splats[lane] = own;
    workgroupBarrier();

    let member = lane % TEAM;
    for (var teammate = lane - member; teammate < lane - member + TEAM; teammate++) {
        add_share(first_particle + teammate, splats[teammate], member);
    }
}
