//! Moving, filling, mapping and counting device memory.

use std::sync::mpsc;

use bevy_opencl_runtime::*;
use bytemuck::Pod;
use glam::Vec4;

use crate::rig::*;

#[test]
fn transfers_move_exactly_their_ranges() {
    let rig = Rig::new();
    let (a, b) = (Buffer::from_vec(vec![1_u16, 2, 3, 4, 5]), Buffer::<u16>::zeroed(7));
    let report = rig.run(vec![
        Command::write(&a, 3, vec![40, 50]).unwrap(),
        Command::copy(a.slice(1..).unwrap(), &b, 2).unwrap(),
        Command::clear(b.slice(3..=3).unwrap()),
    ]);
    assert_eq!(report.bytes(&Activity::Upload), 10 + 4);
    assert_eq!(report.bytes(&Activity::Copy), 8);
    assert_eq!(rig.read(&b), [0, 0, 2, 0, 40, 50, 0]);
    assert_eq!(rig.read(a.slice(2..4).unwrap()), [3, 40]);
    assert!(rig.read(&Buffer::<u64>::zeroed(0)).is_empty());
    assert_eq!(
        Command::write(&a, 4, vec![0, 0]).err(),
        Some(Error::OutOfRange { start: 4, end: 6, len: 5 })
    );
}

#[test]
fn a_range_of_bytes_is_copied_between_types() {
    let (rig, words) = (Rig::new(), Buffer::<u32>::zeroed(4));
    let floats = Buffer::from_vec(vec![Vec4::new(1., 2., 3., 4.)]);
    let copy =
        |bytes, first| Command::copy_byte_range(floats.untyped(), bytes, words.untyped(), first);
    rig.run(vec![copy(4..12, 8).unwrap(), copy(0..0, 0).unwrap()]);
    assert_eq!(rig.read(&words), [0., 0., 2., 3.].map(f32::to_bits));
    assert_eq!(copy(4..12, 12).err(), Some(Error::OutOfRange { start: 12, end: 20, len: 16 }));
}

#[test]
fn downloads_are_viewed_only_as_compatible_types() {
    let data = Rig::new().queue.read(&Buffer::from_vec(vec![Vec4::new(1., 2., 3., 4.)])).unwrap();
    assert_eq!(data.slice::<f32>().unwrap(), [1., 2., 3., 4.]);
    assert_mentions(data.slice::<u32>(), &["Vec4", "u32"]);
}

#[test]
fn memory_is_counted_returned_and_limited() {
    let rig = Rig::new();
    let buffer = rig.context.buffer::<f32>(1000).unwrap();
    rig.run(vec![Command::clear(&buffer)]);
    assert_eq!(rig.context.memory_in_use(), 4000);
    drop(buffer);
    assert_eq!(rig.context.memory_in_use(), 0);

    let (largest, total) = (rig.context.device().max_buffer_size(), rig.context.device().memory());
    let unused: Vec<_> =
        (0..=total / largest).map(|_| rig.context.buffer::<u8>(largest as usize)).collect();
    assert!(matches!(unused[..], [Ok(_), .., Err(Error::OutOfMemory { .. })]));
    drop(unused);

    assert!(matches!(rig.context.buffer::<Vec4>(usize::MAX), Err(Error::BufferTooLarge { .. })));
    let report = rig.run(vec![Command::clear(&Buffer::<Vec4>::zeroed(usize::MAX)).tagged(9)]);
    assert!(matches!(
        report.failures[..],
        [Failure { tag: Some(9), error: Error::BufferTooLarge { .. } }]
    ));
}

#[test]
#[expect(unsafe_code, reason = "imports a buffer")]
fn a_failed_import_goes_to_the_notification_and_the_batch_runs_on() {
    let rig = Rig::new();
    // SAFETY: No memory is ever returned.
    let shared = unsafe { Buffer::<u32>::imported(4, |_| Err("out of handles".into())) };
    let plain = Buffer::<u32>::zeroed(1);
    let (sender, receiver) = mpsc::channel();
    let report = rig.run(vec![
        Command::clear(&shared),
        Command::notify(&shared, move |_, result| sender.send(result).unwrap()),
        Command::write(&plain, 0, vec![8]).unwrap(),
    ]);
    assert_eq!(receiver.recv().unwrap(), Err(Error::Sharing("out of handles".into())));
    assert_eq!(report.failures, []);
    assert_eq!(rig.read(&plain), [8]);
}

#[test]
fn elements_of_any_size_fill_exactly_their_range() {
    fn check<T: Pod + Send + Sync + PartialEq + std::fmt::Debug>(rig: &Rig, old: T, new: T) {
        for len in [0, 1, 2, 777] {
            let buffer = Buffer::from_vec(vec![old; len + 2]);
            rig.queue.run([Command::fill(buffer.slice(1..=len).unwrap(), new)]).unwrap();
            assert_eq!(rig.read(&buffer), [vec![old], vec![new; len], vec![old]].concat());
        }
    }
    let rig = Rig::new();
    check(&rig, 1_u8, 2);
    check(&rig, [1_u8; 3], [0; 3]);
    check(&rig, [1.0_f32; 3], [2.0, 3.0, 4.0]);
    check(&rig, Vec4::ONE, Vec4::Z);
    check(&rig, [1_u64; 32], std::array::from_fn(|index| index as u64));
}

#[test]
fn a_mapping_sees_the_work_before_it_and_is_seen_by_the_work_after_it() {
    let rig = Rig::new();
    let double = rig.kernel("kernel void twice(global int* v) { v[get_global_id(0)] *= 2; }");
    let values = Buffer::from_vec(vec![1, 2, 3, 4]);
    let double =
        || Command::launch(double.clone(), NdRange::linear(4), Args::new().with(0, &values));
    let reverse = Command::map(values.slice(1..).unwrap(), <[i32]>::reverse);
    rig.queue.run([double(), reverse, double()]).unwrap();
    assert_eq!(rig.read(&values), [4, 16, 12, 8]);

    let report = rig.run(vec![Command::map(&values, |_| panic!("on purpose")), double()]);
    assert_eq!(report.failures, [Failure { tag: None, error: Error::Panicked }]);
    assert_eq!(rig.read(&values), [8, 32, 24, 16]);
}

#[test]
fn a_swap_takes_effect_in_order_and_copies_nothing() {
    let rig = Rig::new();
    let (a, b) = (Buffer::from_vec(vec![1, 2]), Buffer::from_vec(vec![3, 4]));
    let write = |value| Command::write(&a, 0, vec![value]).unwrap();
    let report = rig.queue.run([write(10), Command::swap(&a, &b).unwrap(), write(30)]).unwrap();
    assert_eq!(report.bytes(&Activity::Copy), 0);
    assert_eq!([rig.read(&a), rig.read(&b)], [[30, 4], [10, 2]]);
    assert_mentions(Command::swap(&a, &Buffer::zeroed(3)), &["[2]", "[3]", "differ"]);
    assert_mentions(Command::swap(&a, &a), &["itself"]);
}

#[test]
fn a_copy_within_one_buffer_may_overlap() {
    let rig = Rig::new();
    let values = Buffer::from_vec(vec![1, 2, 3, 4, 5]);
    let copy = |range, first| Command::copy(values.slice(range).unwrap(), &values, first).unwrap();
    rig.queue.run([copy(0..4, 1)]).unwrap();
    assert_eq!(rig.read(&values), [1, 1, 2, 3, 4]);
    rig.queue.run([copy(2..5, 0), copy(0..1, 4), copy(0..5, 0)]).unwrap();
    assert_eq!(rig.read(&values), [2, 3, 4, 3, 2]);
}

#[test]
#[expect(unsafe_code, reason = "calls the driver")]
fn raw_handles_put_a_drivers_call_in_its_place_in_the_queue() {
    let rig = Rig::new();
    let (from, to) = (Buffer::from_vec(vec![1_u32, 2]), Buffer::<u32>::zeroed(2));
    let copy = Command::raw(vec![from.untyped().clone(), to.untyped().clone()], |raw| {
        let [from, to] = raw.memory[..] else { panic!("{raw:?}") };
        // SAFETY: The handles are live, and both buffers have 8 bytes.
        unsafe {
            let event = cl3::command_queue::enqueue_copy_buffer(
                raw.queue,
                from,
                to,
                0,
                0,
                8,
                0,
                std::ptr::null(),
            );
            cl3::event::release_event(event.unwrap()).unwrap();
        }
        Ok(())
    });
    rig.queue
        .run([Command::write(&from, 0, vec![7]).unwrap(), copy, Command::clear(&from)])
        .unwrap();
    assert_eq!(rig.read(&to), [7, 2]);
}

#[test]
fn a_counted_read_takes_as_many_as_the_device_says_by_then() {
    let (rig, (sender, reads)) = (Rig::new(), std::sync::mpsc::channel());
    let (values, count) = (Buffer::from_vec(vec![1_u16, 2, 3, 4]), Buffer::<u32>::zeroed(1));
    for (len, expected) in [(0, &[][..]), (2, &[2, 3]), (u32::MAX, &[2, 3, 4])] {
        let sender = sender.clone();
        let deliver = move |_, data| sender.send(data).unwrap();
        let read = Command::read_counted(values.slice(1..).unwrap(), &count, deliver).unwrap();
        rig.queue.run([Command::fill(&count, len), read]).unwrap();
        assert_eq!(reads.recv().unwrap().slice::<u16>().unwrap(), expected);
    }
}
