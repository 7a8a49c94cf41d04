//! A site's rule file.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    firstfault::fuzzing::load_rules(data);
});
