//! The frame-time graph: a column for each frame, with the device's share at its foot.

use std::collections::VecDeque;

use bevy::{
    asset::RenderAssetUsages,
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
};

pub(super) const WIDTH: u32 = 260;
pub(super) const HEIGHT: u32 = 48;

const BACKGROUND: [u8; 4] = [255, 255, 255, 6];
const FRAME: [u8; 4] = [90, 150, 230, 255];
const DEVICE: [u8; 4] = [255, 170, 60, 255];

/// Frame time and device time in milliseconds, newest first.
#[derive(Default)]
pub(super) struct Graph(VecDeque<(f32, f32)>);

pub(super) fn blank_image() -> Image {
    let size = Extent3d { width: WIDTH, height: HEIGHT, depth_or_array_layers: 1 };
    Image::new_fill(
        size,
        TextureDimension::D2,
        &BACKGROUND,
        TextureFormat::Rgba8UnormSrgb,
        RenderAssetUsages::default(),
    )
}

impl Graph {
    pub fn push(&mut self, frame: f32, device: f32) {
        self.0.truncate(WIDTH as usize - 1);
        self.0.push_front((frame, device));
    }

    /// The median of the last 60 frame times.
    pub fn frame_time(&self) -> f32 {
        let mut recent: Vec<_> = self.0.iter().take(60).map(|(frame, _)| *frame).collect();
        recent.sort_by(f32::total_cmp);
        recent.get(recent.len() / 2).copied().unwrap_or_default()
    }

    /// The milliseconds at the top of the graph: a power of two, so that it seldom changes.
    pub fn ceiling(&self) -> f32 {
        (self.frame_time() * 1.5).max(1.0).log2().ceil().exp2()
    }

    pub fn paint(&self, image: &mut Image) {
        let step = self.ceiling() / HEIGHT as f32;
        let pixels = image.data.iter_mut().flat_map(|data| data.as_chunks_mut::<4>().0);
        for (index, pixel) in (0..).zip(pixels) {
            let level = (HEIGHT - 1 - index / WIDTH) as f32 * step;
            pixel.copy_from_slice(match self.0.get((WIDTH - 1 - index % WIDTH) as usize) {
                Some((_, device)) if level < *device => &DEVICE,
                Some((frame, _)) if level < *frame => &FRAME,
                _ => &BACKGROUND,
            });
        }
    }
}
