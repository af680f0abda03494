//! Flags in the wind, a curtain that a ball slides through, a tablecloth, a crate in a hammock, a rope
//! and jellies. Space throws the loose cloth and the jellies into the air, and R puts them back.

use std::f32::consts::FRAC_PI_2;

use bevy::{
    asset::RenderAssetUsages,
    ecs::system::SystemParam,
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
};
use bevy_opencl::prelude::*;
use harness::Flags;

/// The wind is on a layer of its own, so that the rest is sheltered.
const WIND: SimLayers = SimLayers(0b10);
const CURTAIN_X: f32 = 3.0;
const CREAM: Color = Color::srgb(0.93, 0.89, 0.8);
const RED: Color = Color::srgb(0.75, 0.08, 0.07);
const BLUE: Color = Color::srgb(0.06, 0.22, 0.55);
const GOLD: Color = Color::srgb(0.95, 0.65, 0.1);
const TEAL: Color = Color::srgb(0.03, 0.45, 0.45);
const WOOD: Color = Color::srgb(0.33, 0.2, 0.11);

fn main() -> AppExit {
    let eye = Transform::from_xyz(0.6, 2.5, 7.2).looking_at(vec3(0.0, 1.45, 0.0), Vec3::Y);
    let scene = (
        spawn_ground,
        spawn_flags,
        spawn_curtain,
        spawn_table,
        spawn_hammock,
        spawn_rope,
        spawn_jellies,
    );
    harness::example_app("cloth")
        .add_systems(Startup, (harness::daylight(eye), scene.chain()))
        .add_systems(Update, (slide_ball, take_keys))
        .run()
}

type Look = (Mesh3d, MeshMaterial3d<StandardMaterial>);

#[derive(Component)]
struct Ball;

#[derive(SystemParam)]
struct Workshop<'w, 's> {
    commands: Commands<'w, 's>,
    assets: Res<'w, AssetServer>,
    cl: Res<'w, ClContext>,
    flags: Res<'w, Flags>,
}

impl Workshop<'_, '_> {
    fn painted(&self, mesh: impl Into<Mesh>, color: Color, roughness: f32) -> Look {
        let paint = StandardMaterial { perceptual_roughness: roughness, ..color.into() };
        (Mesh3d(self.assets.add(mesh.into())), MeshMaterial3d(self.assets.add(paint)))
    }

    /// A collider that is drawn.
    fn prop(
        &mut self,
        shape: impl Into<Mesh> + Into<SimCollider> + Copy,
        place: Transform,
    ) -> Entity {
        let (collider, look): (SimCollider, _) = (shape.into(), self.painted(shape, WOOD, 0.6));
        self.commands.spawn((collider, look, place)).id()
    }

    /// A sheet whose colours are a `pattern` of its texture coordinates.
    fn fabric(&self, size: Vec2, pattern: impl Fn(Vec2) -> Color) -> Result<Look> {
        const TEXELS: u32 = 256;
        let in_square_metre = self.flags.count_for(&self.cl, 1200, 300) as f32;
        let points = (size * in_square_metre.sqrt()).as_uvec2() + 2;
        let texel = |nth| pattern(uvec2(nth % TEXELS, nth / TEXELS).as_vec2() / TEXELS as f32);
        let image = Image::new(
            Extent3d { width: TEXELS, height: TEXELS, ..default() },
            TextureDimension::D2,
            (0..TEXELS * TEXELS).flat_map(|nth| texel(nth).to_srgba().to_u8_array()).collect(),
            TextureFormat::Rgba8UnormSrgb,
            RenderAssetUsages::default(),
        );
        let weave = StandardMaterial {
            base_color_texture: Some(self.assets.add(image)),
            perceptual_roughness: 0.75,
            double_sided: true,
            cull_mode: None,
            ..default()
        };
        Ok((
            Mesh3d(self.assets.add(Cloth::grid(size, points)?)),
            MeshMaterial3d(self.assets.add(weave)),
        ))
    }
}

fn spawn_ground(mut shop: Workshop) {
    let look =
        shop.painted(Plane3d::new(Vec3::Y, Vec2::splat(200.0)), Color::srgb(0.42, 0.4, 0.36), 0.9);
    shop.commands.spawn((SimCollider::from(InfinitePlane3d::default()), look));
    shop.commands.spawn((ForceField::Wind { velocity: vec3(10.0, 0.0, -2.0), drag: 1.0 }, WIND));
}

fn spawn_flags(mut shop: Workshop) -> Result {
    let patterns: [fn(Vec2) -> Color; 3] = [
        |at| if ((at.x - (at.y - 0.5).abs()) * 3.0).rem_euclid(1.0) < 0.3 { GOLD } else { BLUE },
        |at| if ((at.y * 7.0) as u32).is_multiple_of(2) { RED } else { CREAM },
        |at| if ((at - 0.5) * vec2(1.5, 1.0)).length() < 0.28 { CREAM } else { TEAL },
    ];
    for (pattern, x) in patterns.into_iter().zip([-2.9, -0.7, 1.5]) {
        shop.prop(Cylinder::new(0.03, 4.4), Transform::from_xyz(x, 2.2, -2.5));
        let hoist = ClothPin::along(vec3(-0.825, -0.55, 0.0), vec3(-0.825, 0.55, 0.0));
        let (flag, place) =
            (shop.fabric(vec2(1.65, 1.1), pattern)?, Transform::from_xyz(x + 0.86, 3.8, -2.5));
        shop.commands.spawn((
            Cloth { bend: 0.08, ..default() },
            ClothPins(vec![hoist]),
            flag,
            place,
            WIND,
        ));
    }
    Ok(())
}

fn spawn_curtain(mut shop: Workshop) -> Result {
    let along_x = Quat::from_rotation_z(FRAC_PI_2);
    let rail = shop.prop(
        Cylinder::new(0.03, 2.5),
        Transform::from_xyz(CURTAIN_X, 2.5, -0.3).with_rotation(along_x),
    );
    for x in [CURTAIN_X - 1.25, CURTAIN_X + 1.25] {
        shop.prop(Cylinder::new(0.05, 2.6), Transform::from_xyz(x, 1.3, -0.3));
    }
    // Rings that are closer than the cloth between them gather it into pleats.
    let ring = |nth: u8| {
        let along = f32::from(nth) / 16.0 - 0.5;
        let place = vec3(-0.08, -2.2 * along, if nth.is_multiple_of(2) { 0.05 } else { -0.05 });
        ClothPin::at(vec3(3.2 * along, 1.15, 0.0)).to(rail).placed_at(place)
    };
    let curtain =
        shop.fabric(vec2(3.2, 2.3), |at| if (0.86..0.92).contains(&at.y) { GOLD } else { RED })?;
    // Cloth is drawn a frame or two behind the ball, which its thickness makes up for.
    let velvet = (
        Cloth { mass: Some(4.0), thickness: 0.12, ..default() },
        ClothPins((0..=16).map(ring).collect()),
    );
    shop.commands.spawn((velvet, curtain, Transform::from_xyz(CURTAIN_X, 1.3, -0.2)));

    let (ball, polished) = (Sphere::new(0.45), SimSurface::with_friction(0.05));
    let look = shop.painted(ball, CREAM, 0.15);
    shop.commands.spawn((Ball, SimCollider::from(ball), polished, look));
    Ok(())
}

fn spawn_table(mut shop: Workshop) -> Result {
    shop.prop(Cylinder::new(0.7, 0.08), Transform::from_xyz(0.0, 0.86, 0.3));
    shop.prop(Cylinder::new(0.08, 0.82), Transform::from_xyz(0.0, 0.41, 0.3));
    let check =
        |at: Vec2| CREAM.mix(&BLUE, 0.45 * ((at * 10.5).fract() * 2.0).floor().element_sum());
    let flat = Quat::from_rotation_y(0.5) * Quat::from_rotation_x(-FRAC_PI_2);
    let (linen, place) =
        (shop.fabric(Vec2::splat(2.3), check)?, Transform::from_xyz(0.0, 1.1, 0.3));
    shop.commands.spawn((Cloth { thickness: 0.04, ..default() }, linen, place.with_rotation(flat)));
    Ok(())
}

fn spawn_hammock(mut shop: Workshop) -> Result {
    let (center, size) = (vec3(-2.9, 1.1, 0.0), vec2(2.0, 1.4));
    let flat = Transform::from_translation(center).with_rotation(Quat::from_rotation_x(-FRAC_PI_2));
    let corners = [[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]]
        .map(|it| (Vec2::from(it) * size).extend(0.0));
    for corner in corners {
        shop.prop(
            Cylinder::new(0.04, 1.1),
            Transform::from_translation((flat * (1.05 * corner)).with_y(0.55)),
        );
    }
    let canvas = shop.fabric(size, |at| if (at.y * 6.5).fract() < 0.5 { TEAL } else { CREAM })?;
    shop.commands.spawn((
        Cloth::default(),
        ClothPins(corners.map(ClothPin::at).into()),
        canvas,
        flat,
    ));
    let shape = Cuboid::from_length(0.45);
    let above = Transform::from_translation(center + Vec3::Y * 0.3)
        .with_rotation(Quat::from_rotation_y(0.4));
    let look = shop.painted(shape, GOLD.mix(&WOOD, 0.6), 0.7);
    shop.commands.spawn((SimBody::new(shape).with_mass(3.0), look, above));
    Ok(())
}

fn spawn_rope(mut shop: Workshop) {
    let tops = [vec3(-2.3, 0.8, 2.0), vec3(-0.9, 0.8, 2.2)];
    for top in tops {
        shop.prop(Capsule3d::new(0.04, 0.8), Transform::from_translation(top.with_y(0.4)));
    }
    let [left, right] = tops.map(|top| top + Vec3::Z * 0.07);
    let tail = (0..44).map(|nth| {
        let turn = 0.3 * nth as f32;
        right + vec3(0.25 - 0.25 * turn.cos(), -0.016 * nth as f32, 0.25 * turn.sin())
    });
    let path =
        Vec::from_iter([left, left.midpoint(right) + Vec3::Z * 0.45].into_iter().chain(tail));
    let hemp = MeshMaterial3d(shop.assets.add(StandardMaterial::from(GOLD.mix(&WOOD, 0.4))));
    let pins = ClothPins(vec![ClothPin::at(left), ClothPin::at(right)]);
    shop.commands.spawn((Rope::new(path, 0.022), Cloth { bend: 0.2, ..default() }, pins, hemp));
}

fn spawn_jellies(mut shop: Workshop) -> Result {
    let ball = Sphere::new(0.3).mesh().ico(6)?;
    let corners = ball.attribute(Mesh::ATTRIBUTE_POSITION).and_then(|all| all.as_float3());
    let squared = |at: &[f32; 3]| {
        Vec3::from(*at) * 0.27 / Vec3::from(*at).abs().powf(6.0).element_sum().powf(1.0 / 6.0)
    };
    let corners = Vec::from_iter(corners.unwrap_or_default().iter().map(squared));
    let cube = ball
        .clone()
        .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, corners)
        .with_computed_normals();
    let ring = Torus::new(0.14, 0.42).mesh().major_resolution(36).minor_resolution(16).build();
    for (mesh, color, place) in [
        (cube.clone(), RED, vec3(0.1, 2.6, 0.3)),
        (ring, GOLD, vec3(0.7, 0.6, 2.1)),
        (ball, TEAL, vec3(0.71, 1.3, 2.1)),
        (cube, BLUE, vec3(1.7, 3.0, 2.3)),
    ] {
        let place = Transform::from_translation(place).with_rotation(Quat::from_rotation_y(0.6));
        let look = shop.painted(mesh, color, 0.2);
        shop.commands.spawn((SimSoftBody { frequency: 5.0, ..default() }, look, place));
    }
    Ok(())
}

fn slide_ball(mut ball: Single<&mut Transform, With<Ball>>, time: Res<Time>) {
    let z = -0.3 - 1.5 * (0.9 * time.elapsed_secs()).cos();
    ball.translation = vec3(CURTAIN_X, 0.45, z);
}

fn take_keys(
    cloths: Query<&mut ClothControl, Without<ClothPins>>,
    keys: Res<ButtonInput<KeyCode>>,
) {
    for mut cloth in cloths {
        if keys.just_pressed(KeyCode::KeyR) {
            cloth.reset();
        } else if keys.just_pressed(KeyCode::Space) {
            cloth.add_velocity(Vec3::Y * 5.0);
        }
    }
}
