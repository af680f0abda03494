// Where each vertex of a quad, a mesh or a band lies.

import package::particles::records::{
    Cloud, IS_SORTED, Particle, ROUND_MEAN, TINY, color_of, curve_at, is_not_finite, particle_at,
    pixel_size_at, place_of, records, styles, view, width_of
};

const PER_INSTANCE: u32 = 64u;
const FACING_VELOCITY: u32 = 1u;
const FACING_FIXED: u32 = 2u;
const FACING_TUMBLING: u32 = 3u;

@group(constants::PARTICLE_GROUP) @binding(5) var<storage> order: array<u32>;

// In world space.
struct Corner {
    position: vec3<f32>,
    // The right, the top and the front of its surface.
    axes: mat3x3<f32>,
    // How a mesh is scaled along those, apart from its width.
    proportions: vec3<f32>,
    uv: vec2<f32>,
    // From -1 to 1 between the edges. For a band, y is instead 1 at a live point and 0 at a dead one.
    offset: vec2<f32>,
    radius: f32,
    color: vec4<f32>,
    // Under 1 where something thinner than a pixel has been widened, and 0 for a dead particle.
    coverage: f32,
}

fn direction_or(vector: vec3<f32>, fallback: vec3<f32>) -> vec3<f32> {
    let square = dot(vector, vector);
    return select(fallback, vector * inverseSqrt(square), square > 1e-20);
}

fn is_orthographic() -> bool {
    return view.clip_from_view[3].w == 1.0;
}

fn toward_camera(position: vec3<f32>) -> vec3<f32> {
    return select(view.world_position - position, view.world_from_view[2].xyz, is_orthographic());
}

// Anything thinner would flicker as it moves between pixels' centres.
fn least_width(position: vec3<f32>) -> f32 {
    @if(IS_SOLID) return 0.0;
    @else return pixel_size_at(position);
}

// The index of the particle that is drawn `nth`.
fn in_order(cloud: Cloud, nth: u32) -> u32 {
    if (cloud.flags & IS_SORTED) != 0u {
        return order[cloud.first_in_order + nth];
    }
    return nth;
}

fn turned(vector: vec3<f32>, axis: vec3<f32>, angle: f32) -> vec3<f32> {
    let along = axis * dot(axis, vector);
    return along + (vector - along) * cos(angle) + cross(axis, vector) * sin(angle);
}

fn axes_of(cloud: Cloud, particle: Particle) -> mat3x3<f32> {
    let facing = styles[cloud.style].facing;
    var angle = particle.rotation + curve_at(styles[cloud.style].rotations, particle.value, 0.0).x;
    var right = normalize(view.world_from_view[0].xyz);
    var top = normalize(view.world_from_view[1].xyz);
    var axis = cross(right, top);
    if facing == FACING_VELOCITY {
        top = direction_or(particle.velocity, top);
        axis = top;
        @if(AS_MESH) {
            right = direction_or(vec3(top.y, -top.x, 0.0), vec3(1.0, 0.0, 0.0));
        }
        @else {
            right = direction_or(cross(top, toward_camera(particle.position)), right);
            angle = 0.0;
        }
    } else if facing == FACING_FIXED {
        let front = styles[cloud.style].front_and_stretch.xyz;
        let own_right = direction_or(vec3(front.z, 0.0, -front.x), vec3(1.0, 0.0, 0.0));
        right = direction_or(vec4(own_right, 0.0) * cloud.rows, right);
        top = direction_or(vec4(cross(front, own_right), 0.0) * cloud.rows, top);
        axis = direction_or(cross(right, top), axis);
    } else if facing == FACING_TUMBLING {
        right = vec3(1.0, 0.0, 0.0);
        top = vec3(0.0, 1.0, 0.0);
        axis = direction_or(unpack4x8snorm(particle.random).xyz, top);
    }
    if angle != 0.0 {
        right = turned(right, axis, angle);
        top = turned(top, axis, angle);
    }
    return mat3x3(right, top, cross(right, top));
}

fn axes_of_pose(cloud: Cloud, rotation: vec4<f32>) -> mat3x3<f32> {
    let q = rotation.xyz;
    let straight = 2.0 * rotation.w * rotation.w - 1.0;
    let own_right = 2.0 * (q.x * q + rotation.w * vec3(0.0, q.z, -q.y)) + vec3(straight, 0.0, 0.0);
    let own_top = 2.0 * (q.y * q + rotation.w * vec3(-q.z, 0.0, q.x)) + vec3(0.0, straight, 0.0);
    let right = direction_or(vec4(own_right, 0.0) * cloud.rows, own_right);
    let top = direction_or(vec4(own_top, 0.0) * cloud.rows, own_top);
    return mat3x3(right, top, cross(right, top));
}

fn in_frame(cloud: Cloud, particle: Particle, uv: vec2<f32>) -> vec2<f32> {
    let frames = styles[cloud.style].frames;
    let count = frames.x * frames.y;
    let played = u32(fract(particle.value * styles[cloud.style].loops) * f32(count));
    let frame = (played + (particle.random >> 8u) * styles[cloud.style].starts_at_random) % count;
    return (vec2<f32>(vec2(frame % frames.x, frame / frames.x)) + uv) / vec2<f32>(frames);
}

// `place` is in a particle whose size is 1.
fn solid_corner(cloud: Cloud, nth: u32, place: vec3<f32>, uv: vec2<f32>) -> Corner {
    var out: Corner;
    if nth >= cloud.count {
        return out;
    }
    let index = in_order(cloud, nth);
    let particle = particle_at(cloud, index);
    if !particle.is_alive {
        return out;
    }
    let width = width_of(cloud, particle);
    out.proportions = vec3(1.0, styles[cloud.style].aspect, 1.0);
    // A mesh has no trail, so its pose comes last.
    @if(POSED) let end = cloud.first_record + (index + 1u) * cloud.stride;
    @if(POSED) out.axes = axes_of_pose(cloud, bitcast<vec4<f32>>(records[end - 2u]));
    @if(POSED) out.proportions *= bitcast<vec3<f32>>(records[end - 1u].xyz);
    @if(POSED) let stretch = 0.0;
    @if(!POSED) out.axes = axes_of(cloud, particle);
    @if(!POSED) let stretch = length(particle.velocity) * styles[cloud.style].front_and_stretch.w;
    var size = width * out.proportions + vec3(0.0, stretch, 0.0);
    out.coverage = 1.0;
    @if(!AS_MESH) {
        let widened = max(size.xy, vec2(max(least_width(particle.position), 1e-18)));
        out.coverage = size.x * size.y / (widened.x * widened.y);
        size = vec3(widened, width);
    }
    out.position = particle.position + out.axes * (place * size - vec3(0.0, 0.5 * stretch, 0.0));
    out.uv = in_frame(cloud, particle, uv);
    out.offset = 2.0 * place.xy;
    @if(ROUND && !TEXTURED) if max(size.x, size.y) < TINY * least_width(particle.position) {
        out.offset = vec2(0.0);
        out.coverage *= ROUND_MEAN;
    }
    out.radius = 0.5 * width;
    out.color = color_of(cloud, particle);
    return out;
}

fn quad_corner(cloud: Cloud, chunk: u32, vertex: u32) -> Corner {
    let uv = vec2<f32>(vec2(vertex & 1u, (vertex >> 1u) & 1u));
    return solid_corner(cloud, chunk * PER_INSTANCE + vertex / 4u, vec3(uv.x - 0.5, 0.5 - uv.y, 0.0), uv);
}

struct BandPoint {
    is_alive: bool,
    position: vec3<f32>,
    particle: u32,
    // How far along its trail it is.
    fade: f32,
}

// A ribbon has a point for each particle. A trail has the particle, its own points, and a gap.
fn band_point(cloud: Cloud, index: u32) -> BandPoint {
    let points = styles[cloud.style].trail_points;
    let each = select(points + 2u, 1u, points == 0u);
    let back = index % each;
    var out: BandPoint;
    if index / each >= cloud.count || back > points {
        return out;
    }
    out.particle = in_order(cloud, index / each);
    let first = cloud.first_record + out.particle * cloud.stride;
    var record = records[first];
    if back > 0u && !is_not_finite(record.xyz) {
        record = records[first + cloud.stride - points + back - 1u];
        out.fade = bitcast<f32>(record.w);
    }
    out.is_alive = !is_not_finite(record.xyz);
    out.position = place_of(cloud, record);
    return out;
}

fn band_corner(cloud: Cloud, chunk: u32, vertex: u32) -> Corner {
    let index = chunk * PER_INSTANCE + vertex / 2u;
    let point = band_point(cloud, index);
    let before = band_point(cloud, index - 1u);
    let after = band_point(cloud, index + 1u);
    var out: Corner;
    // Beside a neighbour, so that its segments cover few pixels to discard.
    if !point.is_alive {
        out.position = select(select(vec3(0.0), after.position, after.is_alive), before.position, before.is_alive);
        return out;
    }
    var along = select(point.position, after.position, after.is_alive) - select(point.position, before.position, before.is_alive);
    if !before.is_alive && after.is_alive && dot(along, along) < 1e-10 {
        let further = band_point(cloud, index + 2u);
        along = select(along, further.position - point.position, further.is_alive);
    }
    let right = direction_or(cross(along, toward_camera(point.position)), vec3(0.0));
    let top = direction_or(along, vec3(0.0));
    let particle = particle_at(cloud, point.particle);
    let width = width_of(cloud, particle) * (1.0 - point.fade);
    let widened = max(width, max(least_width(point.position), 1e-18));
    let side = f32(vertex & 1u);
    out.position = point.position + right * ((side - 0.5) * widened);
    out.axes = mat3x3(right, top, cross(right, top));
    out.uv = in_frame(cloud, particle, vec2(select(point.fade, particle.value, styles[cloud.style].trail_points == 0u), side));
    out.offset = vec2(2.0 * side - 1.0, 1.0);
    out.radius = 0.5 * width;
    out.color = color_of(cloud, particle);
    out.coverage = width / widened * (1.0 - point.fade);
    return out;
}
