//! Every device paints a band of one Julia set, on a queue of its own. The default device gathers
//! the bands, and the space bar switches it. A CPU that is alone is split in two.

use bevy::{
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
};
use bevy_opencl::{
    ClPostUpdate, ClSystems,
    prelude::*,
    runtime::{Device, Partition},
};

const WIDTH: usize = 1280;
const HEIGHT: usize = 720;

#[derive(Resource, Deref)]
struct Devices(Vec<Device>);

#[derive(Component)]
struct Band {
    pixels: ClImage<[u8; 4]>,
    picture: ClBuffer<[u8; 4]>,
    first_row: usize,
}

fn main() -> AppExit {
    harness::example_app("multi_device")
        .add_systems(Startup, setup)
        .add_systems(Update, switch_device)
        .add_systems(ClUpdate, harness::pass_time)
        .add_systems(ClPostUpdate, gather.after(ClSystems::Kernels).before(ClSystems::Readback))
        .run()
}

fn devices() -> Result<Vec<Device>> {
    Ok(match Device::all()? {
        [only] => only
            .partition(&Partition::ByCounts(vec![only.compute_units() / 2; 2]))
            .unwrap_or_else(|_| vec![only.clone(); 2]),
        all => all.to_vec(),
    })
}

fn setup(mut commands: Commands, assets: Res<AssetServer>, cl: Res<ClContext>) -> Result {
    let size = Extent3d { width: WIDTH as u32, height: HEIGHT as u32, ..default() };
    let image = assets.add(Image::new_uninit(
        size,
        TextureDimension::D2,
        TextureFormat::Rgba8UnormSrgb,
        default(),
    ));
    let picture = cl.buffer::<[u8; 4]>(WIDTH * HEIGHT)?;
    let column = Node {
        width: percent(100),
        height: percent(100),
        flex_direction: FlexDirection::Column,
        ..default()
    };
    let screen = commands
        .spawn((
            ClTexture::new(image.clone(), &picture),
            ImageNode::new(image).with_mode(NodeImageMode::Stretch),
            column,
        ))
        .id();

    let devices = devices()?;
    for (index, device) in devices.iter().enumerate() {
        let [first_row, end] = [index, index + 1].map(|edge| edge * HEIGHT / devices.len());
        let pixels =
            ClImage::zeroed(ClImageShape::D2(WIDTH, end - first_row), ClImageFormat::RGBA8)?;
        commands.spawn((
            ClKernel::new(assets.load("kernels/julia.cl"), "julia"),
            WorkSize::d2(WIDTH, end - first_row),
            KernelArgs::new()
                .with("image", &pixels)
                .with("size", vec2(WIDTH as f32, HEIGHT as f32))
                .with("first_row", first_row as f32),
            ClSideQueue::new(device.clone()),
            Band { pixels, picture: picture.clone(), first_row },
        ));
        commands.spawn((
            Text::new(format!("Queue {index}: {}", device.name())),
            TextFont::from_font_size(14.0),
            TextLayout::justify(Justify::Right),
            Node { flex_grow: 1.0, padding: px(8).all(), border: px(1).bottom(), ..default() },
            BorderColor::all(Color::WHITE.with_alpha(0.3)),
            ChildOf(screen),
        ));
    }
    commands.insert_resource(Devices(devices));
    commands.spawn(Camera2d);
    commands.spawn((ClOverlay, GlobalZIndex(1)));
    Ok(())
}

/// Each copy waits for its band's kernel, since the two share an image.
fn gather(mut queue: ResMut<ClQueue>, bands: Query<&Band>) -> Result {
    for Band { pixels, picture, first_row } in &bands {
        queue.enqueue(ClCommand::copy(pixels, picture, first_row * WIDTH)?)?;
    }
    Ok(())
}

fn switch_device(
    keys: Res<ButtonInput<KeyCode>>,
    devices: Res<Devices>,
    mut settings: ResMut<ClSettings>,
    mut presses: Local<usize>,
) {
    if keys.just_pressed(KeyCode::Space) {
        *presses += 1;
        settings.device = devices[*presses % devices.len()].clone().into();
    }
}
