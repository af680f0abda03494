// One round of a narrow-range filter (Truong and Yuksel, 2018), along one direction of the screen.
// Taps come in opposite pairs, so a plane stays a plane. It also finds how exposed each pixel is: the
// share of its surroundings that is past an edge, which is nearly 1 for a droplet.

import super::screen::{NOWHERE, pixel_size, screen_corner, within_viewport};
import package::particles::records::view;

@group(1) @binding(0) var distances: texture_2d<f32>;
@group(1) @binding(1) var ball_surfaces: texture_2d<f32>;

const PAIRS: i32 = 6;
// In radii: a greater step in distance is an edge.
const EDGE: f32 = 5.0;
// In radii: how far behind a pixel whatever is past an edge counts as being, which rounds rims.
const RIM: f32 = 1.0;

// Each round's direction, and its reach in radii. The later ones fill in between the earlier ones' taps.
const ROUNDS = array(
    vec3(0.0, 1.0, 4.0), vec3(1.0, 0.0, 4.0),
    vec3(1.0, 1.0, 2.2), vec3(1.0, -1.0, 2.2),
    vec3(1.0, 0.0, 1.2), vec3(0.0, 1.0, 1.2),
);

struct Fragment {
    @builtin(position) position: vec4<f32>,
    @location(0) @interpolate(flat) line: vec3<f32>,
    @location(1) @interpolate(flat) nth: u32,
}

@vertex
fn vertex(@builtin(instance_index) nth: u32, @builtin(vertex_index) index: u32) -> Fragment {
    return Fragment(screen_corner(index), ROUNDS[nth], nth);
}

// The distance and the exposure. The first round reads a depth buffer, which has only the one.
fn tap_at(pixel: vec2<i32>, nth: u32) -> vec2<f32> {
    let texel = textureLoad(distances, within_viewport(pixel), 0);
    return vec2(texel.x * NOWHERE, select(texel.y, 0.0, nth == 0u));
}

fn smoothed(in: Fragment, pixel: vec2<i32>, own: f32) -> vec2<f32> {
    let radius = textureLoad(ball_surfaces, pixel, 0).w;
    let step_size = pixel_size(own) * length(in.line.xy);
    // The last two rounds skip no pixel, or large balls would leave stripes.
    let most_reach = select(0.15 * view.main_pass_viewport.w + 2.0, f32(PAIRS), in.nth >= 4u);
    let reach = clamp(in.line.z * radius / step_size, 2.0, most_reach);
    let stride = max(reach / f32(PAIRS), 1.0);
    let edge = EDGE * radius + 2.0 * stride * step_size;

    // Relative to this pixel, for each side: the last tap that was on its surface.
    var last = vec2(0.0);
    // The weighted sums of distances, of exposures and of the weights.
    var sum = vec3(0.0, tap_at(pixel, in.nth).y, 1.0);
    for (var pair = 1; pair <= PAIRS && f32(pair) * stride <= reach; pair++) {
        let along = round(f32(pair) * stride);
        let offset = vec2<i32>(in.line.xy * along);
        let sides = mat2x2(tap_at(pixel + offset, in.nth), tap_at(pixel - offset, in.nth));
        let taps = transpose(sides)[0] - own;
        let behind = smoothstep(vec2(0.6 * edge), vec2(edge), taps - last);
        let before = smoothstep(vec2(0.6 * edge), vec2(edge), last - taps);
        let counted = mix(min(taps, last + edge), vec2(RIM * radius), behind);
        let weight = exp(-3.0 * along * along / (reach * reach)) * (1.0 - before.x) * (1.0 - before.y);
        let exposures = mix(transpose(sides)[1], vec2(1.0), behind);
        sum += weight * vec3(counted.x + counted.y, exposures.x + exposures.y, 2.0);
        last = mix(clamp(taps, last - edge, last + edge), last, max(behind, before));
    }
    return vec2(max(own + sum.x / sum.z, 0.0) / NOWHERE, sum.y / sum.z);
}

@fragment
fn fragment(in: Fragment) -> @location(0) vec2<f32> {
    let pixel = vec2<i32>(in.position.xy);
    let own = tap_at(pixel, in.nth).x;
    var out = vec2(1.0);
    if own < NOWHERE {
        out = smoothed(in, pixel, own);
    }
    return out;
}
