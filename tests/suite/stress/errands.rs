//! Work with known answers that makes every kind of driver call.

use bevy::prelude::*;
use bevy_opencl::{
    prelude::*,
    runtime::{Area, Error, Partition, ProgramCache},
};

use crate::support::*;

const SOURCE: &str = "
    typedef struct { uint factor, term; } Line;
    kernel void apply(global uint* values, Line line) {
        values[get_global_id(0)] = values[get_global_id(0)] * line.factor + line.term; }
    kernel void look(read_only image2d_t image, sampler_t sampler, global uint* seen) {
        *seen = read_imagef(image, sampler, (int2)(9, 0)).x; }";

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Line {
    factor: u32,
    term: u32,
}

pub struct Errands {
    /// The first is built from its source, and the second from the cache.
    programs: [Handle<ClProgram>; 2],
    side: ClSideQueue,
    results: Inbox<ClResult>,
    _cache: tempfile::TempDir,
}

impl Errands {
    /// Opens a new context, builds for it, and splits the CPU.
    pub fn prepare(app: &mut App) -> Result<Self, Error> {
        let folder = tempfile::tempdir().unwrap();
        let (cache, changed) = (ProgramCache::new(folder.path()), app.inbox::<ClDeviceChanged>());
        app.world_mut().resource_mut::<ClSettings>().cache = Some(cache);
        app.step_until(|app| !changed.take().is_empty() || app.has_errors());
        let programs = [(); 2].map(|()| app.program(SOURCE));
        let cpu = DeviceChoice::from("cpu").resolve(None)?;
        let side = ClSideQueue::new(cpu.partition(&Partition::ByCounts(vec![1]))?.remove(0));
        Ok(Self { programs, side, results: app.inbox(), _cache: folder })
    }

    /// Runs them on the default queue and on the side queue. Returns whether all answers came,
    /// and were right.
    pub fn run(&self, app: &mut App) -> bool {
        // Each queue's results come in order, but one queue's can overtake the other's.
        let (recipients, mut expected) = ([(); 2].map(|()| app.spawn(())), Vec::new());
        let shared = ClBuffer::from_vec(vec![1_u32; 1026]);
        let mut queue = app.queue();
        self.enqueue(&mut queue, &shared, recipients[0], &mut expected).unwrap();
        // It waits for the first, since they share a buffer.
        self.enqueue(&mut queue.on(&self.side), &shared, recipients[1], &mut expected).unwrap();
        app.steps(2);
        app.step_until(|app| *app.world().resource::<ClStatus>() != ClStatus::Recovering);
        app.steps(2);
        let all = self.results.take();
        let results = recipients.iter().flat_map(|own| all.iter().filter(|it| it.entity == *own));
        Vec::from_iter(results.map(|it| it.slice::<u8>().unwrap().to_vec())) == expected
    }

    fn enqueue(
        &self,
        queue: &mut ClQueue,
        shared: &ClBuffer<u32>,
        recipient: Entity,
        expected: &mut Vec<Vec<u8>>,
    ) -> Result {
        let turn = usize::from(!expected.is_empty());
        let kernel = |name| ClKernel::new(self.programs[turn].clone(), name);
        let mut expect = |queue: &mut ClQueue, area: Area<u32>, answer: &[u32]| {
            expected.push(bytemuck::cast_slice(answer).to_vec());
            queue.read(area, recipient)
        };
        let line = Line { factor: 3, term: 1 };
        let args = KernelArgs::new().with(0, shared.slice(1024..)?).with(1, line);
        queue.launch(&kernel("apply"), &WorkSize::d1(2), &args)?;
        expect(queue, shared.slice(1023..)?.into(), &[[1, 4, 4], [1, 13, 13]][turn])?;

        let words = ClBuffer::<u32>::zeroed(6);
        queue.enqueue(ClCommand::fill(words.slice(1..3)?, 7))?;
        queue.write(&words, 3, [8])?;
        queue.enqueue(ClCommand::copy(words.slice(2..4)?, &words, 3)?)?;
        queue.enqueue(ClCommand::map(&words, |words| words[5] = words[4] + 1))?;
        expect(queue, (&words).into(), &[0, 7, 7, 7, 8, 9])?;

        let (shape, format) = (ClImageShape::D2(2, 1), ClImageFormat::RGBA32F);
        let first = ClImage::from_vec(shape, format, vec![Vec4::splat(5.0), Vec4::splat(6.0)])?;
        let (second, pixels) = (ClImage::zeroed(shape, format)?, ClBuffer::<Vec4>::zeroed(2));
        queue.enqueue(ClCommand::copy_area(&first, &second)?)?;
        queue.enqueue(ClCommand::copy(&second, &pixels, 0)?)?;
        queue.enqueue(ClCommand::clear(&first))?;
        queue.enqueue(ClCommand::copy_area(&pixels, &first)?)?;
        let args = KernelArgs::new().with(0, &first).with(1, ClSampler::default()).with(2, &words);
        queue.launch(&kernel("look"), &WorkSize::default(), &args)?;
        expect(queue, words.slice(..1)?.into(), &[6])?;
        queue.read(first.area([0; 3], [1; 3])?, recipient)?;
        expected.push(bytemuck::bytes_of(&Vec4::splat(5.0)).to_vec());
        Ok(())
    }
}
