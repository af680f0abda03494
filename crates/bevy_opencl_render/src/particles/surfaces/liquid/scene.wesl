// Copies the scene's colour, and the nearest and the farthest depth of each pixel's samples.

import super::screen::screen_corner;
import package::particles::records::view;

@group(1) @binding(0) var colors: texture_2d<f32>;
@if(MANY_SAMPLES) @group(1) @binding(1) var depths: texture_depth_multisampled_2d;
@else @group(1) @binding(1) var depths: texture_depth_2d;

struct Scene {
    @location(0) color: vec4<f32>,
    @location(1) depths: vec2<f32>,
}

@vertex
fn vertex(@builtin(vertex_index) index: u32) -> @builtin(position) vec4<f32> {
    return screen_corner(index);
}

@fragment
fn fragment(@builtin(position) position: vec4<f32>) -> Scene {
    let pixel = vec2<i32>(position.xy + view.main_pass_viewport.xy);
    var range = vec2(0.0, 1.0);
    for (var sample = 0; sample < i32(constants::SAMPLES); sample++) {
        let depth = textureLoad(depths, pixel, sample);
        range = vec2(max(range.x, depth), min(range.y, depth));
    }
    return Scene(textureLoad(colors, pixel, 0), range);
}
