// What the smoothed surface lets through, scatters and reflects. Its own entry points are unlit.

import package::particles::surfaces::geometry::is_orthographic;
import super::screen::{
    NOWHERE, coarse_size, depth_of_distance, distance_in, distance_of_depth, near_plane, pixel_size,
    place_at, point_of, screen_corner, within_viewport
};
import package::particles::records::view;

@group(constants::MATERIAL_BIND_GROUP) @binding(0) var scene_colors: texture_2d<f32>;
@group(constants::MATERIAL_BIND_GROUP) @binding(1) var scene_depths: texture_2d<f32>;
@group(constants::MATERIAL_BIND_GROUP) @binding(2) var surface: texture_2d<f32>;
@group(constants::MATERIAL_BIND_GROUP) @binding(3) var ball_surfaces: texture_2d<f32>;
@group(constants::MATERIAL_BIND_GROUP) @binding(4) var absorptions: texture_2d<f32>;
@group(constants::MATERIAL_BIND_GROUP) @binding(5) var tints: texture_2d<f32>;
@group(constants::MATERIAL_BIND_GROUP) @binding(6) var thicknesses: texture_2d<f32>;
@group(constants::MATERIAL_BIND_GROUP) @binding(7) var nearest: texture_2d<f32>;
@group(constants::MATERIAL_BIND_GROUP) @binding(8) var<storage> sky: vec4<f32>;

// Water's.
const REFRACTIVE_INDEX: f32 = 1.333;
// Twice water's, since a game's sky is dimmer than a real one.
const HEAD_ON_REFLECTANCE: f32 = 0.04;
// For each clarity of depth.
const SCATTERING: f32 = 0.15;
const SPRAY: f32 = 0.3;
const RIM_SHADE: f32 = 0.4;
// How much brighter a plain sky is at the horizon.
const HAZE: f32 = 0.6;
const MOST_SUM: f32 = 60000.0;
const MIRROR_STEPS: i32 = 20;

// In view space.
struct Liquid {
    place: vec3<f32>,
    depth: f32,
    normal: vec3<f32>,
    to_eye: vec3<f32>,
    // Roughness, which is negative if it is unlit, metallic, glow and the balls' radius.
    surface: vec4<f32>,
    // The colour of the light that it scatters, and the share of the view that this takes.
    tint: vec3<f32>,
    opacity: f32,
    // The share of light that gets through a few balls' width of it.
    translucency: f32,
    fresnel: f32,
    // The scene behind, and the share of it that comes through.
    behind: vec4<f32>,
    through: vec3<f32>,
    // The scene in its mirror, and how sure that is.
    mirrored: vec4<f32>,
    // Under 1 at its outline.
    coverage: f32,
    unbent: vec4<f32>,
}

struct Shaded {
    @builtin(frag_depth) depth: f32,
    @location(0) color: vec4<f32>,
}

// The nearest and the farthest of a pixel's samples.
fn scene_at(pixel: vec2<i32>) -> vec2<f32> {
    let depths = textureLoad(scene_depths, within_viewport(pixel), 0);
    return vec2(distance_of_depth(depths.x), distance_of_depth(depths.y));
}

struct Sums {
    absorption: vec4<f32>,
    tint: vec4<f32>,
    thickness: f32,
}

// Blends the texels around a point, favouring those whose surface is at about `distance`.
fn sums_at(point: vec2<f32>, distance: f32, tolerance: f32) -> Sums {
    let place = point * coarse_size() / view.main_pass_viewport.zw;
    var out: Sums;
    var total = 0.0;
    for (var at = 0; at < 9; at++) {
        let middle = floor(place) + vec2<f32>(vec2(at % 3, at / 3)) - 0.5;
        let texel = vec2<i32>(clamp(middle, vec2(0.0), coarse_size() - 1.0));
        let tent = max(1.5 - abs(middle - place), vec2(1e-3));
        let apart = min(abs(textureLoad(nearest, texel, 0).x * NOWHERE - distance) / tolerance, 30.0);
        let weight = tent.x * tent.y / (1.0 + pow(apart, 8.0));
        out.absorption += weight * min(textureLoad(absorptions, texel, 0), vec4(MOST_SUM));
        out.tint += weight * min(textureLoad(tints, texel, 0), vec4(MOST_SUM));
        out.thickness += weight * min(textureLoad(thicknesses, texel, 0).x, MOST_SUM);
        total += weight;
    }
    return Sums(out.absorption / total, out.tint / total, out.thickness / total);
}

// The change in distance over a pixel, taken from the side that has no edge, and the sides that are bare.
fn slope_at(pixel: vec2<i32>, axis: vec2<i32>, own: f32, radius: f32) -> vec2<f32> {
    let sides = vec2(distance_in(surface, pixel - axis), distance_in(surface, pixel + axis));
    let is_bare = sides >= vec2(NOWHERE);
    let is_outside = vec2(any(pixel - axis < vec2(0)), any(within_viewport(pixel + axis) != pixel + axis));
    let steps = select(vec2(own - sides.x, sides.y - own), vec2(NOWHERE), is_bare | is_outside);
    let least = select(steps.x, steps.y, abs(steps.y) < abs(steps.x));
    let slope = select(least, 0.5 * (steps.x + steps.y), abs(steps.x - steps.y) < 0.25 * radius);
    return vec2(select(slope, 0.0, abs(least) >= NOWHERE), f32(is_bare.x) + f32(is_bare.y));
}

struct Seen {
    color: vec4<f32>,
    distance: f32,
    weight: f32,
}

// The scene around a point, blended from the pixels that a ray could reach by entering the liquid
// at the distance `entry` and leaving it at `exit`.
fn seen_at(point: vec2<f32>, entry: f32, exit: f32) -> Seen {
    var out: Seen;
    let share = fract(point - 0.5);
    for (var corner = 0; corner < 4; corner++) {
        let offset = vec2(corner & 1, corner >> 1u);
        let pixel = within_viewport(vec2<i32>(floor(point - 0.5)) + offset);
        let distance = scene_at(pixel).x;
        if distance > entry && distance > min(distance_in(surface, pixel), exit) {
            let weights = select(1.0 - share, share, offset == vec2(1));
            let weight = weights.x * weights.y;
            out = Seen(out.color + weight * textureLoad(scene_colors, pixel, 0), out.distance + weight * distance, out.weight + weight);
        }
    }
    return out;
}

// Follows a ray over the scene's depth, in ever longer steps.
fn mirrored_along(start: vec3<f32>, direction: vec3<f32>, radius: f32) -> vec4<f32> {
    var span = vec2(0.0, radius);
    var growth = 1.35;
    var found = vec4(0.0);
    for (var count = 0; count < MIRROR_STEPS; count++) {
        // Once something is hit, the span is halved instead.
        let travel = select(span.y, 0.5 * (span.x + span.y), growth == 0.0);
        let place = start + direction * travel;
        let point = point_of(place);
        let margins = min(point, view.main_pass_viewport.zw - point) / view.main_pass_viewport.zw;
        let distance = -place.z - near_plane();
        if distance < 0.0 || min(margins.x, margins.y) < 0.0 {
            break;
        }
        let scene = scene_at(vec2<i32>(point)).x;
        let is_hit = distance > scene && distance - scene < 2.0 * (span.y - span.x) + radius;
        if is_hit && scene < distance_in(surface, vec2<i32>(point)) {
            found = vec4(textureLoad(scene_colors, vec2<i32>(point), 0).rgb, saturate(12.0 * min(margins.x, margins.y)));
            span.y = travel;
            growth = 0.0;
        } else {
            span = vec2(travel, select(span.y * growth + radius, span.y, growth == 0.0));
        }
    }
    return found;
}

// Shade inside a branch on this: that costs a software renderer less than an early exit.
fn has_liquid(position: vec4<f32>) -> bool {
    let pixel = vec2<i32>(position.xy - view.main_pass_viewport.xy);
    return distance_in(surface, pixel) < min(scene_at(pixel).y, NOWHERE);
}

fn liquid_at(position: vec4<f32>) -> Liquid {
    let point = position.xy - view.main_pass_viewport.xy;
    let pixel = vec2<i32>(point);
    let distance = distance_in(surface, pixel);
    var out: Liquid;
    out.surface = textureLoad(ball_surfaces, pixel, 0);
    let radius = out.surface.w;
    out.place = place_at(point, distance);
    out.depth = depth_of_distance(distance);
    out.to_eye = select(normalize(-out.place), vec3(0.0, 0.0, 1.0), is_orthographic());
    let across = slope_at(pixel, vec2(1, 0), distance, radius);
    let down = slope_at(pixel, vec2(0, 1), distance, radius);
    let rightward = place_at(point + vec2(1.0, 0.0), distance + across.x) - out.place;
    let downward = place_at(point + vec2(0.0, 1.0), distance + down.x) - out.place;
    let normal = cross(normalize(downward), normalize(rightward));
    // Where the near plane cuts the liquid, the camera is in it and there is no surface to see.
    let outside = smoothstep(radius, 2.0 * radius, distance);
    out.normal = normalize(mix(out.to_eye, normalize(normal) * sign(dot(normal, out.to_eye)), outside));
    out.coverage = 1.0 - 0.2 * (across.y + down.y);
    out.unbent = textureLoad(scene_colors, pixel, 0);
    let facing = saturate(dot(out.normal, out.to_eye));
    let grazing = pow(1.0 - facing, 4.0) * (1.0 - max(out.surface.x, 0.0));
    out.fresnel = mix(HEAD_ON_REFLECTANCE, 1.0, grazing) * outside;
    let gloss = 1.0 - smoothstep(0.15, 0.4, out.surface.x);
    if gloss * outside > 0.0 {
        out.mirrored = mirrored_along(out.place, reflect(-out.to_eye, out.normal), radius) * vec4(1.0, 1.0, 1.0, gloss);
    }

    // The liquid is taken for a slab that lies along its surface.
    let tolerance = 4.0 * radius + 2.0 * f32(constants::COARSENESS) * min(abs(across.x) + abs(down.x), radius);
    let sums = sums_at(point, distance, tolerance);
    var thickness = sums.thickness;
    var extent = extent_of(thickness, scene_at(pixel).y - distance, radius);
    let bent = refract(-out.to_eye, out.normal, 1.0 / REFRACTIVE_INDEX);
    let slant = facing / (out.to_eye.z * dot(bent, -out.normal));
    out.behind = out.unbent;
    // A ray that would land on something in front is bent less.
    for (var share = 1.0; share > 0.1; share *= 0.6) {
        let end = out.place + bent * (extent * slant * share);
        let landing = point_of(end);
        let seen = seen_at(landing, distance, -end.z - near_plane());
        if seen.weight > 0.25 {
            out.behind = seen.color / seen.weight;
            // Or an object in the liquid would leave its outline where it is not seen.
            thickness = max(thickness, sums_at(landing, distance, tolerance + extent).thickness);
            extent = extent_of(thickness, seen.distance / seen.weight - distance, radius);
            break;
        }
    }
    let absorption = sums.absorption * (extent / (max(sums.thickness, 1e-7) * out.to_eye.z));
    let color = sums.tint.rgb / max(sums.tint.a, 1e-7);
    let murk = 1.0 - exp(-SCATTERING * absorption.a);
    // Light bounces about in droplets and rims, which whitens the one and darkens the other.
    let exposure = textureLoad(surface, pixel, 0).y;
    // One that is large on the screen has room to show its own refraction instead.
    let fineness = mix(1.0, 0.25, smoothstep(3.0, 9.0, radius / pixel_size(distance)));
    let spray = (1.0 - murk) * SPRAY * fineness * (0.5 + facing * facing) * smoothstep(0.5, 1.0, exposure);
    let rim = 1.0 - RIM_SHADE * smoothstep(0.0, 0.5, exposure) * (1.0 - facing * facing);
    out.translucency = exp(-4.0 * radius * sums.absorption.a / max(sums.thickness, 1e-7));
    out.opacity = murk + spray;
    out.tint = mix(color, vec3(1.0), spray / max(out.opacity, 1e-7) * out.translucency);
    out.through = exp(-absorption.rgb) * ((1.0 - out.opacity) * (1.0 - out.fresnel) * rim);
    return out;
}

// How far the liquid reaches along the view's axis. The distance to the scene is exact where the
// liquid fills it, and the sum of the particles is not.
fn extent_of(thickness: f32, to_scene: f32, radius: f32) -> f32 {
    let has_gap = smoothstep(1.2, 1.6, to_scene / (thickness + radius));
    return mix(min(to_scene, 1.6 * (thickness + radius)), max(thickness, radius), has_gap);
}

// `own` is the light from the surface itself, and `sky_share` how much of the sky it has yet to reflect.
fn shaded(liquid: Liquid, own: vec3<f32>, sky_share: f32) -> Shaded {
    let upward = (view.world_from_view * vec4(reflect(-liquid.to_eye, liquid.normal), 0.0)).y;
    let surroundings = sky.rgb * (sky_share * mix(0.3, 1.0 + HAZE * pow(saturate(1.0 - upward), 3.0), smoothstep(-0.3, 0.0, upward)));
    let reflected = liquid.fresnel * mix(surroundings, liquid.mirrored.rgb, liquid.mirrored.a);
    let alpha = mix(1.0, liquid.behind.a, dot(liquid.through, vec3(1.0 / 3.0)));
    let color = vec4(own + reflected + liquid.through * liquid.behind.rgb, alpha);
    return Shaded(liquid.depth, mix(liquid.unbent, color, liquid.coverage));
}

// As if a lamp stood over the camera's left shoulder. Head on, the colour is the style's.
fn unlit(liquid: Liquid) -> Shaded {
    let halfway = normalize(liquid.to_eye + vec3(-0.45, 0.75, 0.48));
    let highlight = 0.6 * pow(saturate(dot(liquid.normal, halfway)), 200.0);
    let shade = mix(0.5, 1.0, saturate(dot(liquid.normal, liquid.to_eye)));
    return shaded(liquid, liquid.tint * (liquid.opacity * (1.0 - liquid.fresnel) * shade) + highlight, 1.0);
}

@vertex
fn vertex(@builtin(vertex_index) index: u32) -> @builtin(position) vec4<f32> {
    return screen_corner(index);
}

@fragment
fn fragment(@builtin(position) position: vec4<f32>) -> Shaded {
    var out: Shaded;
    if has_liquid(position) {
        out = unlit(liquid_at(position));
    } else {
        discard;
    }
    return out;
}
