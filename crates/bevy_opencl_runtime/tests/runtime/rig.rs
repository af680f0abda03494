use std::fmt::Display;

use bevy_opencl_runtime::*;
use bytemuck::Pod;

pub const ONE: NdRange = NdRange { dimension: 1, global: [1; 3], local: None, offset: [0; 3] };

pub struct Rig {
    pub context: Context,
    pub queue: Queue,
}

pub fn best_device() -> Device {
    DeviceChoice::Best.resolve(None).unwrap()
}

impl Rig {
    pub fn new() -> Self {
        Self::on(Context::new(best_device()).unwrap())
    }

    /// Another device, which on a machine with a GPU is also another driver's.
    pub fn on_one_core() -> Self {
        let cpu = DeviceChoice::Kind(DeviceKind::Cpu).resolve(None).unwrap();
        Self::on(
            Context::new(cpu.partition(&Partition::ByCounts(vec![1])).unwrap().remove(0)).unwrap(),
        )
    }

    pub fn on(context: Context) -> Self {
        Self { queue: Queue::new(&context, Profiling::On).unwrap(), context }
    }

    pub fn kernel(&self, source: &str) -> Kernel {
        Program::build(&self.context, source).unwrap().kernels()[0].clone()
    }

    /// The report, failures included.
    pub fn run(&self, commands: Vec<Command>) -> BatchReport {
        self.queue.submit(0, commands);
        self.queue.reports().recv().unwrap()
    }

    pub fn launch(&self, kernel: &Kernel, range: NdRange, args: Args) -> Result<()> {
        self.queue.run([Command::launch(kernel.clone(), range, args)]).map(drop)
    }

    pub fn read<T: Pod>(&self, source: impl Into<Area<T>>) -> Vec<T> {
        self.queue.read(source).unwrap().slice().unwrap().to_vec()
    }
}

#[track_caller]
pub fn assert_mentions<T>(result: Result<T, impl Display>, words: &[&str]) {
    let message = result.err().unwrap_or_else(|| panic!("no error with {words:?}")).to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} not all in: {message}");
}
