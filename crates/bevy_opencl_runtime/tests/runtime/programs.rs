//! Building: macros, options, binaries and queries.

use bevy_opencl_runtime::*;
use cl3::program::{CL_PROGRAM_BUILD_OPTIONS, CL_PROGRAM_BUILD_STATUS};

use crate::rig::*;

#[test]
fn build_problems_are_errors() {
    let context = Rig::new().context;
    let build =
        |source| Program::build(&context, source).and_then(|program| program.kernel("wanted"));
    assert_mentions(build("\n\nkernel void wanted() { nonsense; }"), &[":3:", "nonsense"]);
    assert_mentions(build(""), &["`wanted`", "no kernels"]);
    assert_mentions(build("kernel void a() {} kernel void b() {}"), &["`wanted`", "`a`, `b`"]);
}

const STORE: &str = "kernel void store(global long* out) { *out = VALUE; }";

fn stored(rig: &Rig, program: &Program) -> i64 {
    let out = Buffer::<i64>::zeroed(1);
    rig.launch(&program.kernels()[0], ONE, Args::new().with("out", &out)).unwrap();
    rig.read(&out)[0]
}

#[test]
fn macros_keep_their_values_and_stay_on_their_line() {
    let rig = Rig::new();
    let build = |options| Program::build_with(&rig.context, STORE, &options);
    let options = BuildOptions::new().define("TWICE(x)", "(2 * (x))").define("HALF", -0.5_f32);
    for (value, expected) in [
        (MacroValue::from(i64::MIN), i64::MIN),
        (u32::MAX.into(), u32::MAX.into()),
        ("TWICE(4 -HALF)".into(), 9),
        ("sizeof(\"a b -D c\")".into(), 9),
    ] {
        assert_eq!(stored(&rig, &build(options.clone().define("VALUE", value)).unwrap()), expected);
    }
    assert_mentions(build(options.clone().define("VALUE", "1\n#error")), &["`VALUE`", "one line"]);
    assert_mentions(build(options.clone().define("A B", 1)), &["A B", "macro name"]);
    assert_mentions(build(options.clone().option("-w -I /")), &["-w -I /", "one compiler option"]);
    assert_mentions(build(options.clone().define("VALUE", 1).option("-nonsense")), &["-nonsense"]);
    assert_mentions(build(options.define("VALUE", "nonsense")), &[":1:", "nonsense"]);
}

#[test]
fn a_build_tells_its_options_log_status_and_limits() {
    let context = Context::with_cache(best_device(), None).unwrap();
    let source = "#warning mind the gap
        kernel __attribute__((reqd_work_group_size(4, 2, 1))) void tiled(global int* v) {
            volatile local int tile[64]; tile[v[0]] = 1; barrier(CLK_LOCAL_MEM_FENCE); v[1] = tile[v[2]]; }";
    let options = BuildOptions::new().option("-cl-mad-enable");
    let program = Program::build_with(&context, source, &options).unwrap();
    assert!(program.options().contains("-cl-mad-enable"));
    assert!(program.build_info_text(CL_PROGRAM_BUILD_OPTIONS).unwrap().contains("-cl-mad-enable"));
    assert_eq!(program.build_info_integer(CL_PROGRAM_BUILD_STATUS), Ok(0));
    assert_mentions(program.build_info_integer(CL_PROGRAM_BUILD_OPTIONS), &["no integer"]);
    assert_mentions(program.build_info_text(1), &["CL_INVALID_VALUE"]);
    let tiled = program.kernel("tiled").unwrap();
    assert_eq!(tiled.required_group_size(), Some([4, 2, 1]));
    assert!(tiled.local_memory() >= 256 && tiled.max_group_size() >= 8);
    assert_eq!(Vec::from_iter(tiled.parameters().iter().map(Parameter::name)), ["v"]);
    assert!(program.log().contains("mind the gap"), "{}", program.log());
}

#[test]
fn a_binary_runs_in_another_context_and_a_damaged_one_is_refused() {
    let (first, second) = (Rig::new(), Rig::new());
    let options = BuildOptions::new().define("VALUE", 42);
    let mut binary =
        Program::build_with(&first.context, STORE, &options).unwrap().binary().unwrap();
    let load = |bytes: &[u8]| Program::from_binary(&second.context, bytes);
    assert_eq!(stored(&second, &load(&binary).unwrap()), 42);
    assert_mentions(load(&binary[..binary.len() - 1]), &["damaged"]);
    assert_mentions(load(STORE.as_bytes()), &["`Program::binary`"]);
    *binary.last_mut().unwrap() ^= 1;
    assert_mentions(load(&binary), &["damaged"]);
}
