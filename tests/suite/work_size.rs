use std::collections::HashSet;

use bevy::{prelude::*, reflect::GetPath};
use bevy_opencl::{WorkSizeError, prelude::*};

use crate::support::*;

#[test]
fn it_is_a_value_with_a_dimension_and_sizes() {
    let one = WorkSize::default();
    assert_eq!(
        (one.dimension(), one.sizes(), one.local(), one.offset()),
        (1, &[1][..], None, &[0][..])
    );
    assert_eq!(WorkSize::new(2, &[4, 5]), Ok(WorkSize::d2(4, 5)));
    assert_eq!(WorkSize::d3(4, 5, 6).to_string(), "WorkSize[4, 5, 6]");
    assert_eq!(
        WorkSize::covering(100, 64).with_offset(&[3]).unwrap().to_string(),
        "WorkSize[128] local [64] offset [3]"
    );
    let sizes = [
        WorkSize::d1(4),
        WorkSize::d2(4, 1),
        WorkSize::new(1, &[4]).unwrap(),
        WorkSize::covering(4, 2),
    ];
    assert_eq!(HashSet::from(sizes).len(), 3);
}

#[test]
fn a_mismatch_is_an_error_that_changes_nothing() {
    assert_eq!(WorkSize::new(0, &[]), Err(WorkSizeError::Dimension(0)));
    assert_eq!(WorkSize::new(4, &[1; 4]), Err(WorkSizeError::Dimension(4)));
    assert_eq!(
        WorkSize::d2(8, 8).with_local(&[4]),
        Err(WorkSizeError::Mismatch { dimension: 2, given: 1 })
    );

    let mut size = WorkSize::covering(8, 4);
    assert_eq!(size.set(2, &[1, 2, 3]), Err(WorkSizeError::Mismatch { dimension: 2, given: 3 }));
    assert_eq!(size, WorkSize::covering(8, 4));
    size.set(1, &[12]).unwrap();
    assert_eq!(size, WorkSize::covering(12, 4));
    size.set(3, &[1, 2, 3]).unwrap();
    assert_eq!(size, WorkSize::d3(1, 2, 3));
}

#[test]
fn reflection_edits_it_and_a_bad_edit_is_reported() {
    let mut app = compute_app();
    assert!(
        app.world()
            .resource::<AppTypeRegistry>()
            .read()
            .get_with_short_type_path("WorkSize")
            .is_some()
    );
    let mut size = WorkSize::d2(2, 3);
    *size.path_mut::<usize>("sizes[1]").unwrap() = 9;
    assert_eq!(size, WorkSize::d2(2, 9));

    *size.path_mut::<usize>("dimension").unwrap() = 7;
    let program = app.program(APPEND);
    app.spawn((append(&program, &ClBuffer::zeroed(1), 1), size));
    app.steps(1);
    app.expect_error(&["append", "not 7"]);
}
