// For each texel of the sums: the distance of the nearest liquid in it, and the depth that clips it.

import super::screen::{NOWHERE, coarse_size, distance_in, screen_corner, within_viewport};
import package::particles::records::view;

@group(1) @binding(0) var scene_depths: texture_2d<f32>;
@group(1) @binding(1) var surface: texture_2d<f32>;

struct Texel {
    @builtin(frag_depth) farthest: f32,
    @location(0) nearest: f32,
}

@vertex
fn vertex(@builtin(vertex_index) index: u32) -> @builtin(position) vec4<f32> {
    return screen_corner(index);
}

@fragment
fn fragment(@builtin(position) position: vec4<f32>) -> Texel {
    let side = i32(constants::COARSENESS);
    let middle = vec2<i32>(position.xy * view.main_pass_viewport.zw / coarse_size());
    var out = Texel(1.0, 1.0);
    for (var at = 0; at < side * side; at++) {
        let offset = vec2(at % side, at / side) - side / 2;
        out.nearest = min(out.nearest, distance_in(surface, middle + offset) / NOWHERE);
        // Over all the pixels that blend this texel in, or objects would have a clear halo. Shading
        // cuts each ray short at its own pixel's depth.
        out.farthest = min(out.farthest, textureLoad(scene_depths, within_viewport(middle + 3 * offset + 1), 0).y);
    }
    return out;
}
