//! NCCL Inspector's timings. Each form feed starts another process's file.
#![no_main]

const NAMES: [&str; 3] = ["box1-pid70.log", "box1-pid71.log", "box2-pid70.log"];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if firstfault::fuzzing::is_from_inspector(data) {
        let files = NAMES.into_iter().zip(data.splitn(NAMES.len(), |&byte| byte == 0x0c));
        firstfault::fuzzing::analyze(&Vec::from_iter(files));
    }
});
