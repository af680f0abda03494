// The surface under Bevy's lights. It is a file of its own, as the other lit.wgsl is.

import package::particles::surfaces::lighting::pbr_input_at;
import super::optics::{HEAD_ON_REFLECTANCE, Shaded, has_liquid, liquid_at, shaded, unlit};
import super::screen::screen_corner;
import package::particles::records::view;
import bevy_pbr::render::mesh_view_bindings::lights;
import bevy_pbr::render::pbr_functions::{apply_pbr_lighting, main_pass_post_lighting_processing};

@if(ENVIRONMENT_MAP) const SKY_SHARE: f32 = 0.0;
@else const SKY_SHARE: f32 = 1.0;

// Bevy's lighting gives NaN if rounding takes the cosine between N and V over 1.
const UNDER_ONE: f32 = 0.99999;

@vertex
fn vertex(@builtin(vertex_index) index: u32) -> @builtin(position) vec4<f32> {
    return screen_corner(index);
}

fn lit(position: vec4<f32>) -> Shaded {
    let liquid = liquid_at(position);
    if liquid.surface.x < 0.0 {
        return unlit(liquid);
    }
    // Clear of the shadows of the balls, which smoothing has left standing out.
    let place = (view.world_from_view * vec4(liquid.place + liquid.normal * liquid.surface.w, 1.0)).xyz;
    let normal = normalize((view.world_from_view * vec4(liquid.normal, 0.0)).xyz);
    let color = liquid.tint * (liquid.opacity * (1.0 - liquid.fresnel));
    var pbr = pbr_input_at(vec4(position.xy, liquid.depth, 1.0), place, normal, color, liquid.surface.xyz);

    // Light that is scattered has come through the liquid, so it wraps around towards the shaded side.
    var within = pbr;
    if lights.n_directional_lights > 0u {
        let wrap = mix(0.4, 0.9, liquid.translucency);
        within.N = normalize(normal + wrap * lights.directional_lights[0].direction_to_light);
    }
    within.V = UNDER_ONE * within.N;
    within.material.base_color = vec4(color * (1.0 - liquid.surface.y), 1.0);
    within.material.metallic = 0.0;
    within.material.reflectance = vec3(0.0);
    within.material.perceptual_roughness = 1.0;

    pbr.material.base_color = vec4(color * liquid.surface.y, 1.0);
    pbr.V *= UNDER_ONE;
    pbr.material.emissive = vec4(0.0);
    pbr.material.reflectance = vec3(sqrt(min(liquid.fresnel, HEAD_ON_REFLECTANCE) / 0.16));
    pbr.specular_occlusion = 1.0 - liquid.mirrored.a;
    let light = apply_pbr_lighting(within).rgb + apply_pbr_lighting(pbr).rgb;
    let own = main_pass_post_lighting_processing(pbr, vec4(light, 1.0)).rgb;
    // What comes from the scene has its fog already.
    let fog = main_pass_post_lighting_processing(pbr, vec4(0.0)).rgb;
    let from_scene = liquid.through + liquid.fresnel * mix(SKY_SHARE, 1.0, liquid.mirrored.a);
    return shaded(liquid, max(own - fog * from_scene, vec3(0.0)), SKY_SHARE);
}

@fragment
fn fragment(@builtin(position) position: vec4<f32>) -> Shaded {
    var out: Shaded;
    if has_liquid(position) {
        out = lit(position);
    } else {
        discard;
    }
    return out;
}
