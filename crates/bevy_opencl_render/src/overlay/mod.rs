//! The on-screen profiler.

mod graph;
mod table;

use std::time::Duration;

use bevy::{diagnostic::DiagnosticsStore, platform::time::Instant, prelude::*};
use bevy_opencl_ecs::{ClContext, ClDiagnostics};
use graph::Graph;

use crate::ClTransport;

/// Figures that change faster than this cannot be read.
const TEXT_INTERVAL: Duration = Duration::from_millis(250);

/// A figure that is older than both of these is for something that no longer runs.
const STALE: Duration = Duration::from_secs(2);
const STALE_FRAMES: u32 = 10;

/// Keeps every [`ClOverlay`] up to date.
#[derive(Default)]
pub struct ClOverlayPlugin;

/// Spawn this to show the device, a frame-time graph and the time of each kernel and transfer.
///
/// It is a UI node in the top left corner. Give it a `Node` to move it, or a `Visibility` to hide
/// it.
#[derive(Component, Clone, Copy, Debug, Default)]
#[require(Node = corner(), GlobalZIndex(i32::MAX))]
pub struct ClOverlay;

fn corner() -> Node {
    Node { position_type: PositionType::Absolute, left: px(12), top: px(12), ..default() }
}

fn panel() -> Node {
    Node {
        padding: UiRect::all(px(10)),
        row_gap: px(8),
        flex_direction: FlexDirection::Column,
        border_radius: BorderRadius::all(px(6)),
        ..default()
    }
}

#[derive(Component)]
struct Parts {
    graph: Graph,
    image: Handle<Image>,
    heading: Entity,
    table: Entity,
    last_frame: Instant,
    last_text: Option<Instant>,
}

impl Plugin for ClOverlayPlugin {
    fn build(&self, app: &mut App) {
        app.add_observer(add_parts).add_systems(Update, update.run_if(any_with_component::<Parts>));
    }
}

fn add_parts(
    added: On<Add<ClOverlay>>,
    mut commands: Commands,
    images: Option<ResMut<Assets<Image>>>,
) {
    let Some(mut images) = images else { return };
    let image = images.add(graph::blank_image());
    let shade = BackgroundColor(Color::srgba(0.0, 0.0, 0.0, 0.6));
    let panel = commands.spawn((panel(), shade, ChildOf(added.entity))).id();
    let text = || (Text::default(), TextFont::from_font_size(12.0), ChildOf(panel));
    let heading = commands.spawn(text()).id();
    commands.spawn((
        ImageNode::new(image.clone()),
        Node { width: px(graph::WIDTH), height: px(graph::HEIGHT), ..default() },
        ChildOf(panel),
    ));
    let table = commands.spawn(text()).id();
    let parts = Parts {
        graph: Graph::default(),
        image,
        heading,
        table,
        last_frame: Instant::now(),
        last_text: None,
    };
    commands.entity(added.entity).insert(parts);
}

fn update(
    mut overlays: Query<(&mut Parts, &InheritedVisibility)>,
    mut texts: Query<&mut Text>,
    mut images: ResMut<Assets<Image>>,
    store: Res<DiagnosticsStore>,
    context: Res<ClContext>,
    transport: Option<Res<ClTransport>>,
) {
    // `Time<Real>` is not wall time in an app that advances time by hand.
    let now = Instant::now();
    for (mut parts, visibility) in &mut overlays {
        let previous = std::mem::replace(&mut parts.last_frame, now);
        let is_fresh = |time: Instant| now - time < STALE.max(STALE_FRAMES * (now - previous));
        let device = store
            .get_measurement(&ClDiagnostics::DEVICE_TIME)
            .filter(|latest| is_fresh(latest.time));
        parts.graph.push(
            (now - previous).as_secs_f32() * 1e3,
            device.map_or(0.0, |latest| latest.value as f32),
        );
        if !visibility.get() {
            continue;
        }
        if let Some(mut image) = images.get_mut(&parts.image) {
            parts.graph.paint(&mut image);
        }
        if parts.last_text.is_none_or(|last| now - last >= TEXT_INTERVAL) {
            parts.last_text = Some(now);
            let heading = table::heading(&context, transport.as_deref(), &parts.graph);
            for (entity, content) in
                [(parts.heading, heading), (parts.table, table::figures(&store, is_fresh))]
            {
                if let Ok(mut text) = texts.get_mut(entity) {
                    text.0 = content;
                }
            }
        }
    }
}
