//! Logs that a platform exported as CSV or JSON, notebooks, and listings with the newest line first.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if firstfault::fuzzing::is_export(data) {
        firstfault::fuzzing::analyze(&[("export.txt", data)]);
    }
});
