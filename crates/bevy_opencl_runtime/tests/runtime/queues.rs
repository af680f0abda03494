//! Several queues and devices at once, and losing one.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use bevy_opencl_runtime::*;

use crate::rig::*;

#[test]
fn random_work_on_three_queues_of_two_devices_ends_as_if_done_in_order() {
    const LEN: usize = 300;
    let (first, second) = (Rig::new(), Rig::on_one_core());
    let queues =
        [&first.queue, &second.queue, &Queue::new(&first.context, Profiling::Off).unwrap()];
    let mix = first.kernel(
        "kernel void mix_in(global const uint* from, global uint* to, uint salt) {
             size_t i = get_global_id(0); to[i] = to[i] * 31 + from[i] + salt; }",
    );
    let mut model: [Vec<u32>; 4] = std::array::from_fn(|index| vec![index as u32; LEN]);
    let buffers = model.clone().map(Buffer::from_vec);
    let (mut rng, (reporter, reports)) =
        (fastrand::Rng::with_seed(3), crossbeam_channel::unbounded());
    let (reader, reads) = mpsc::channel();
    for number in 0..400 {
        let mut commands = Vec::new();
        for _ in 0..rng.usize(1..4) {
            let (from, salt, at) = (rng.usize(..4), rng.u32(..), rng.usize(..LEN));
            let to = (from + rng.usize(1..4)) % 4;
            let (source, target, old) = (&buffers[from], &buffers[to], model[from].clone());
            commands.push(match rng.u8(..6) {
                0 | 1 => {
                    for (to, from) in model[to].iter_mut().zip(old) {
                        *to = to.wrapping_mul(31).wrapping_add(from).wrapping_add(salt);
                    }
                    let args = Args::new().with(0, source).with(1, target).with(2, salt);
                    Command::launch(mix.clone(), NdRange::linear(LEN), args)
                }
                2 => {
                    model[to][at..].copy_from_slice(&old[..LEN - at]);
                    Command::copy(source.slice(..LEN - at).unwrap(), target, at).unwrap()
                }
                3 => {
                    model[to][at] = salt;
                    Command::write(target, at, vec![salt]).unwrap()
                }
                4 => {
                    model.swap(from, to);
                    Command::swap(source, target).unwrap()
                }
                _ => {
                    let reader = reader.clone();
                    Command::read(source, move |number, data| {
                        reader.send((number, data, old)).unwrap()
                    })
                }
            });
        }
        queues[rng.usize(..3)].submit_to(reporter.clone(), number, commands);
    }
    reports.iter().take(400).for_each(|report| assert_eq!(report.failures, []));
    for (number, data, expected) in reads.try_iter() {
        assert!(data.slice::<u32>().unwrap() == expected, "the read of batch {number}");
    }
    assert!(buffers.each_ref().map(|buffer| first.read(buffer)) == model);
}

#[test]
fn an_event_holds_one_queue_for_another_and_unrelated_work_goes_on() {
    let (first, second, event) = (Rig::new(), Rig::on_one_core(), Event::default());
    let (log, (open, gate)) =
        (Arc::new(Mutex::new(Vec::new())), crossbeam_channel::bounded::<()>(0));
    let note = |word| {
        let log = log.clone();
        Command::map(&Buffer::<u8>::zeroed(1), move |_| log.lock().unwrap().push(word))
    };
    let hold = Command::map(&Buffer::<u8>::zeroed(1), move |_| _ = gate.recv());
    first.queue.submit(0, vec![hold, note("signalled"), event.signal()]);
    second.queue.run([note("unrelated")]).unwrap();
    second.queue.submit(0, vec![event.wait(), note("waited")]);
    assert!(second.queue.reports().recv_timeout(Duration::from_millis(50)).is_err());
    drop(open);
    second.queue.reports().recv().unwrap();
    assert_eq!(*log.lock().unwrap(), ["unrelated", "signalled", "waited"]);
}

#[test]
fn a_copy_between_devices_moves_only_its_range_and_a_take_over_the_rest() {
    let (first, second) = (Rig::new(), Rig::on_one_core());
    let len = 9_000_001;
    let (source, target) =
        (Buffer::from_vec(Vec::from_iter(0..len as u32)), Buffer::<u32>::zeroed(2));
    first.queue.run([Command::write(&source, 0, vec![9]).unwrap()]).unwrap();
    second.queue.run([Command::copy(source.slice(5..7).unwrap(), &target, 0).unwrap()]).unwrap();
    assert_eq!(second.read(&target), [5, 6]);
    let in_use = || [&first, &second].map(|rig| rig.context.memory_in_use());
    assert_eq!(in_use(), [4 * len, 8]);

    second.queue.run([Command::take_over(&first.context)]).unwrap();
    assert_eq!(in_use(), [0, 4 * len + 8]);
    assert!(second.read(&source).into_iter().eq([9].into_iter().chain(1..len as u32)));
}

#[test]
fn a_lost_device_fails_its_work_and_only_what_it_alone_held_is_reset() {
    let (lost, other) = (Rig::new(), Rig::on_one_core());
    let add =
        lost.kernel("kernel void add(global const int* from, global int* to) { *to += *from; }");
    let [shared, own, unused, sum] = [5, 6, 7, 8].map(|value| Buffer::from_vec(vec![value]));
    lost.launch(&add, ONE, Args::new().with(0, &shared).with(1, &own)).unwrap();
    other.launch(&add, ONE, Args::new().with(0, &shared).with(1, &sum)).unwrap();

    lost.context.abandon();
    assert!(matches!(lost.queue.read(&shared), Err(Error::DeviceLost(_))));
    assert!(matches!(other.queue.read(&own), Err(Error::DeviceLost(_))));
    assert_eq!(lost.context.reset_buffers(), [own.untyped().id()]);
    assert_eq!([&shared, &own, &unused, &sum].map(|buffer| other.read(buffer)[0]), [5, 0, 7, 13]);
}

#[test]
fn a_read_finds_a_buffer_that_its_own_batch_takes_over() {
    let (first, second, buffer) = (Rig::new(), Rig::on_one_core(), Buffer::<u8>::zeroed(1));
    first.queue.run([Command::fill(&buffer, 7)]).unwrap();
    let (sender, data) = mpsc::channel();
    let read = Command::read(&buffer, move |_, data| sender.send(data).unwrap());
    second.queue.run([Command::take_over(&first.context), read]).unwrap();
    assert_eq!(data.recv().unwrap().bytes(), [7]);
}

#[test]
fn a_buffer_that_a_lost_device_was_about_to_fill_counts_as_reset() {
    let (lost, buffer) = (Rig::new(), Buffer::<u8>::zeroed(1));
    lost.context.abandon();
    lost.queue.run([Command::fill(&buffer, 7)]).unwrap_err();
    assert_eq!(lost.context.reset_buffers(), [buffer.untyped().id()]);
}

#[test]
fn a_plan_that_goes_beyond_what_it_declared_is_refused() {
    let (rig, buffer) = (Rig::new(), Buffer::<u8>::zeroed(1));
    for uses in [vec![], vec![(buffer.untyped().clone(), Access::Read)]] {
        let fill = Command::fill(&buffer, 7);
        let plan = Command::planned("sly", uses, |_| Ok(vec![fill]));
        assert_mentions(rig.queue.run([plan]), &["`sly`", "Write", "Buffer<u8>[1]"]);
    }
    assert_eq!(rig.read(&buffer), [0]);
}

#[test]
fn a_command_that_waits_for_its_own_queue_gets_an_error() {
    let (rig, (sender, outcome)) = (Arc::new(Rig::new()), mpsc::channel());
    let (inner, byte) = (rig.clone(), || Buffer::<u8>::zeroed(1));
    let visit = move |_: &mut [u8]| sender.send(inner.queue.read(&byte())).unwrap();
    rig.queue.run([Command::map(&byte(), visit)]).unwrap();
    assert_mentions(outcome.recv().unwrap(), &["its own queue"]);
}

#[test]
fn a_warm_up_builds_beside_the_queue_and_runs_nothing() {
    static SOURCE: &str = "kernel void set(global int* v) { *v = 7; }";
    let (rig, value) = (Rig::new(), Buffer::<i32>::zeroed(1));
    let (sender, programs) = std::sync::mpsc::channel();
    let set = |gate: Option<std::sync::mpsc::Receiver<()>>| {
        let (value, sender, gate) = (value.clone(), sender.clone(), std::sync::Mutex::new(gate));
        Command::planned("set", vec![(value.untyped().clone(), Access::Write)], move |planner| {
            let program = planner.program(SOURCE, BuildOptions::new())?;
            sender.send(program.clone()).unwrap();
            gate.lock().unwrap().iter().for_each(|gate| _ = gate.recv());
            Ok(vec![Command::launch(program.kernel("set")?, ONE, Args::new().with("v", &value))])
        })
    };
    let (_closed, gate) = std::sync::mpsc::channel();
    rig.queue.warm_up(set(None));
    rig.queue.warm_up(set(Some(gate)));
    let built = [(); 2].map(|()| programs.recv().unwrap());
    assert_eq!(rig.read(&value), [0]);
    rig.queue.run([set(None)]).unwrap();
    assert_eq!(programs.recv().unwrap(), built[0]);
    assert_eq!(rig.read(&value), [7]);
}
