use std::path::Path;

use bevy::{
    asset::RenderAssetUsages,
    prelude::*,
    render::{
        RenderApp,
        render_asset::RenderAssets,
        renderer::{RenderDevice, RenderQueue},
        texture::GpuImage,
    },
};

use crate::Canvas;

/// A rendered frame.
#[derive(Deref)]
pub struct Picture(pub Image);

impl Picture {
    /// What `canvas` holds now. Unlike Bevy's screenshots, this runs no further frames.
    pub fn capture(app: &App, canvas: &Canvas) -> Result<Self> {
        let world = app.get_sub_app(RenderApp).ok_or("there is no renderer")?.world();
        let image =
            world.resource::<RenderAssets<GpuImage>>().get(&canvas.0).ok_or("nothing was drawn")?;
        let (texture, device) = (&image.texture, world.resource::<RenderDevice>());
        let row =
            texture.width() * texture.format().block_copy_size(None).ok_or("not a colour image")?;
        let padded_row = row.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let buffer = device.wgpu_device().create_buffer(&wgpu::BufferDescriptor {
            label: Some("picture"),
            size: u64::from(padded_row * texture.height()),
            usage: wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ,
            mapped_at_creation: false,
        });
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(padded_row), ..default() };
        let mut encoder = device.create_command_encoder(&default());
        encoder.copy_texture_to_buffer(
            texture.as_image_copy(),
            wgpu::TexelCopyBufferInfo { buffer: &buffer, layout },
            texture.size(),
        );
        encoder.map_buffer_on_submit(&buffer, wgpu::MapMode::Read, .., drop);
        world.resource::<RenderQueue>().submit([encoder.finish()]);
        device.poll(wgpu::PollType::wait_indefinitely())?;

        let mapped = buffer.get_mapped_range(..)?;
        let data = mapped
            .chunks(padded_row as usize)
            .flat_map(|padded| &padded[..row as usize])
            .copied()
            .collect();
        Ok(Self(Image::new(
            texture.size(),
            texture.dimension(),
            data,
            texture.format(),
            RenderAssetUsages::MAIN_WORLD,
        )))
    }

    /// The linear colour of a pixel.
    pub fn at(&self, x: u32, y: u32) -> Vec3 {
        self.get_color_at(x, y).expect("the pixel is in the picture").to_linear().to_vec3()
    }

    /// Every pixel's place and linear colour, row by row.
    pub fn pixels(&self) -> impl Iterator<Item = (UVec2, Vec3)> {
        (0..self.height())
            .flat_map(move |y| (0..self.width()).map(move |x| (uvec2(x, y), self.at(x, y))))
    }

    /// The sum of all pixels.
    pub fn total_light(&self) -> Vec3 {
        self.pixels().map(|(_, color)| color.as_dvec3()).sum::<bevy::math::DVec3>().as_vec3()
    }

    /// Saves an 8-bit picture as a PNG.
    pub fn save(self, path: &Path) -> Result {
        let saved = self.0.try_into_dynamic()?.to_rgb8().save(path);
        Ok(saved.map_err(|error| format!("cannot save {}: {error}", path.display()))?)
    }
}
