// The light buffer's format. Light is in fixed point, so sums do not depend on the order of adds.
//
// With 64-bit atomics, one word holds a pixel's three channels, and a second plane of words counts
// their overflows. Otherwise a pixel is three 32-bit words.

import package::particles::records::view;

const UNITS: f32 = 16384.0;

fn viewport_size() -> vec2<u32> {
    return vec2<u32>(view.main_pass_viewport.zw);
}

// The buffer is drawn in squares of this many pixels, and only those that any light fell in.
const CELL: u32 = 32u;

// A cell has two words, which are 1 if it has any light, and if any of that has overflowed.
fn cell_index(pixel: vec2<u32>) -> u32 {
    return 2u * square_index(pixel, CELL);
}

// How many squares of `width` pixels make a row of the viewport.
fn columns_of(width: u32) -> u32 {
    return (viewport_size().x + width - 1u) / width;
}

fn square_index(pixel: vec2<u32>, width: u32) -> u32 {
    return pixel.y / width * columns_of(width) + pixel.x / width;
}

@if(WIDE_ATOMICS) const CHANNEL_BITS: vec3<u32> = vec3(21u, 21u, 22u);
@if(WIDE_ATOMICS) const CHANNEL_MASKS: vec3<u32> = vec3(0x1fffffu, 0x1fffffu, 0x3fffffu);

@if(WIDE_ATOMICS)
fn overflow_index(pixel: u32) -> u32 {
    return viewport_size().x * viewport_size().y + pixel;
}

@if(WIDE_ATOMICS)
fn pack_channels(channels: vec3<u32>) -> u64 {
    return u64(channels.r) | (u64(channels.g) << 21u) | (u64(channels.b) << 42u);
}

@if(WIDE_ATOMICS)
fn unpack_channels(word: u64) -> vec3<u32> {
    return vec3(u32(word), u32(word >> 21u), u32(word >> 42u)) & CHANNEL_MASKS;
}
