use bevy::prelude::*;
use bevy_opencl_ecs::{ClErrorKind, runtime::UntypedBuffer};
use wgpu::{COPY_BYTES_PER_ROW_ALIGNMENT, TextureDescriptor, TextureUsages};

use super::{
    DrivesAsset, Output, Target, drives,
    layout::{Layout, Rows},
};

/// Keeps an [`Image`] equal to a buffer or an OpenCL image, on the GPU, for any material, sprite or
/// UI node. The asset's own data is not changed.
#[derive(Component, Clone, Debug)]
#[require(DrivesAsset)]
pub struct ClTexture {
    asset: Handle<Image>,
    source: UntypedBuffer,
}

drives!(ClTexture, Image);

impl ClTexture {
    /// `source` has every texel's bytes in the image's format: rows from the top, and then layers.
    /// The image is uncompressed, and has no mipmaps.
    pub fn new(image: Handle<Image>, source: &impl AsRef<UntypedBuffer>) -> Self {
        Self { asset: image, source: source.as_ref().clone() }
    }
}

impl Output for ClTexture {
    fn lay_out(&self, image: &Image) -> Result<Layout, ClErrorKind> {
        let TextureDescriptor { size, format, usage, mip_level_count, sample_count, .. } =
            image.texture_descriptor;
        let require = |holds, rule, value: &dyn std::fmt::Debug| {
            ClErrorKind::require(holds, "ClTexture's image", rule, value)
        };
        let is_plain = format.has_color_aspect() && format.block_dimensions() == (1, 1);
        let texel = format.block_copy_size(None).filter(|_| is_plain).unwrap_or(0) as usize;
        require(texel > 0, "in an uncompressed colour format", &format)?;
        require(usage.contains(TextureUsages::COPY_DST), "made with `COPY_DST`", &usage)?;
        require(mip_level_count == 1, "of one mip level", &mip_level_count)?;
        require(sample_count == 1, "of one sample", &sample_count)?;

        let extent =
            [size.width, size.height, size.depth_or_array_layers].map(|side| side as usize);
        let (width, count) = (extent[0] * texel, extent[1] * extent[2]);
        let has_shape = self.source.image_shape().is_none_or(|shape| shape.size() == extent);
        let bytes = width.saturating_mul(count);
        ClErrorKind::require(
            bytes > 0 && self.source.byte_len() == bytes && has_shape,
            "ClTexture's source",
            format_args!("{extent:?} texels of {texel} bytes, for {format:?}"),
            &self.source,
        )?;
        let stride = width.next_multiple_of(COPY_BYTES_PER_ROW_ALIGNMENT as usize);
        let target =
            Target::Texture { id: self.asset.id(), size, format, row_stride: stride as u32 };
        let rows = Rows { source: self.source.clone(), count, width, offset: 0, stride };
        Ok(Layout { target, size: stride.saturating_mul(count), parts: vec![rows] })
    }
}
