// Where a particle lands on the screen and how much light each pixel gets. Splats and quads both
// ask here, which is why there is no seam between them.

import package::particles::records::{IS_ROUND, ROUND_MEAN, TINY, cloud_of, color_of, glow_at, particle_at, styles, view, width_of};

// A little under the largest value of an HDR target.
const MAX_LIGHT: f32 = 60000.0;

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

// The first pixel whose centre is at or past `edge`: the rasteriser's own rule.
fn first_pixel(edge: vec2<f32>) -> vec2<f32> {
    return ceil(edge - 0.5);
}

fn footprint_of(instance: u32) -> Footprint {
    var out: Footprint;
    let cloud = cloud_of(instance);
    let particle = particle_at(cloud, instance - cloud.first_instance);
    let clip = view.clip_from_world * vec4(particle.position, 1.0);
    if !(particle.is_alive && clip.w > 0.0 && clip.z >= 0.0 && clip.z <= clip.w) {
        return out;
    }

    let viewport = view.main_pass_viewport.zw;
    let to_pixels = 0.5 * viewport / clip.w;
    let size = width_of(cloud, particle) * abs(vec2(view.clip_from_view[0][0], view.clip_from_view[1][1])) * to_pixels;
    let is_round = (styles[cloud.style].flags & IS_ROUND) != 0u;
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
    let color = color_of(cloud, particle);
    out.light = min(color.rgb * color.a * share, vec3(MAX_LIGHT));
    out.low = max(out.low, vec2(0.0));
    out.high = min(out.high, viewport);
    out.is_visible = any(out.light > vec3(0.0));
    return out;
}

// The share of a particle's light that reaches the pixel whose centre is `point`.
fn profile(center_and_falloff: vec4<f32>, point: vec2<f32>) -> f32 {
    return glow_at((point - center_and_falloff.xy) * center_and_falloff.zw);
}
