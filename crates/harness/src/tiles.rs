use bevy::{
    asset::RenderAssetUsages,
    image::{ImageAddressMode, ImageSampler, ImageSamplerDescriptor},
    math::Affine2,
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
};

/// A pool's tiles, so many across a mesh's texture coordinates.
pub fn tiles(assets: &AssetServer, counts: Vec2) -> MeshMaterial3d<StandardMaterial> {
    MeshMaterial3d(assets.add(StandardMaterial {
        base_color_texture: Some(assets.add(tile())),
        uv_transform: Affine2::from_scale(counts),
        ..default()
    }))
}

fn tile() -> Image {
    let shade = |at: u32| {
        if at % 64 < 2 || at / 64 < 2 { [40, 60, 75, 255] } else { [170, 190, 200, 255] }
    };
    let size = Extent3d { width: 64, height: 64, depth_or_array_layers: 1 };
    let (format, usage) = (TextureFormat::Rgba8UnormSrgb, RenderAssetUsages::default());
    let image = Image::new(
        size,
        TextureDimension::D2,
        (0..64 * 64).flat_map(shade).collect(),
        format,
        usage,
    );
    let mut sampler = ImageSamplerDescriptor::linear();
    sampler.set_address_mode(ImageAddressMode::Repeat);
    Image { sampler: ImageSampler::Descriptor(sampler), ..image }
}
